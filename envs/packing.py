"""Building a member of an action space from an agent's numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, OneOf, Tuple

from pamdp_envs.spaces import Place, children

Packer = Callable[[Any, np.ndarray], Any]  # from what was chosen, and all parameters within their bounds


def packer(space: Any, own: Callable[[Any, Place], Packer | None], place: Place = ()) -> Packer:
    """`own` gives the packer of each Box and choice, also a OneOf's, and may give that of a whole Tuple."""
    whole = own(space, place)
    if whole and not isinstance(space, OneOf):
        return whole
    keyed = {key: packer(part, own, (*place, key)) for key, part in children(space).items()}
    parts = list(keyed.values())
    if whole:
        return lambda action, values: (index := whole(action, values), parts[index](action, values))
    if isinstance(space, Dict):
        return lambda action, values: {key: part(action, values) for key, part in keyed.items()}
    assert isinstance(space, Tuple)
    return lambda action, values: tuple([part(action, values) for part in parts])


def box_packer(box: Box, first: slice, cuts: dict[int, slice] | None = None) -> Packer:
    """The Box's parameters are at `first`, unless the action has a copy of its own in `cuts`."""
    dtype, shape = box.low.dtype, box.shape
    cut: Callable[[Any, slice], slice] = cuts.get if cuts else lambda _, first: first
    if dtype.kind == "f":
        return lambda action, values: values[cut(action, first)].astype(dtype).reshape(shape)
    low, high = box.low.ravel(), box.high.ravel()  # past 2⁵³, a bound's nearest float may lie outside
    return lambda action, values: np.minimum(
        np.maximum(values[cut(action, first)].round().astype(dtype), low), high
    ).reshape(shape)


def lowest(space: Any) -> np.ndarray:
    """Return the member of a discrete part that has the first value everywhere."""
    return space.low if isinstance(space, Box) else np.asarray(getattr(space, "start", 0), space.dtype)
