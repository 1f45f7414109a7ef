"""A microgrid: each hour for four days, leave the generator off or run it at some power.

    pamdp train auto examples.microgrid:Microgrid --env-arg penalty=1000

A battery stores what the load leaves over. The load is noisy, and an hour in which the battery runs out
costs `penalty`, where an hour's fuel costs about 1. Mean returns from reset seeds 0-199: `rule` -26.29,
`optimal` -25.9.
"""

from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

Action = tuple[int, np.ndarray]  # whether to run, and at what power
HOURS, CAPACITY, NOISE, POWER = 96, 3.0, 0.2, (0.2, 1.2)
CHARGES = np.linspace(0, CAPACITY, 301)


def mean_load(hour: int) -> float:
    """It peaks at 22:00. By day, solar panels make it negative."""
    return 0.3 + 0.45 * np.cos(2 * np.pi * (hour - 22) / 24)


def fuel_cost(output: Any) -> Any:
    return (output > 0) * (0.4 + 0.6 * output)


@cache
def best_outputs(penalty: float) -> np.ndarray:
    """Return the best output, [HOURS, CHARGES], by dynamic programming."""
    outputs, noise = np.append(0, np.linspace(*POWER, 51)), np.linspace(-NOISE, NOISE, 21)
    best, cost_to_go = np.empty((HOURS, len(CHARGES))), np.zeros(len(CHARGES))
    for hour in reversed(range(HOURS)):
        left = CHARGES[:, None, None] + outputs[:, None] - mean_load(hour) - noise
        costs = fuel_cost(outputs) + (penalty * (left < 0) + np.interp(left, CHARGES, cost_to_go)).mean(2)
        best[hour], cost_to_go = outputs[costs.argmin(1)], costs.min(1)
    return best


class Microgrid(gymnasium.Env[np.ndarray, Action]):
    """The observation is the charge, the time of day as a sine and a cosine, and the hours gone."""

    def __init__(self, penalty: float = 1000.0) -> None:
        self.penalty = penalty
        low, high = np.array([[0, -1, -1, 0], [CAPACITY, 1, 1, HOURS]])
        self.observation_space = Box(low, high, dtype=np.float64)
        self.action_space = Tuple((Discrete(2), Box(*POWER, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.charge, self.hour = self.np_random.uniform(0.5, 2.5), 0
        return self._observation(), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        runs, power = action
        output = runs * float(power[0])
        left = self.charge + output - mean_load(self.hour) - self.np_random.uniform(-NOISE, NOISE)
        self.charge, self.hour = min(max(left, 0.0), CAPACITY), self.hour + 1
        fuel, blackout = float(fuel_cost(output)), float(left < 0)
        info = {"fuel": fuel, "cost": blackout}
        return self._observation(), -fuel - self.penalty * blackout, self.hour >= HOURS, False, info

    def rule(self, observation: np.ndarray) -> Action:
        """Run flat out when the battery could not meet the highest load."""
        return int(observation[0] < 0.95), np.array([POWER[1]])

    def optimal(self, observation: np.ndarray) -> Action:
        charge, *_, hour = observation
        output = best_outputs(self.penalty)[int(hour), np.digitize(charge, CHARGES) - 1]
        return int(output > 0), np.clip([output], *POWER)

    def _observation(self) -> np.ndarray:
        angle = 2 * np.pi * self.hour / 24
        return np.array([self.charge, np.sin(angle), np.cos(angle), self.hour])
