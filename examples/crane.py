"""Two cranes, of which one lifts a load in each of 20 shifts. The best load is just short of a collapse.

    pamdp train auto examples.crane:Crane

A lift earns its load. But the wind sets each crane's limit, and a load beyond it costs `penalty` and ends the
episode. Taking the sheltered crane to its limit earns 20 · 2/3 = 13.33. The best constant policy lifts what
is always safe, and earns 4.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, Tuple

Action = tuple[int, np.ndarray]  # a crane, and a load
SHIFTS, LIMITS = 20, (0.2, 0.9)


class Crane(gymnasium.Env[np.ndarray, Action]):
    """The observation is each crane's limit, and the shift."""

    def __init__(self, penalty: float = 1000.0) -> None:
        self.penalty = penalty
        self.observation_space = Box(*np.transpose([LIMITS, LIMITS, (0, SHIFTS)]), dtype=np.float64)
        self.action_space = Tuple((Discrete(2), Box(0, 1, (1,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.shift = 0
        return self._new_wind(), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        crane, (load,) = action
        collapsed = bool(load > self.limits[crane])
        self.shift += 1
        reward = -self.penalty if collapsed else float(load)
        return self._new_wind(), reward, collapsed or self.shift >= SHIFTS, False, {}

    def optimal(self, observation: np.ndarray) -> Action:
        return int(observation[:2].argmax()), observation[:2].max(keepdims=True)

    def _new_wind(self) -> np.ndarray:
        self.limits = self.np_random.uniform(*LIMITS, 2)
        return np.append(self.limits, self.shift)
