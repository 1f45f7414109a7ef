"""Edge offloading: in each of 20 slots, every user sends a job to a server, at a power of its choosing.

    pamdp train auto examples.offloading:Offloading --env-arg users=10 --env-arg servers=4

A job costs delay and energy on its link, and more on a crowded server. The reward is minus the mean cost.
Mean returns from reset seeds 0-199:

    users x servers   `rule`   `optimal`
    6 x 3             -18.96   -16.98
    10 x 4            -19.51   -16.95
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, MultiDiscrete, Tuple
from scipy.optimize import linear_sum_assignment

Action = tuple[np.ndarray, np.ndarray]  # each user's server, and each user's power
SLOTS = 20
JOB_SIZE, GAIN_DB, POWER = (0.5, 1.5), (0.0, 20.0), (0.02, 1.0)


def link_cost(size: np.ndarray, gain_db: np.ndarray, power: np.ndarray) -> np.ndarray:
    delay = size / np.log2(1 + 10 ** (gain_db / 10) * power)
    return delay + 2 * power * delay


class Offloading(gymnasium.Env[np.ndarray, Action]):
    """The observation has, for each user in turn, its job's size and its link's gain to each server."""

    def __init__(self, users: int = 6, servers: int = 3) -> None:
        self.users, self.servers = users, servers
        self.crowding = np.linspace(0.1, 0.2, servers)  # n jobs on a server cost this times n²
        low, high = np.transpose([JOB_SIZE, *[GAIN_DB] * servers] * users)
        self.observation_space = Box(low, high, dtype=np.float64)
        self.action_space = Tuple((MultiDiscrete([servers] * users), Box(*POWER, (users,), np.float64)))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.slot = 0
        return self._new_jobs(), {}

    def step(self, action: Action) -> tuple[np.ndarray, float, bool, bool, dict]:
        server, power = action
        links = link_cost(self.sizes, self.gains[np.arange(self.users), server], power).mean()
        queues = self.crowding @ np.bincount(server, minlength=self.servers) ** 2 / self.users
        self.slot += 1
        info = {"link_cost": links, "queue_cost": queues}
        return self._new_jobs(), -float(links + queues), False, self.slot >= SLOTS, info

    def rule(self, observation: np.ndarray) -> Action:
        """Everyone takes their strongest link, at half power."""
        return observation.reshape(self.users, -1)[:, 1:].argmax(1), np.full(self.users, 0.5)

    def optimal(self, observation: np.ndarray) -> Action:
        """Find each link's best of 200 powers, then match users to places in the servers' queues."""
        jobs, powers = observation.reshape(self.users, -1, 1), np.linspace(*POWER, 200)
        links = link_cost(jobs[:, :1], jobs[:, 1:], powers)  # [users, servers, powers]
        places = np.outer(self.crowding, np.diff(np.arange(self.users + 1) ** 2))  # [servers, users]
        user, place = linear_sum_assignment((links.min(2, keepdims=True) + places).reshape(self.users, -1))
        server = place // self.users
        return server, powers[links[user, server].argmin(1)]

    def _new_jobs(self) -> np.ndarray:
        self.sizes = self.np_random.uniform(*JOB_SIZE, self.users)
        self.gains = self.np_random.uniform(*GAIN_DB, (self.users, self.servers))
        return np.column_stack([self.sizes, self.gains]).ravel()
