"""PettingZoo environments whose agents come and go."""

from typing import ClassVar

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from pettingzoo import ParallelEnv

SHIFTS = {"early": range(2), "all day": range(4), "late": range(1, 4)}


class Shifts(ParallelEnv):
    """At each step of its shift, a worker sees a job, and earns 1 for naming it. So the team can earn 9.

    It raises an error at any action that is forbidden, missing, or for someone who is not there.
    """

    metadata: ClassVar = {"name": "shifts", "render_modes": ["rgb_array"]}

    def __init__(self, masks="info", cut_off=False, render_mode=None):
        self.possible_agents, self.masks, self.cut_off = list(SHIFTS), masks, cut_off
        self.render_mode = render_mode

    def observation_space(self, agent):
        job = Box(-1, 1, (1,))
        return Dict(job=job, action_mask=Box(0, 1, (3,), np.int8)) if self.masks == "observation" else job

    def action_space(self, agent):
        return Tuple((Discrete(3), Box(0, 1, (1,))))

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        return self._next([])

    def step(self, actions):
        assert list(actions) == self.agents
        assert not self.masks or all(choice != 0 for choice, _ in actions.values())
        rewards = {agent: float(choice == self.jobs[agent]) for agent, (choice, _) in actions.items()}
        self.time += 1
        observations, infos = self._next(self.agents)
        gone = {agent: agent not in self.agents for agent in observations}
        truncated = dict.fromkeys(gone, self.cut_off and self.time == 4)
        terminated = {agent: gone[agent] and not truncated[agent] for agent in gone}
        return observations, rewards, terminated, truncated, infos

    def render(self):
        return np.full((8, 8, 3), 50 * self.time, np.uint8)

    def _next(self, acted):
        self.agents = [agent for agent, shift in SHIFTS.items() if self.time in shift]
        self.jobs = {agent: self.rng.integers(1, 3) for agent in SHIFTS if agent in acted + self.agents}
        seen = {agent: np.float32([2 * job - 3]) for agent, job in self.jobs.items()}
        mask = {"action_mask": np.int8([0, 1, 1])}
        if self.masks == "observation":
            seen = {agent: {"job": job} | mask for agent, job in seen.items()}
        return seen, dict.fromkeys(seen, mask if self.masks == "info" else {})
