"""An action mask in any of its common forms, read as one row of booleans."""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, MultiBinary, MultiDiscrete, OneOf, Space, Tuple

from pamdp_envs.spaces import Place, brief, children


class Choice(NamedTuple):
    """A choice among `size` values. Entry `actions[i]` of the row is ruled out with value `values[i]`."""

    size: int
    actions: np.ndarray
    values: np.ndarray

    def forbidden(self, flags: np.ndarray) -> np.ndarray:
        return self.actions[~flags.take(self.values)]

    def same_as(self, other: "Choice") -> bool:
        return np.array_equal(self.actions, other.actions) and np.array_equal(self.values, other.values)


Alone = Mapping[Place, Mapping[str, Choice]]  # for each part, by their meanings


class _Reading(NamedTuple):
    """One meaning of an array: a mask for a choice among its entries."""

    shape: tuple[int, ...]
    meaning: str
    choice: Choice


class MaskReader:
    """Reads masks for `space` as `count` entries: its actions, or the values of its several choices.

    `choices` are the space's own, in order. A part's mask may cover just one of its `alone`.
    """

    def __init__(self, space: Space, count: int, choices: list[Choice], alone: Alone) -> None:
        self._all = np.ones(count, np.bool_)
        self._whole = _Part(space, iter(choices), alone)
        each = Choice(count, np.arange(count), np.arange(count))
        self._as_it_is = {shape for shape, _, own in self._whole.arrays.values() if own.same_as(each)}

    def allowed(self, mask: Any) -> np.ndarray:
        try:
            if type(mask) is np.ndarray and mask.shape in self._as_it_is and mask.dtype.kind != "O":
                return _flags(mask).ravel()
            allowed = self._all.copy()
            for actions in self._whole.forbidden(mask):
                allowed[actions] = False
            return allowed
        except (TypeError, ValueError):
            forms = "; or ".join(self._whole.forms())
            raise ValueError(
                f"The action_mask {brief(mask)} does not fit the action space in just one way. "
                f"Give 0s and 1s as {forms}."
            ) from None


