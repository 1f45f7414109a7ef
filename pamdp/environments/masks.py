"""Where environments put their action masks. `pamdp_envs.masks` reads the forms that those take."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from typing import Any

from gymnasium.spaces import Dict, Space
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from pamdp_envs.spaces import Place

NAMES = ("action_mask", "action_masks")
_MEMBERS = (*reversed(NAMES), "get_action_mask", "get_action_masks", "valid_action_mask")
FROM_METHOD = "action_masks()"  # the key under which a method's mask joins the info
PLACES = "info['action_mask'], a method action_masks(), or the key 'action_mask' of a Dict observation"
_MASK_LIKE = re.compile(r"(\w*act\w*_)?masks?|(legal|valid|avail\w*|allowed)_(actions?|moves)(_mask)?", re.I)


def mask_method(env: Any) -> Callable[[], Any] | None:
    """Return the call that gives the present mask, or one for each copy of a vector environment."""
    if isinstance(env, VectorEnv):
        inner: Any = env.unwrapped
        if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
            has_method = all(inner.call("has_wrapper_attr", "action_masks"))
            return partial(inner.call, "action_masks") if has_method else None
        return getattr(inner, "action_masks", None)
    for name in filter(env.has_wrapper_attr, _MEMBERS):
        if not callable(member := env.get_wrapper_attr(name)):
            return partial(env.get_wrapper_attr, name)
        with suppress(TypeError):  # such as Taxi's, which takes a state
            inspect.signature(member).bind()
            return member
    return None


def mask_paths(seen: Space, taken: Space) -> Iterator[tuple[Place, Place]]:
    """Yield the keys that lead to each mask in an observation, and to the part of the action that it covers.

    A mask under an entity's key covers the part with that key, if there is one, and otherwise the whole.
    """
    for key, part in seen.items() if isinstance(seen, Dict) else ():
        if key in NAMES:
            yield (key,), ()
        else:
            own = taken.spaces.get(key) if isinstance(taken, Dict) else None
            for path, keys in mask_paths(part, taken if own is None else own):
                yield (key, *path), keys if own is None else (key, *keys)


def mask_at(observation: Any, path: Place, keys: Place) -> Any:
    """Return one of those masks, as a mask for the whole action."""
    mask = reduce(getitem, path, observation)
    for key in reversed(keys):
        mask = {key: mask}
    return mask


def lookalikes(observation: Any, info: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield what is named like a mask, but might mean the opposite, or something else."""
    for place, values in (("observation", observation), ("info", info)):
        for key in values if isinstance(values, Mapping) else ():
            if _MASK_LIKE.fullmatch(str(key)):
                yield f"{place}[{key!r}]", values[key]
