"""An environment's spaces, and what it returns read as plain numbers."""

import math
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from pamdp.environments.masks import FROM_METHOD, NAMES, PLACES, lookalikes, mask_at, mask_paths
from pamdp.environments.observations import ObservationLayout
from pamdp.environments.translators import Translator, translators
from pamdp.errors import EnvError, InputError
from pamdp.storage.interface import RULES


class Step(NamedTuple):
    """What a copy shows after a step, or with only the first two after a reset."""

    observation: np.ndarray  # flat, in the environment's units; it may be the environment's own array
    allowed: np.ndarray | None  # bool [mask_size], if the environment has masks
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    ticks: float = 1
    success: float = math.nan  # 1 or 0, if this step ends an episode and the environment says


class Spaces:
    def __init__(
        self, env: Any, action_parameters: str = "", rules: int = RULES, many_choices: bool = False
    ) -> None:
        self.rules, prefix = rules, "single_" if isinstance(env, VectorEnv) else ""
        try:
            seen, taken = (getattr(env, f"{prefix}{kind}_space") for kind in ("observation", "action"))
            self.observations = ObservationLayout(seen)
            self._translators = partial(translators, taken, action_parameters, rules > 1, many_choices)
            self.actions = next(self._translators())
        except (AttributeError, ValueError) as error:
            raise InputError(" ".join(str(error).split())) from None
        self._mask_keys = (*NAMES, FROM_METHOD) if rules > 1 else NAMES[:1]
        self._mask_paths = list(mask_paths(seen, taken)) if rules > 1 else []
        self.masked: bool | None = None  # the first reset decides, unless a stored run has

    def start(self, observation: Any, info: Mapping[str, Any]) -> Step:
        if self.masked is None:
            self.masked = bool(masks := self._masks(observation, info))
            if self.masked:  # only a list of actions can take a mask of the choices' combinations
                self.actions = next(self._readers(masks), self.actions)
            else:
                self._refuse_lookalikes(observation, info)
        return Step(self._flat(observation), self.allowed(observation, info))

    def step(self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Step:
        if not (isinstance(reward, float) and type(terminated) is type(truncated) is bool):
            reward = _number("reward", reward)
            terminated, truncated = (bool(_number("ending", flag)) for flag in (terminated, truncated))
        success = info.get("is_success") if terminated or truncated else None
        ticks = info.get("ticks", 1)
        return Step(
            self._flat(observation),
            None if terminated else self.allowed(observation, info, last=truncated),
            reward,
            terminated,
            truncated,
            ticks if type(ticks) is int else _number("info['ticks']", ticks),
            math.nan if success is None else np.sign(abs(_number("info['is_success']", success))),
        )

    def allowed(self, observation: Any, info: Mapping[str, Any], last: bool = False) -> np.ndarray | None:
        """Return the actions that all masks allow. After the `last` step the environment need not say."""
        masks = self._masks(observation, info)
        if not self.masked:
            if masks:
                raise InputError("The run began without an action_mask. Give one from reset on.")
            return None
        try:
            allowed = reduce(np.logical_and, map(self.actions.allowed, masks)) if masks else None
        except ValueError as error:
            raise InputError(str(error)) from None
        if allowed is not None and not self.actions.lack(allowed):
            return allowed
        if last:
            return None
        if allowed is not None:
            lack = self.actions.lack(allowed)
            raise InputError(f"The action_mask allows {lack}. Allow some action until the episode ends.")
        raise InputError("The action_mask is missing. Give one with every observation but an episode's last.")

    def _masks(self, observation: Any, info: Mapping[str, Any]) -> list[Any]:
        masks = [info[key] for key in self._mask_keys if info.get(key) is not None] if info else []
        for path, keys in self._mask_paths:
            masks.append(mask_at(observation, path, keys))
        return masks

    def _readers(self, masks: list[Any]) -> Iterator[Translator]:
        """Yield the readings of the action space that all these masks fit."""
        for translator in self._translators():
            with suppress(ValueError):
                list(map(translator.allowed, masks))
                yield translator

    def _flat(self, observation: Any) -> np.ndarray:
        try:
            row = self.observations.flatten(observation)
            if row.size == self.observations.size and row.dtype.kind in "fiub":
                return row
        except (TypeError, ValueError, LookupError):
            pass
        return self.checked(observation)

    def checked(self, observation: Any) -> np.ndarray:
        try:
            return self.observations.checked(observation)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _refuse_lookalikes(self, observation: Any, info: Mapping[str, Any]) -> None:
        for name, value in lookalikes(observation, info):
            lists_numbers = "mask" not in name.lower() and isinstance(value, list | tuple | set | np.ndarray)
            if lists_numbers or any(self._readers([value])):
                raise InputError(
                    f"{name} looks like an action mask. If it is one, give it as {PLACES}, with 1 for "
                    "allowed. If not, rename it."
                )


def require_finite(observation: np.ndarray, reward: Any) -> None:
    for name, values in (("reward", reward), ("observation", observation)):
        if not np.isfinite(values).all():
            raise EnvError(f"The environment's {name} is not finite: {np.squeeze(values)}.")


def _number(name: str, value: Any) -> float:
    """Read one number, however it is wrapped."""
    try:
        return float(value) if isinstance(value, int | np.generic) else float(np.asarray(value).item() + 0)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"The environment's {name} must be one number, not {reprlib.repr(value)}.") from None
