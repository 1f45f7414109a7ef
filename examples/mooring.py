"""Mooring: hold a boat near a buoy for 50 steps, in gusts. Drift, or run the engine at some thrust.

    pamdp train auto examples.mooring:Mooring --memory

The boat's position is observed, but not its velocity. A step costs the distance from the buoy, and 0.1 more
with the engine on. Mean returns from reset seeds 0-199: the best constant policy, which is to drift, -26.9,
and `optimal` -3.14.
"""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple
from scipy.ndimage import uniform_filter1d

Action = tuple[int, np.ndarray]  # whether to run the engine, and its thrust
STEPS, FUEL = 50, 0.1
WALL, TOP_SPEED, THRUST, GUST = 1.0, 0.3, 0.1, 0.03
CELL = 0.005  # of the grid on which the optimum is found


def cells(length: float) -> int:
    return round(length / CELL)


@cache
def best_thrusts() -> np.ndarray:
    """Return the best thrust, [STEPS, positions, velocities], by dynamic programming."""
    wall, top, most = cells(WALL), cells(TOP_SPEED), cells(THRUST)
    position, thrust = np.arange(-wall, wall + 1)[:, None], np.arange(-most, most + 1)
    reached = np.clip(position + np.arange(-2 * top, 2 * top + 1).clip(-top, top), -wall, wall)
    pushed = np.arange(top, 3 * top + 1)[:, None] + thrust  # columns of `reached`
    best, cost_to_go = [], np.zeros((2 * wall + 1, 2 * top + 1))
    for _ in range(STEPS):
        after = CELL * abs(reached) + cost_to_go[reached + wall, reached - position + top]
        costs = FUEL * (thrust != 0) + uniform_filter1d(after, 2 * cells(GUST) + 1)[:, pushed]
        best.append(CELL * thrust[costs.argmin(2)])
        cost_to_go = costs.min(2)
    return np.array(best[::-1])


class Mooring(gymnasium.Env[np.ndarray, Action]):
    def __init__(self) -> None:
        self.observation_space = Box(-WALL, WALL, (1,), np.float64)
        self.action_space = Tuple((Discrete(2), Box(-THRUST, THRUST, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position, self.velocity, self.time = self.np_random.uniform(-0.5, 0.5), 0.0, 0
        return np.array([self.position]), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        runs, thrust = action
        velocity = self.velocity + runs * float(thrust[0]) + self.np_random.uniform(-GUST, GUST)
        reached = min(max(self.position + min(max(velocity, -TOP_SPEED), TOP_SPEED), -WALL), WALL)
        self.position, self.velocity, self.time = reached, reached - self.position, self.time + 1
        return np.array([reached]), -float(abs(reached) + FUEL * runs), False, self.time >= STEPS, {}

    def optimal(self, observations: list[np.ndarray]) -> Action:
        """Act on all the episode's observations so far. The last two give the velocity."""
        position, before = observations[-1][0], observations[-2:][0][0]
        row, column = cells(position + WALL), cells(position - before + TOP_SPEED)
        thrust = best_thrusts()[len(observations) - 1, row, column]
        return int(thrust != 0), np.array([thrust])
