"""Inventory: in each of 100 periods, wait or order an amount. Then up to 20 units are demanded.

    pamdp train auto examples.inventory:Inventory

Any order costs `order_cost`. Each period, a unit in stock costs 1 and a unit owed costs 9. Mean returns
from reset seeds 0-199: `rule` -3,903, `optimal` -3,718.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

Action = tuple[int, np.ndarray]  # whether to order, and how much
PERIODS, STOCK, AMOUNT = 100, (-50.0, 100.0), (0.0, 80.0)


class Inventory(gymnasium.Env[np.ndarray, Action]):
    """The observation is the stock, which is negative while units are owed."""

    def __init__(self, order_cost: float = 64.0) -> None:
        self.order_cost = order_cost
        self.observation_space = Box(*STOCK, (1,), np.float64)
        self.action_space = Tuple((Discrete(2), Box(*AMOUNT, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.stock, self.period = 20.0, 0
        return np.array([self.stock]), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        orders, amount = action
        left = self.stock + orders * float(amount[0]) - self.np_random.uniform(0, 20)
        self.stock, self.period = min(max(left, STOCK[0]), STOCK[1]), self.period + 1
        cost = orders * self.order_cost + max(self.stock, -9 * self.stock)
        return np.array([self.stock]), -float(cost), False, self.period >= PERIODS, {}

    def rule(self, observation: np.ndarray) -> Action:
        """Order 30 when the stock would not meet an average demand."""
        return int(observation[0] < 10), np.array([30.0])

    def optimal(self, observation: np.ndarray) -> Action:
        """Below 7, order up to 41. The form is Scarf's (1960); the levels suit the default `order_cost`."""
        return int(observation[0] < 7), np.clip(41 - observation, *AMOUNT)
