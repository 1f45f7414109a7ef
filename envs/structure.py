"""The parts of an action space: its choices, its Boxes, and which choice reads which Box."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Space, Tuple

from pamdp_envs.actions import MOST_ACTIONS
from pamdp_envs.spaces import Place, bounds, brief, children, label

Radices = dict[Place, list[int]]  # how many values each element of a part has


class SideBySide(Dict):
    """The actions of several agents. No choice in one selects among the parts of another."""


class Branch(NamedTuple):
    """An action for each value of the discrete parts among `reads`, with a copy of the Boxes among them."""

    fixed: dict[Place, Sequence[int]]  # the choices that lead here
    reads: Sequence[Place]


class Structure:
    """`parts` are the `boxes` and `choices` by their places. A OneOf is itself a choice, before its parts."""

    def __init__(self, space: Any) -> None:
        self.space, self.parts = space, dict(_parts(space, ()))
        self.boxes = {place: part for place, part in self.parts.items() if isinstance(part, Box)}
        self.choices = {
            place: _radices(part) for place, part in self.parts.items() if place not in self.boxes
        }
        self.radices = [radix for own in self.choices.values() for radix in own]

    def switches(self) -> Radices:
        """Return the radices of each integer Box whose elements have two values. Some may have just one."""
        integers = {
            place: box for place, box in self.boxes.items() if box.low.dtype.kind != "f" and box.low.size
        }
        spans = {place: np.subtract(box.high, box.low, dtype=np.float64) for place, box in integers.items()}
        return {
            place: (span.ravel() + 1).astype(int).tolist() for place, span in spans.items() if span.max() == 1
        }

    def selection(self) -> list[Branch]:
        """Return a branch for each part of a OneOf, or of a Tuple of K that stands beside a Discrete(K)."""
        space = self.space
        selector: Place
        options: Place
        if isinstance(space, OneOf):
            selector, options, count = (), (), len(space.spaces)
        elif len(inner := children(space)) == 2 and not isinstance(space, SideBySide):
            key, other = sorted(inner, key=lambda key: isinstance(inner[key], Tuple))
            choice, beside = inner[key], inner[other]
            if not (isinstance(choice, Discrete) and isinstance(beside, Tuple) and choice.n == len(beside)):
                return []
            selector, options, count = (key,), (other,), len(beside)
        else:
            return []
        reads: list[list[Place]] = [[] for _ in range(count)]
        for place in self.parts:
            if place != selector:
                reads[place[len(options)]].append(place)
        return [Branch({selector: (index,)}, own) for index, own in enumerate(reads)]

    def branches(self) -> list[Branch]:
        """If the space is evidently one parameterised action, return a branch for each of its kinds."""
        space, boxes = self.space, list(self.boxes)
        if isinstance(space, OneOf | SideBySide):
            return self.selection()
        if len(boxes) <= 1 or set(self.radices) <= {1}:
            return []
        if self.radices == [len(boxes)] and len({box[:-1] for box in boxes}) == 1:
            for key in boxes[0][:-1]:
                space = children(space)[key]
            if isinstance(space, Tuple):  # only its order means anything: a Dict sorts its keys
                return list(map(Branch, combinations(list(self.choices), self.choices), ([b] for b in boxes)))
        return self.selection()


def _parts(space: Space, place: Place) -> Iterator[tuple[Place, Any]]:
    if not isinstance(space, Tuple | Dict):
        yield place, space
    for key, part in children(space).items():
        yield from _parts(part, (*place, key))


def _radices(space: Space) -> list[int]:
    if isinstance(space, OneOf):
        return [len(space.spaces)]
    if isinstance(space, MultiBinary):
        return [2] * min(prod(space.shape), MOST_ACTIONS)  # enough to be refused, without listing billions
    if isinstance(space, Discrete | MultiDiscrete):
        return np.ravel(space.n if isinstance(space, Discrete) else space.nvec).tolist()
    raise ValueError(
        "Declare actions with Discrete, MultiDiscrete, MultiBinary and Box, inside Tuple, Dict or OneOf, "
        f"not with {brief(space)}."
    )


def combinations(places: Sequence[Place], radices: Radices) -> list[dict[Place, Any]]:
    each = (product(*map(range, radices[place])) for place in places)
    return [dict(zip(places, digits, strict=True)) for digits in product(*each)]


def joined(boxes: dict[Place, Box]) -> Box:
    """Return one flat Box with the parameters of all these."""
    limits = {place: bounds(box) for place, box in boxes.items()}
    for place, own in limits.items():
        if not np.isfinite(own).all():
            where = f" at {label(place)} in the action space" if place else ""
            raise ValueError(f"Declare finite bounds for the parameters{where}, not {brief(boxes[place])}.")
    low, high = np.hstack([np.empty((2, 0)), *limits.values()])
    return Box(low, high, dtype=np.float64)
