"""A PettingZoo parallel environment as one agent, who sees what all see and earns the sum of the rewards."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple

from pamdp.environments.masks import NAMES
from pamdp.errors import InputError
from pamdp_envs.spaces import brief
from pamdp_envs.structure import SideBySide

ByAgent = Mapping[Any, Any]


class Roster(Dict):
    """A team's observation space: for each possible agent, whether it is present, and what it observes."""

    def __init__(self, env: Any) -> None:
        agents = env.possible_agents
        self.actions = SideBySide([(agent, env.action_space(agent)) for agent in agents])
        seen = (Tuple((MultiBinary(1), _unmasked(env.observation_space(agent)))) for agent in agents)
        super().__init__(list(zip(agents, seen, strict=True)))
        self._absent = {agent: _blank(space) for agent, space in self.items()}
        self._idle = {agent: _first_only(space) for agent, space in self.actions.items()}

    def joined(self, observations: ByAgent, infos: ByAgent) -> tuple[ByAgent, dict[str, Any]]:
        """Return the team's observation and info, from those of the agents who are present.

        An agent's mask may stand in place of its info.
        """
        if not (isinstance(observations, Mapping) and observations.keys() <= self.keys()):
            raise InputError(
                f"Observations are a dict with keys among {brief([*self])}, not {brief(observations)}."
            )
        seen, allowed = dict(self._absent), dict(self._idle)
        for agent, own in observations.items():
            seen[agent] = np.ones(1, np.int8), _unmasked(own)
            info = infos.get(agent)
            mask = _mask_in(own, _mask_in(info) if isinstance(info, Mapping) else info)
            if not isinstance(mask, np.ndarray) or mask.dtype == object or mask.any():  # else it sits out
                allowed[agent] = mask
        return seen, {NAMES[0]: allowed}


class Team(gymnasium.Env):
    """An episode lasts until no agent is left."""

    observation_space: Roster

    def __init__(self, env: Any) -> None:
        self._env, self.observation_space = env, Roster(env)
        self.action_space = self.observation_space.actions
        self.metadata, self.render_mode = getattr(env, "metadata", {}), getattr(env, "render_mode", None)

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[ByAgent, dict[str, Any]]:
        observations, infos = self._env.reset(seed=seed, options=options)
        self._live, self._last = list(self._env.agents), observations
        return self._shown(self._live, observations, infos)

    def step(self, action: ByAgent) -> tuple[ByAgent, float, bool, bool, dict[str, Any]]:
        acting = self._live
        observations, rewards, terminated, truncated, infos = self._env.step(
            {agent: action[agent] for agent in acting}
        )
        self._live = [
            agent for agent in self._env.agents if not (terminated.get(agent) or truncated.get(agent))
        ]
        # Those who were only cut off stay in the last observation, whose value stands for their future.
        shown = self._live or [
            agent for agent in acting if truncated.get(agent) and not terminated.get(agent)
        ]
        # Some environments show nothing once all have left. The observations before then stand in.
        self._last = observations if self._live else {**self._last, **observations}
        observation, info = self._shown(shown, self._last, infos)
        return observation, sum(rewards.values()), not shown, bool(shown and not self._live), info

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()

    def _shown(self, agents: list[Any], observations: ByAgent, infos: ByAgent) -> tuple[ByAgent, Any]:
        return self.observation_space.joined({agent: observations[agent] for agent in agents}, infos)


def as_team(env: Any) -> Team:
    if hasattr(env, "agent_iter"):
        raise InputError(
            "This PettingZoo environment's agents take turns. Give its parallel form: its module's "
            "parallel_env, or pettingzoo.utils.aec_to_parallel(env)."
        )
    if not (hasattr(env, "possible_agents") and callable(env.action_space)):
        raise InputError("Give a multi-agent environment as a PettingZoo ParallelEnv, with possible_agents.")
    return Team(env)


def _mask_in(values: Any, otherwise: Any = None) -> Any:
    masks = (values[name] for name in NAMES if isinstance(values, Mapping) and name in values)
    return next(masks, otherwise)


def _unmasked(own: Any) -> Any:
    """Rename the mask in an agent's observation or its space, or it would be read as the whole team's."""
    if not isinstance(own, Mapping):
        return own
    parts = [(f"own {key}" if key in NAMES else key, part) for key, part in own.items()]
    return Dict(parts) if isinstance(own, Dict) else dict(parts)


def _blank(space: Any) -> Any:
    """Return zeros, or the nearest that the space has."""
    if isinstance(space, Dict):
        return {key: _blank(part) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(map(_blank, space))
    if isinstance(space, Box):
        return np.zeros_like(space.low).clip(space.low, space.high)
    return getattr(space, "start", np.zeros(space.shape or (), np.int8))


def _first_only(space: Any) -> Any:
    """Return the mask, in the form of `space.sample`, that leaves each choice only its first value."""
    if isinstance(space, Dict):
        return {key: _first_only(part) for key, part in space.items()}
    if isinstance(space, Tuple | MultiDiscrete) and space.shape != ():
        return tuple(map(_first_only, space))  # type: ignore[arg-type]
    if isinstance(space, Discrete | OneOf):
        return np.eye(1, len(space) if isinstance(space, OneOf) else space.n, dtype=np.int8)[0]
    return np.zeros(space.shape, np.int8) if isinstance(space, MultiBinary) else None
