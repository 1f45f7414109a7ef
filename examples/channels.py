"""Radios each pick a channel and a power. Two on one channel both fail, and some channels are out of reach.

    pamdp train auto examples.channels:Channels

A radio that is alone earns log(1 + gain · power), and every radio pays for its power. Each slot is the last
with a chance of 1 in 20, which nothing shows.
Mean returns from reset seeds 0-199: `rule` 2.2, `optimal` 19.7.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, MultiDiscrete
from scipy.optimize import linear_sum_assignment

Action = dict[str, np.ndarray]
GAINS, PRICE, LAST_CHANCE, BLOCKED_SHARE = (1.0, 10.0), 1.5, 0.05, 0.2


class Channels(gymnasium.Env[np.ndarray, Action]):
    """The observation is each radio's gain on each channel, or 0 where the mask forbids it."""

    def __init__(self, radios: int = 6, channels: int = 8) -> None:
        self.observation_space = Box(0, GAINS[1], (radios, channels), np.float64)
        power = Box(0, 1, (radios,), np.float64)
        self.action_space = Dict(channel=MultiDiscrete([channels] * radios), power=power)
        self.radios = np.arange(radios)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._new_slot()

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        channel, power = action["channel"], action["power"]
        alone = np.bincount(channel)[channel] == 1
        reward = np.mean(alone * np.log1p(self.gains[self.radios, channel] * power) - PRICE * power)
        observation, info = self._new_slot()
        return observation, float(reward), bool(self.np_random.random() < LAST_CHANCE), False, info

    def rule(self, observation: np.ndarray) -> Action:
        """Everyone takes their strongest channel, at half power."""
        return {"channel": observation.argmax(1), "power": np.full(len(observation), 0.5)}

    def optimal(self, observation: np.ndarray) -> Action:
        power = (1 / PRICE - 1 / observation.clip(min=1e-9)).clip(0, 1)
        _, channel = linear_sum_assignment(PRICE * power - np.log1p(observation * power))
        return {"channel": channel, "power": power[self.radios, channel]}

    def _new_slot(self) -> tuple[np.ndarray, dict]:
        gains = self.np_random.uniform(*GAINS, self.observation_space.shape)
        allowed = self.np_random.random(gains.shape) > BLOCKED_SHARE
        allowed[:, 0] = True
        self.gains = gains * allowed
        return self.gains, {"action_mask": {"channel": allowed}}
