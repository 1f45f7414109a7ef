"""What actions, masks and observations all need to know about a Gymnasium space."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, OneOf, Space, Tuple

UNBOUNDED = 1e38  # environments write the largest float32 where they mean no bound
Place = tuple[Any, ...]  # the positions and keys that lead to a part of a space


def children(space: Space) -> Mapping[Any, Any]:
    """Return the spaces directly inside a Dict, Tuple or OneOf, by key or position."""
    if isinstance(space, Dict):
        return space.spaces
    return dict(enumerate(space.spaces)) if isinstance(space, Tuple | OneOf) else {}


def leaves(space: Space, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield each space inside Tuples and Dicts, with its place."""
    if isinstance(space, Tuple | Dict):
        for key, part in children(space).items():
            yield from leaves(part, (*place, key))
    else:
        yield place, space


def label(place: Place) -> str:
    return ".".join(map(str, place))


def bounds(box: Box) -> np.ndarray:
    """Return low and high as float64 [2, size], infinite where the Box has a placeholder for no bound."""
    limits = np.array([box.low, box.high], np.float64).reshape(2, -1)
    missing = np.abs(limits) >= (UNBOUNDED if box.low.dtype.kind == "f" else 2.0**63)
    if box.low.itemsize >= 4:  # an integer Box stores infinity as its extreme, which only small types reach
        missing |= ~np.array([box.bounded_below, box.bounded_above]).reshape(2, -1)
    return np.where(missing, [[-np.inf], [np.inf]], limits)


def brief(value: Any) -> str:
    """Return a `repr` that fits in a one-line message."""
    text = " ".join(f"{value!r:.1000}".split())
    return text if len(text) <= 160 else f"{text[:160]}..."
