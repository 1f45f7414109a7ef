"""Any Gymnasium observation as one row of numbers."""

from collections.abc import Callable
from itertools import accumulate, compress
from math import prod
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from pamdp.problem import Picture
from pamdp_envs.spaces import bounds, brief, label, leaves

MOST_FLAGS = 1_000_000
Writer = Callable[[Any, np.ndarray], None]


class ObservationLayout:
    """Discrete values become one-hot, the parts of a Dict or Tuple follow each other, and an image that comes
    alone goes channels first. `low` and `high` are the declared bounds. The columns of 0s and 1s, which
    `flags` marks, have none. `pictures` are all the images in the space.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        parts = dict(leaves(space)) or {(): space}
        sizes = [_size(part) for part in parts.values()]
        discrete = [not isinstance(part, Box) for part in parts.values()]
        if (flag_count := sum(compress(sizes, discrete))) > MOST_FLAGS:
            raise ValueError(
                f"The discrete observations take {flag_count:,} columns of 0s and 1s, and the limit is "
                f"{MOST_FLAGS:,}. Declare a Box for those that are amounts."
            )
        self.size, self.flags = sum(sizes), np.repeat(discrete, sizes)
        self.low, self.high = np.hstack([_bounds(part) for part in parts.values()])
        starts = [*accumulate(sizes, initial=0)][:-1]
        self._writers = list(zip(parts, map(_writer, parts.values(), starts), strict=True))
        self._is_box, self._axes = isinstance(space, Box), _image_axes(space)
        self.pictures = tuple(
            Picture(label(place) or "observation", start, part.shape or (), axes)
            for (place, part), start in zip(parts.items(), starts, strict=True)
            if (axes := _image_axes(part))
        )
        self.image_shape: tuple[int, ...] | None = None
        if self._axes:
            self.image_shape = self.pictures[0].channels_first
            self.pictures = (Picture.alone(self.image_shape),)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space,)

    def flatten(self, observation: Any) -> np.ndarray:
        """Return [size] numbers: float64, except that a Box alone keeps the dtype it came in."""
        if self._axes:
            return np.transpose(observation, self._axes).ravel()
        if self._is_box:
            return np.asarray(observation).ravel()
        row = np.zeros(self.size)
        for place, write in self._writers:
            value = observation
            for key in place:
                value = value[key]
            write(value, row)
        return row

    def checked(self, observation: Any) -> np.ndarray:
        """Flatten to float64, and raise `ValueError` for anything that is not an observation."""
        try:
            row = self.flatten(observation).astype(np.float64)
            if row.size == self.size and np.isfinite(row).all():
                return row
        except (TypeError, ValueError, LookupError):
            pass
        wanted = f"{self.size} finite numbers" if self._is_box else f"a finite member of {brief(self.space)}"
        raise ValueError(f"An observation is {wanted}, not {brief(observation)}.")


def _size(space: Space) -> int:
    if isinstance(space, Box | MultiBinary):
        return prod(space.shape)
    if isinstance(space, Discrete | MultiDiscrete):
        return sum(np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist())
    raise ValueError(
        "Declare observations with Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple, "
        f"not {brief(space)}."
    )


def _bounds(space: Space) -> np.ndarray:
    return bounds(space) if isinstance(space, Box) else np.repeat([[-np.inf], [np.inf]], _size(space), axis=1)


def _writer(space: Any, first: int) -> Writer:
    """Return a function that writes a member of `space` into a row of zeros, from column `first` on."""
    if isinstance(space, Box | MultiBinary):
        size = _size(space)

        def copy(value: Any, row: np.ndarray) -> None:
            row[first : first + size] = np.asarray(value).reshape(size)

        return copy

    counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist()
    choices = list(
        zip(np.ravel(space.start).tolist(), counts, accumulate(counts, initial=first), strict=False)
    )

    def one_hot(value: Any, row: np.ndarray) -> None:
        values = [value] if type(value) is int else np.asarray(value).ravel().tolist()
        for own, (start, count, column) in zip(values, choices, strict=True):
            if not 0 <= own - start < count:  # or it would set another part's column
                raise ValueError(f"The observation {brief(value)} is not in {brief(space)}.")
            row[column + own - start] = 1

    return one_hot


def _image_axes(space: Space) -> tuple[int, ...]:
    """Return the order of axes that puts height and width last, or nothing if this is not an image."""
    if not isinstance(space, Box) or space.dtype != np.uint8 or not 2 <= len(space.shape) <= 4:
        return ()
    if space.low.any() or (space.high != 255).any():
        return ()
    *others, last = axes = range(len(space.shape))
    # Channels are fewer than rows and columns. Any axis before those three is a stack of frames.
    if len(axes) > 2 and space.shape[-1] <= min(space.shape[-3:]):
        return (*others[:-2], last, *others[-2:])
    return tuple(axes)
