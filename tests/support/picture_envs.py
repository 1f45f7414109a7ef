"""A task whose answer is only in a picture."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple


class Dot(gymnasium.Env):
    """One step. Name the half that the dot is in, or the other if `swap`, and give its column from -1 to 1.

    The best return is 1. Without the picture it is under 0, and without `swap` 0.5.
    """

    action_space = Tuple((Discrete(2), Box(-1, 1, (1,)), Box(-1, 1, (1,))))

    def __init__(self, side=8):
        self.side, self.width = side, max(1, side // 20)
        self.observation_space = Dict(
            age=Box(0, 1000, (1,)), camera=Box(0, 255, (side, side, 3), np.uint8), swap=Discrete(2)
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        last = self.side - self.width
        (row, column), swap = self.np_random.integers(last + 1, size=2), self.np_random.integers(2)
        camera = np.full(self.observation_space["camera"].shape, 40, np.uint8)
        camera[row : row + self.width, column : column + self.width, 0] = 255
        self.half, self.column = (2 * row > last) ^ swap, 2 * column / last - 1
        self.seen = {"age": np.float32([self.np_random.uniform(0, 1000)]), "camera": camera, "swap": swap}
        return self.seen, {}

    def step(self, action):
        half, *columns = action
        return (
            self.seen,
            float(half == self.half) - abs(float(columns[half][0]) - self.column),
            True,
            False,
            {},
        )


gymnasium.register("Dot-v0", Dot)
