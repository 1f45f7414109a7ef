"""Finding like entities, such as users or machines, from the spaces alone.

Each plausible number of entities is tried, and the one that explains most of both spaces is kept. The result
only says where to share what is learnt: an agent still sees everything, so a wrong guess costs only speed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space

from pamdp.environments.observations import ObservationLayout
from pamdp.environments.repeats import CERTAIN, POSSIBLE, Block, blocks, transposed
from pamdp_envs.choices import MOST_CHOICES, ChoiceTranslator
from pamdp_envs.spaces import Place, bounds, children, leaves

NAMED, ALIKE, GUESSED = 1.5, 0.9, 0.25  # more weights of a `Block`: for keys, sub-spaces, a size alone
_DIGITS = re.compile(r"\d+")


class Entities(NamedTuple):
    """As in `pamdp.problem.Choices`."""

    entity: np.ndarray
    role: np.ndarray
    columns: np.ndarray


def like_entities(actions: ChoiceTranslator, observations: ObservationLayout) -> Entities:
    choice_count, size = len(actions.sizes), len(actions.sizes) + actions.layout.low.size
    numbers = np.arange(size)
    parts = {place: numbers[cut] for place, cut in actions.choices.items()}
    parts |= {place: numbers[choice_count:][cut] for place, cut in actions.parameters.items()}
    names = _names(actions.space, observations.space)
    taken = _Actions(actions.space, parts, names)
    seen = _Observations(observations.space, _columns(observations), names)

    # An integer Box may hold switches, fixed values or amounts, and those are not alike.
    values = np.pad(actions.sizes, (0, size - choice_count))
    best, elements, columns = 0.0, np.zeros((0, 0), int), np.zeros((0, 0), int)
    for count in sorted(taken.counts(), reverse=True):
        own = [block for block in taken.blocks(count) if not np.ptp(values[block.elements], axis=0).any()]
        described = seen.blocks(count) if own else []
        score = taken.explained(own) + seen.explained(described)
        # A Box's size alone is no sign of entities.
        if score > best and (score > CERTAIN or any(block.elements.min() < choice_count for block in own)):
            best, elements, columns = score, _side_by_side(own, count), _side_by_side(described, count)

    entity, first = np.full(size, -1), numbers.copy()
    entity[elements], first[elements] = np.arange(len(elements))[:, None], elements[:1]
    roles = [np.unique(own, return_inverse=True)[1] for own in np.split(first, [choice_count])]
    return Entities(entity, np.concatenate(roles), columns)


class _Reader:
    """A space, with the numbers that each of its parts has in a flat row."""

    def __init__(self, space: Space, parts: dict[Place, np.ndarray], names: Mapping[Any, int]) -> None:
        self._space, self._parts, self._names = space, parts, names
        self._size = sum(map(len, parts.values()))
        self._families: dict[Place, list[tuple[list[Any], float]]] = {}
        self._kinds: dict[Place, np.ndarray] = {}
        self._survey(space, ())

    def blocks(self, count: int) -> list[Block]:
        return list(self._blocks(self._space, (), count))

    def explained(self, found: list[Block]) -> float:
        """Return the mean over the space's numbers of the highest weight that each has."""
        weights = {number: weight for own, weight in sorted(found, key=lambda b: b[1]) for number in own.flat}
        return sum(weights.values()) / max(self._size, 1)

    def counts(self) -> set[int]:
        """Return the numbers of entities that might fit."""
        totals = {len(keys) for families in self._families.values() for keys, _ in families}
        for kinds in self._kinds.values():
            totals |= {kinds.size, *Counter(kinds.flat).values()}
        return {n for total in totals for n in range(2, min(total, MOST_CHOICES) + 1) if total % n == 0}

    def _survey(self, space: Space, place: Place) -> None:
        if inner := children(space):
            self._families[place] = list(self._like_children(inner))
            for key, part in inner.items():
                self._survey(part, (*place, key))
        elif len(self._parts.get(place, ())):
            self._kinds[place] = _kinds(space)

    def _like_children(self, inner: Mapping[Any, Space]) -> Iterator[tuple[list[Any], float]]:
        """Yield the keys of like sub-spaces: first those that differ only in a number, then any."""
        numbered, alike = defaultdict(list), defaultdict(list)
        for key in sorted(inner, key=self._rank):
            part = inner[key]
            if not isinstance(key, int) and _DIGITS.search(str(key)):
                numbered[_DIGITS.sub("#", str(key)), _form(part)].append(key)
            alike[_form(part), bounds(part).tobytes() if isinstance(part, Box) else b""].append(key)
        yield from ((keys, NAMED) for keys in numbered.values())
        yield from ((keys, NAMED if keys[0] in self._names else ALIKE) for keys in alike.values())

    def _rank(self, key: Any) -> tuple[list[int], int]:
        """A Dict sorts user_10 before user_2."""
        return list(map(int, _DIGITS.findall(str(key)))), self._names.get(key, 0)

    def _blocks(self, space: Space, place: Place, count: int) -> Iterator[Block]:
        rest = dict(children(space))
        for keys, weight in self._families.get(place, ()):
            if len(keys) == count and all(key in rest for key in keys):
                rows = [self._numbers(rest.pop(key), (*place, key)) for key in keys]
                if rows[0] and len(set(map(len, rows))) == 1:
                    yield Block(np.array(rows), weight)
        for key, part in rest.items():
            yield from self._blocks(part, (*place, key), count)
        if place in self._kinds:
            yield from self._inside(space, self._kinds[place], self._parts[place], count)

    def _numbers(self, space: Space, place: Place) -> list[int]:
        inner = (self._numbers(part, (*place, key)) for key, part in children(space).items())
        return [*self._parts.get(place, ()), *(number for own in inner for number in own)]

    def _inside(self, space: Space, kinds: np.ndarray, numbers: np.ndarray, count: int) -> Iterator[Block]:
        """Yield the blocks of a space that holds no others."""
        raise NotImplementedError


