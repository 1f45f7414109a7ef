"""An action space read as several choices that are made at once, whose combinations are never listed."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, OneOf, Space

from pamdp_envs.actions import ActionLayout
from pamdp_envs.masks import Choice, MaskReader
from pamdp_envs.packing import Packer, box_packer, lowest, packer
from pamdp_envs.spaces import Place, children, label
from pamdp_envs.structure import Branch, Structure, joined

MOST_CHOICES, MOST_VALUES = 2_000, 100_000  # the second counts all choices' values, and the parameters


def has_several_choices(structure: Structure) -> bool:
    radices = [*structure.radices, *(radix for own in structure.switches().values() for radix in own)]
    return sum(radix > 1 for radix in radices) > 1


class ChoiceTranslator:
    """`pack(values, parameters)` gives a member of `space`, from each choice's value counted from 0.

    `layout` is one action with all the parameters. Parameter p is read only if choice `chooser[p]` has the
    value `chosen[p]`, or always if those are -1, as all are with `shared`. `allowed(mask)` reads an
    environment's mask as the choices' own, end to end. Each element of an integer Box of two values is a
    choice, which no mask covers.
    """

    def __init__(self, space: Space, shared: bool = False) -> None:
        self.space, self._shared, structure = space, shared, Structure(space)
        found = structure.choices | structure.switches()
        radices = {place: found[place] for place in structure.parts if place in found}
        boxes = {place: box for place, box in structure.boxes.items() if place not in radices}
        sizes = [radix for own in radices.values() for radix in own]
        _check_extent(sizes, sum(box.low.size for box in boxes.values()))
        self.sizes, self.mask_size = np.array(sizes, np.int64), sum(sizes)
        self.starts = self.sizes.cumsum() - self.sizes  # of each choice in a mask
        self.layout = ActionLayout((joined(boxes),), 0, nested=True)
        # Where each part is among the choices, or among the parameters.
        self.choices = _cuts({place: len(own) for place, own in radices.items()})
        self.parameters = _cuts({place: box.low.size for place, box in boxes.items()})
        self.pack = packer(space, self._packer)

        each = [
            Choice(size, start + np.arange(size), np.arange(size))
            for start, size in zip(self.starts, sizes, strict=True)
        ]
        self.chooser, self.chosen = np.full((2, self.layout.low.size), -1, np.int64)
        alone = {}
        for place, branches in _parameterised(space, ()):
            (selector,) = branches[0].fixed
            choice = self.choices[*place, *selector].start
            alone[place] = {"one for each action": each[choice]}
            for value, (_, reads) in enumerate([] if shared else branches):
                for cut in filter(None, (self.parameters.get((*place, *read)) for read in reads)):
                    self.chooser[cut], self.chosen[cut] = choice, value
        masked = [choice for place in structure.choices for choice in each[self.choices[place]]]
        self.allowed = MaskReader(space, self.mask_size, masked, alone).allowed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space, self._shared)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Return the [N, C] values with the highest of [N, mask_size] scores."""
        return np.transpose([own.argmax(1) for own in np.split(scores, self.starts[1:], axis=1)])

    def lack(self, allowed: np.ndarray) -> str:
        """Say what a mask leaves without any value, if anything."""
        possible = np.logical_or.reduceat(allowed, self.starts)
        if possible.all():
            return ""
        choice = possible.argmin()
        place, cut = next((place, cut) for place, cut in self.choices.items() if choice < cut.stop)
        index = [choice - cut.start] * (cut.stop - cut.start > 1)
        return f"nothing for the choice at {label((*place, *index))}"

    def _packer(self, space: Any, place: Place) -> Packer | None:
        if place in self.parameters:
            return box_packer(space, self.parameters[place])
        return _choice_packer(space, self.choices[place]) if place in self.choices else None


def _choice_packer(space: Any, cut: slice) -> Packer:
    index = cut.start
    if isinstance(space, OneOf):
        return lambda values, _: int(values[index])
    dtype, shape = space.dtype, space.shape
    if isinstance(space, Discrete):
        number, start = int if dtype == np.int64 else dtype.type, int(space.start)
        return lambda values, _: number(values[index] + start)
    first = lowest(space).ravel()
    return lambda values, _: (np.array(values[cut], dtype) + first).reshape(shape)


def _parameterised(space: Space, place: Place) -> Iterator[tuple[Place, list[Branch]]]:
    """Yield each part that is itself a parameterised action, the outer before the inner."""
    if inner := children(space):
        if branches := Structure(space).branches():
            yield place, branches
        for key, part in inner.items():
            yield from _parameterised(part, (*place, key))


def _cuts(sizes: dict[Place, int]) -> dict[Place, slice]:
    ends = pairwise(accumulate(sizes.values(), initial=0))
    return {place: slice(*own) for place, own in zip(sizes, ends, strict=True)}


def _check_extent(sizes: list[int], parameters: int) -> None:
    if len(sizes) > MOST_CHOICES:
        raise ValueError(f"The action space makes more choices at once than the limit of {MOST_CHOICES:,}.")
    if sum(sizes) + parameters > MOST_VALUES:
        raise ValueError(
            f"The {len(sizes):,} choices have {sum(sizes):,} values and {parameters:,} parameters in all, "
            f"and the limit for both together is {MOST_VALUES:,}. Declare a Box for choices that are amounts."
        )
