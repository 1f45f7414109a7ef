"""A courier is shown an order once, and must deliver it some steps later: to which door, and how much.

    pamdp train auto examples.courier:Courier --memory

The delivery earns 1 at the right door, less the error in the amount, and nothing at another. So the best
policy earns 1. Without a memory, the best is the constant one of any door and half a load, which earns 0.25.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

Action = tuple[int, np.ndarray]  # a door, and an amount
DOORS, LATEST_ORDER, SHORTEST_TRIP = 3, 4, 5


class Courier(gymnasium.Env[np.ndarray, Action]):
    """The observation is a flag for each door and the amount, which are 0 but at the order's one step, then
    whether the courier has arrived, and the traffic, which does not matter.
    """

    def __init__(self, longest_trip: int = 30) -> None:
        self.longest_trip = longest_trip
        self.observation_space = Box(0, 1, (DOORS + 3,), np.float64)
        self.action_space = Tuple((Discrete(DOORS), Box(0, 1, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.door, self.amount = self.np_random.integers(DOORS), self.np_random.random()
        self.time, self.ordered = 0, self.np_random.integers(LATEST_ORDER + 1)
        self.arrival = self.ordered + self.np_random.integers(SHORTEST_TRIP, self.longest_trip + 1)
        return self._observation(), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        door, amount = action
        arrived = bool(self.time == self.arrival)
        reward = 1 - abs(amount[0] - self.amount) if arrived and door == self.door else 0
        self.time += 1
        return self._observation(), float(reward), arrived, False, {}

    def _observation(self) -> np.ndarray:
        order = np.append(np.arange(DOORS) == self.door, self.amount) * (self.time == self.ordered)
        return np.append(order, [self.time == self.arrival, self.np_random.random()])