class _Part:
    """An action space or a part of one, which takes its own choices from the front of `supply`."""

    def __init__(self, space: Any, supply: Iterator[Choice], alone: Alone, place: Place = ()) -> None:
        self._alone = alone.get(place, {})
        self._is_dict, self._is_bits = isinstance(space, Dict), isinstance(space, MultiBinary)
        inner, own = children(space), int(isinstance(space, OneOf))
        if isinstance(space, MultiDiscrete) and space.shape:
            inner = {index: space[index] for index in range(space.shape[0])}
        elif not isinstance(space, Box | Dict | Tuple | OneOf):
            own = prod(space.shape)
        self._choices: list[Choice] = list(islice(supply, own))
        self._parts = {key: _Part(part, supply, alone, (*place, key)) for key, part in inner.items()}
        choosing = [part for part in self._parts.values() if part._choices]
        self._choices += [choice for part in choosing for choice in part._choices]

        # A Dict may have sorted its keys. Then only sizes can show that masks come in the order it holds.
        self._ordered: bool = not isinstance(space, OneOf) and all(part._ordered for part in choosing)
        self._joinable: bool = self._ordered and all(part._joinable for part in choosing)
        if self._is_dict and len(choosing) > 1:
            sizes = [size for part in choosing for size in {choice.size for choice in part._choices}]
            self._ordered &= len(set(sizes)) == len(sizes)
            self._joinable = False
        self._grid: tuple[int, ...] = choosing[0]._grid if len(choosing) == 1 else ()
        if isinstance(space, MultiDiscrete | MultiBinary):
            self._grid = space.shape

    def forbidden(self, mask: Any) -> list[np.ndarray]:
        """Return the actions that `mask` rules out. Raise `ValueError` unless it has exactly one meaning."""
        if mask is None:
            return []
        if isinstance(mask, np.ndarray) and mask.dtype.kind == "O":
            mask = mask.tolist()
        if self._is_bits and np.shape(mask) == self._grid:
            return [self._joined.forbidden(_bit_flags(np.asarray(mask)))]
        if isinstance(mask, (list, tuple)) and not (mask and isinstance(mask[0], (int, float, np.generic))):
            return self._forbidden_in_turn(mask)
        if self._is_dict and isinstance(mask, Mapping) and mask.keys() <= self._parts.keys():
            return [actions for key, own in mask.items() for actions in self._parts[key].forbidden(own)]
        flags = _flags(np.asarray(mask))
        if flags.shape not in self.arrays:
            raise ValueError
        return [self.arrays[flags.shape].choice.forbidden(flags)]

    def _forbidden_in_turn(self, masks: Sequence[Any]) -> list[np.ndarray]:
        """Read a mask for each part, as Gymnasium does, or else one for each choice."""
        if len(masks) == len(self._parts) and not self._is_dict:
            with suppress(ValueError):
                pairs = zip(self._parts.values(), masks, strict=True)
                return [actions for part, own in pairs for actions in part.forbidden(own)]
        flags = [_flags(np.asarray(own)) for own in masks]
        if not self._ordered or [own.shape for own in flags] != [(each.size,) for each in self._choices]:
            raise ValueError
        return list(map(Choice.forbidden, self._choices, flags))

    @cached_property
    def _joined(self) -> Choice:
        sizes, actions, values = zip(*self._choices, strict=True)
        shifted = map(np.add, values, np.cumsum([0, *sizes]))
        return Choice(sum(sizes), np.concatenate(actions), np.concatenate(list(shifted)))

    @cached_property
    def arrays(self) -> dict[tuple[int, ...], _Reading]:
        """The meaning of each shape of array that has just one."""
        readings = list(self._readings())
        first = {reading.shape: reading for reading in reversed(readings)}
        doubtful = {shape for shape, _, own in readings if not own.same_as(first[shape].choice)}
        return {shape: first[shape] for shape, _, _ in readings if shape not in doubtful}

    def _readings(self) -> Iterator[_Reading]:
        for meaning, choice in self._alone.items():
            yield _Reading((choice.size,), meaning, choice)
        if not (self._choices and self._ordered):
            return
        sizes, actions, _ = zip(*self._choices, strict=True)
        if listed := all(np.array_equal(own, actions[0]) for own in actions):
            entries = np.zeros_like(actions[0])
            for choice in self._choices:
                entries = entries * choice.size + choice.values
            meaning = "an axis for each choice" if len(sizes) > 1 else "one for each action"
            yield _Reading(sizes, meaning, Choice(prod(sizes), actions[0], entries))
        if self._joinable:
            yield _Reading((sum(sizes),), "the choices' masks end to end", self._joined)
        if self._grid and len(set(sizes)) == 1:
            for rows in (self._grid, (len(sizes),)):
                if listed or (*rows, sizes[0]) != sizes:  # or it might have an axis for each choice
                    yield _Reading((*rows, sizes[0]), "a row for each choice", self._joined)

    def forms(self) -> Iterator[str]:
        for shape, meaning, _ in self.arrays.values():
            yield f"an array of shape {reprlib.repr(shape)}, {meaning}"
        if self._ordered and len(self._choices) > 1:
            sizes = reprlib.repr([choice.size for choice in self._choices])
            yield f"a list with a mask for each choice, of sizes {sizes}"
        if self._is_dict:
            keys = [key for key, part in self._parts.items() if part._choices]
            yield f"a dict with a mask for any of the keys {brief(keys)}"
        elif self._parts or self._is_bits:
            yield "action_space.sample(mask) takes them"


def _flags(mask: np.ndarray) -> np.ndarray:
    if mask.dtype.kind in "biuf":
        flags = mask.astype(np.bool_)
        # Comparing bytes is several times quicker, but tells -0.0 from 0.0.
        if flags.astype(mask.dtype).tobytes() == mask.tobytes() or (flags == mask).all():
            return flags
    raise ValueError


def _bit_flags(mask: np.ndarray) -> np.ndarray:
    """Return whether each bit may be 0 and may be 1. Gymnasium's 0 and 1 fix a bit, and its 2 frees it."""
    free = mask == 2
    ones = _flags(np.where(free, 1, mask))
    return np.stack([free | ~ones, ones], axis=-1)