class _Actions(_Reader):
    """Each choice and parameter has one reading at most."""

    def _inside(self, space: Space, kinds: np.ndarray, numbers: np.ndarray, count: int) -> Iterator[Block]:
        flat, is_box = kinds.ravel(), isinstance(space, Box)
        # Like entities may have unlike bounds, but not unlike choices.
        found = [own for own in _axes(kinds, count) if is_box or np.ptp(flat[own[0]], axis=0).max() == 0][:1]
        if not found and max(kinds.shape, default=0) == kinds.size:
            mirrored = {own.tobytes() for own, _ in blocks(flat, count, leftovers_first=True)}
            found = [block for block in blocks(flat, count) if block.elements.tobytes() in mirrored]
            if not found and is_box and kinds.size % count == 0:
                found = [Block(np.arange(kinds.size).reshape(count, -1), GUESSED)]
        return (Block(numbers[own], weight) for own, weight in found)


class _Observations(_Reader):
    """Where the space cannot tell, a column has several readings."""

    def _inside(self, space: Space, kinds: np.ndarray, numbers: np.ndarray, count: int) -> Iterator[Block]:
        found = _axes(kinds, count)
        if not found and max(kinds.shape, default=0) == kinds.size:
            found = list(_flat_readings(kinds.ravel(), count))
        if not isinstance(space, Discrete | MultiDiscrete):
            yield from (Block(numbers[own], weight) for own, weight in found)
            return
        one_hots = np.split(numbers, kinds.cumsum()[:-1])
        for own, weight in found:
            if np.ptp(kinds.ravel()[own], axis=0).max() == 0:
                yield Block(np.array([np.concatenate([one_hots[i] for i in row]) for row in own]), weight)
        if not found:  # a value may name an entity
            yield from (Block(own[:, None], POSSIBLE) for own in one_hots if len(own) == count)


def _axes(kinds: np.ndarray, count: int) -> list[Block]:
    elements = np.arange(kinds.size).reshape(kinds.shape)
    axes = (axis for axis, length in enumerate(kinds.shape) if length == count)
    return [Block(np.moveaxis(elements, axis, 0).reshape(count, -1), CERTAIN) for axis in axes]


def _flat_readings(kinds: np.ndarray, count: int) -> Iterator[Block]:
    for leftovers_first in (False, True):
        found = blocks(kinds, count, leftovers_first)
        yield from found
        yield from (Block(transposed(own, kinds), weight) for own, weight in found)
        # Each entity may have bounds of its own.
        edges = [0, *(edge for own, _ in found for edge in (own.min(), own.max() + 1)), len(kinds)]
        for first, end in zip(edges[::2], edges[1::2], strict=True):
            if end > first and (end - first) % count == 0:
                yield Block(np.arange(first, end).reshape(count, -1), GUESSED)
                yield Block(np.arange(first, end).reshape(-1, count).T, GUESSED)


def _side_by_side(found: list[Block], count: int) -> np.ndarray:
    features = dict.fromkeys(tuple(feature) for own, _ in found for feature in own.T.tolist())
    return np.array(list(features), int).reshape(-1, count).T


def _kinds(space: Any) -> np.ndarray:
    """Return a number for each element, which is the same for like ones: a choice's is its size."""
    if isinstance(space, Box):
        return np.unique(bounds(space), axis=1, return_inverse=True)[1].reshape(space.shape)
    if isinstance(space, Discrete | MultiDiscrete):
        return np.asarray(space.n if isinstance(space, Discrete) else space.nvec, int)
    return np.full(space.shape, 2)


def _form(space: Any) -> Any:
    """Return what like sub-spaces have in common, which is all but their keys and bounds."""
    if inner := children(space):
        return type(space), *map(_form, inner.values())
    if isinstance(space, Box):
        return space.shape, space.low.dtype.kind
    return () if space.shape is None else (space.shape, _kinds(space).tobytes())


def _names(taken: Space, seen: Space) -> dict[Any, int]:
    """Number the keys of two Dicts that have the same ones, since those name entities."""
    if isinstance(taken, Dict) and isinstance(seen, Dict) and taken.keys() == seen.keys():
        return {key: number for number, key in enumerate(taken)}
    return {}


def _columns(observations: ObservationLayout) -> dict[Place, np.ndarray]:
    """Return the columns of each part that is no picture."""
    layouts = {place: ObservationLayout(part) for place, part in leaves(observations.space)}
    ends = accumulate(own.size for own in layouts.values())
    pairs = zip(layouts.items(), ends, strict=True)
    return {place: np.arange(end - own.size, end) for (place, own), end in pairs if not own.pictures}
