"""A trained policy, for use on an environment as it is."""

from collections.abc import Mapping
from contextvars import copy_context
from pathlib import Path
from typing import Any

import numpy as np

from pamdp.agents.base import Decision
from pamdp.environments.masks import NAMES
from pamdp.environments.team import Roster
from pamdp.limits import only_acting
from pamdp.policies.setup import Setup
from pamdp.problem import Mask
from pamdp.storage import checkpoints


class Policy:
    """Maps an environment's raw observation to the greedy action, in the environment's own space."""

    def __init__(self, setup: Setup, weights: Path) -> None:
        self.task, self._scaling = setup.task, setup.scaling
        context = copy_context()
        context.run(only_acting.set, True)
        self._agent = context.run(setup.agent, seed=0)
        checkpoints.restore(weights, self._agent, self._agent.policy_saved)
        self.reset()

    def reset(self) -> None:
        """Say that a new episode begins. Only a policy with a memory needs it."""
        self._starts = np.ones(1, np.bool_)

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        """`mask` is as the environment gives it. One that is part of the observation is read from there.

        For a PettingZoo environment, give the live agents' observations, and its infos if they hold masks.
        """
        if isinstance(team := self._scaling.observations.space, Roster):
            actions = self.given(*team.joined(observation, mask or {}))
            return {agent: actions[agent] for agent in observation}
        return self.given(observation, {NAMES[0]: mask})

    def given(self, observation: Any, info: Mapping[str, Any]) -> Any:
        scaling, problem = self._scaling, self._scaling.problem
        raw, allowed = scaling.spaces.checked(observation)[None], scaling.spaces.allowed(observation, info)
        scaled = scaling.encode(raw, np.empty((1, problem.observation_size), np.float32))
        action, parameters = self.greedy(scaled, None if allowed is None else allowed[None], self._starts)
        self._starts[0] = False
        return scaling.actions.pack(action[0], scaling.decode(parameters, np.empty(parameters.shape))[0])

    def greedy(self, scaled_observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        with self._agent.numerics():
            return self._agent.greedy(scaled_observation, mask, starts)
