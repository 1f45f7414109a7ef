"""An agent that takes several choices at once, and environments that check what it sends."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from pamdp.agents.base import Agent
from pamdp.settings import Settings
from pamdp_envs.actions import ActionSpace


class Tallier(Agent):
    """Learns the mean reward after each value of each choice, from random play."""

    settings_class, many_choices, num_envs = Settings, True, 2
    policy_saved = ("sums", "counts")
    saved = (*policy_saved, "rng")

    def __init__(self, problem, settings, rng, compiler):
        super().__init__(problem, settings, rng, compiler)
        sizes = problem.choices.sizes
        self.starts = sizes.cumsum() - sizes
        self.sums, self.counts = np.zeros((2, problem.mask_size))

    def best(self, scores, mask):
        scores = scores if mask is None else np.where(mask, scores, -np.inf)
        return np.stack([own.argmax(1) for own in np.split(scores, self.starts[1:], axis=1)], 1)

    def act(self, observation, mask):
        self.action = self.best(self.rng.random((self.num_envs, len(self.sums))), mask)
        return self.action, self.rng.uniform(-1, 1, (self.num_envs, self.problem.parameter_size)).astype("f")

    def learn(self, outcome):
        np.add.at(self.sums, self.action + self.starts, outcome.reward[:, None])
        np.add.at(self.counts, self.action + self.starts, 1)

    def greedy(self, observation, mask, starts):
        means = np.tile(self.sums / np.maximum(self.counts, 1), (len(observation), 1))
        return self.best(means, mask), np.zeros((len(means), self.problem.parameter_size), np.float32)

    def abandon_episode(self):
        pass


class Fleet(gymnasium.Env):
    """Each van drives, turns or waits, and earns 1 for waiting. One of the first two is always forbidden."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, vans=12, render_mode=None):
        self.render_mode, self.names = render_mode, [f"van_{van}" for van in range(vans)]
        own = {"drive": [(0, 5)], "turn": [(-1, 1), (0, 2)], "wait": []}
        self.action_space = Dict({name: ActionSpace(own) for name in self.names})
        self.observation_space = Box(0, 1, (vans, 2), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.age = self.np_random.random(self.observation_space.shape), 0
        return self.place, self.info()

    def step(self, action):
        assert action in self.action_space
        assert all(mask[action[name][0]] for name, mask in self.masks.items())
        kinds, speeds = np.transpose([(action[name][0], action[name][1][0][0]) for name in self.names])
        self.place, self.age = (self.place + np.stack([kinds, speeds], 1) / 7) % 1, self.age + 1
        return self.place, float((kinds == 2).mean() - 0.5), False, self.age == 7, self.info()

    def info(self):
        self.masks = {
            name: 1 - np.eye(3, dtype=np.int8)[self.np_random.integers(2)] for name in self.names[1:]
        }
        return {"action_mask": self.masks}

    def render(self):
        return np.full((8, 8, 3), 255 * self.place[0, 0], np.uint8)


class Fixed(gymnasium.Env):
    """Always gives the same mask, and keeps the last action."""

    def __init__(self, actions=None, mask=None, key="action_mask"):
        self.action_space = (
            Tuple((MultiDiscrete([4] * 200), Box(0, 1, (200,)))) if actions is None else actions
        )
        self.observation_space, self.info = Discrete(2), {} if mask is None else {key: mask}

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        assert action in self.action_space
        return 1, 1.0, True, False, self.info
