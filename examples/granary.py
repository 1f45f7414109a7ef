"""Grain can be bought for ten days after the harvest, and is sold 150 days after the last of them.

    pamdp train auto examples.granary:Granary

The sale's price is agreed beforehand. Each day's grain costs more the more is bought, and half of the prices
do not cover even the first sack. The best policy earns 1.25 on average. No constant one beats buying nothing.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

Action = tuple[int, np.ndarray]  # whether to buy, and how much
MARKET_DAYS, SALE_DAY, PRICES = 10, 159, (0.0, 3.0)
COST, CROWDING = 1.5, 0.75  # buying x in a day costs COST · x + CROWDING · x²


class Granary(gymnasium.Env[np.ndarray, Action]):
    """The observation is the stock, the agreed price and the day."""

    def __init__(self) -> None:
        self.observation_space = Box(
            *np.transpose([(0, MARKET_DAYS), PRICES, (0, SALE_DAY + 1)]), dtype=np.float64
        )
        self.action_space = Tuple((Discrete(2), Box(0, 1, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.stock, self.price, self.day = 0.0, self.np_random.uniform(*PRICES), 0
        return self._observation(), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        buys, (amount,) = action
        bought, sold = buys * amount * (self.day < MARKET_DAYS), self.day == SALE_DAY
        self.stock += bought
        self.day += 1
        reward = sold * self.stock * self.price - bought * (COST + CROWDING * bought)
        return self._observation(), float(reward), sold, False, {}

    def optimal(self, observation: np.ndarray) -> Action:
        return 1, np.clip([(observation[1] - COST) / (2 * CROWDING)], 0, 1)

    def _observation(self) -> np.ndarray:
        return np.array([self.stock, self.price, self.day])
