"""Any Gymnasium action space, read as K actions that each have their own parameters."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, OneOf, Space, Tuple

from pamdp_envs.actions import MOST_ACTIONS, ActionLayout, Repeated, check_action_count
from pamdp_envs.masks import Choice, MaskReader
from pamdp_envs.packing import Packer, box_packer, lowest, packer
from pamdp_envs.spaces import Place, brief, label
from pamdp_envs.structure import Branch, Radices, SideBySide, Structure, combinations, joined

MOST_PARAMETERS = 1_000_000  # of all actions together


class ActionTranslator:
    """`pack(k, parameters)` gives a member of `space`, from all of `layout`'s parameters within their bounds.

    Several discrete choices become their product, the last varying fastest. A Box that several actions read
    is copied for each. `declared` says which read which: "shared", or such as "move,turn+power,none".
    With `switches`, an integer Box of two values multiplies the actions that read it, if the limits allow.
    `allowed(mask)` reads an environment's mask as K booleans.
    """

    starts = np.array(0)  # of its one choice in a mask

    def __init__(self, space: Space, declared: str = "", switches: bool = True) -> None:
        self.space, self._options = space, (declared, switches)
        structure = Structure(space)
        if not structure.parts:
            raise ValueError(f"Declare at least one Discrete or Box as the action space, not {brief(space)}.")
        if any(place and isinstance(part, OneOf) for place, part in structure.parts.items()):
            raise ValueError("A list of actions can have only one outermost OneOf. Declare it so.")
        if declared and isinstance(space, OneOf):
            raise ValueError("action_parameters has no effect on a OneOf.")
        self._boxes, choices, selection = structure.boxes, structure.choices, structure.selection()
        two_valued = structure.switches() if switches and declared in ("", "shared") else {}
        if declared:
            branches = _declared_branches(declared, choices, self._boxes)
        else:
            branches = structure.branches() or _sharing(structure, bool(two_valued))

        count, size = self._extent(branches, choices | two_valued)
        if count > MOST_ACTIONS or size > MOST_PARAMETERS:
            two_valued = {}
            count, size = self._extent(branches, choices)
        check_action_count(count)
        if size > MOST_PARAMETERS:
            raise ValueError(
                f"The {count:,.0f} actions have {size:,.0f} parameters in all, and the limit is "
                f"{MOST_PARAMETERS:,}. Declare fewer actions, or smaller Boxes."
            )
        origin = self._lay_out(branches, choices, two_valued)
        self.pack, self.mask_size = packer(space, self._packer), self.layout.count

        made = {place: self._choices(place, radices) for place, radices in choices.items()}
        alone = {}
        if selection:
            (selector,) = selection[0].fixed
            alone["one for each action"] = made[selector][0]
        if branches == selection or not any(made.values()):
            meaning = "one for each action and value of its discrete parameters" if alone else "one action"
            alone[meaning] = Choice(origin[-1] + 1, np.arange(len(origin)), np.array(origin))
        in_order = [choice for own in made.values() for choice in own]
        self.allowed = MaskReader(space, self.layout.count, in_order, {(): alone}).allowed

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.space, *self._options)

    def best(self, scores: np.ndarray) -> np.ndarray:
        """Return the [N] actions with the highest of [N, K] scores."""
        return scores.argmax(1)

    def lack(self, allowed: np.ndarray) -> str:
        """Say what a mask leaves without any value, if anything."""
        return "" if np.count_nonzero(allowed) else "nothing"

    def _extent(self, branches: list[Branch], radices: Radices) -> tuple[float, float]:
        """Count actions and parameters, in floats because those cannot grow without end."""
        count = size = 0.0
        for _, reads in branches:
            own = prod(float(radix) for place in reads for radix in radices.get(place, ()))
            count += own
            size += own * sum(self._boxes[place].low.size for place in reads if place not in radices)
        return count, size

    def _lay_out(self, branches: list[Branch], choices: Radices, switches: Radices) -> list[int]:
        """Number the actions. Return the number that each would have if no Box were a switch."""
        # For each part and each action that reads it: its values counted from 0, or where its parameters are.
        self._digits: dict[Place, dict[int, Sequence[int]]] = defaultdict(dict)
        self._cuts: dict[Place, dict[int, slice]] = defaultdict(dict)
        radices, end = choices | switches, 0
        boxes: list[Box] = []
        origin: list[int] = []
        made: dict[tuple[int, ...], Box] = {}
        for fixed, reads in branches:
            chosen, switched = ([place for place in reads if place in kind] for kind in (choices, switches))
            read = {place: self._boxes[place] for place in reads if place not in radices}
            if (key := tuple(map(id, read.values()))) not in made:
                made[key] = joined(read)
            first = origin[-1] + 1 if origin else 0
            for number, values in enumerate(combinations(chosen, radices), first):
                for settings in combinations(switched, radices):
                    for place, digits in (fixed | values | settings).items():
                        self._digits[place][len(boxes)] = digits
                    for place, box in read.items():
                        self._cuts[place][len(boxes)] = slice(end, end := end + box.low.size)
                    boxes.append(made[key])
                    origin.append(number)
        self.layout = ActionLayout.of(Tuple((Discrete(len(boxes)), Tuple(boxes))))
        return origin

    def _choices(self, place: Place, radices: list[int]) -> list[Choice]:
        actions, digits = np.array(list(self._digits[place])), np.array(list(self._digits[place].values()))
        return [Choice(radix, actions, values) for radix, values in zip(radices, digits.T, strict=True)]

    def _packer(self, space: Any, place: Place) -> Packer | None:
        """An action that does not read a part sends what the first that does would send."""
        if isinstance(space, Repeated) and space.box.low.dtype.kind == "f":
            shape, dtype = (len(space), *space.box.shape), space.box.dtype
            one_each = all(list(self._cuts[*place, index]) == [index] for index in range(len(space)))
            if one_each and prod(shape) == self.layout.low.size:
                return lambda _, parameters: tuple(parameters.astype(dtype).reshape(shape))
        if digits := self._digits.get(place):
            if isinstance(space, OneOf):
                return lambda action, _: digits[action][0]
            return _discrete_packer(space, digits)
        cuts = self._cuts.get(place)
        return box_packer(space, next(iter(cuts.values())), cuts) if cuts else None


def _discrete_packer(space: Any, digits: dict[int, Sequence[int]]) -> Packer:
    table = np.array(list(digits.values())).reshape(len(digits), *space.shape).astype(space.dtype) + lowest(
        space
    )
    if isinstance(space, Discrete):
        numbers = table.tolist() if space.dtype == np.int64 else list(table)
        number, first = dict(zip(digits, numbers, strict=True)).get, numbers[0]
        return lambda action, _: number(action, first)
    row = {action: index for index, action in enumerate(digits)}.get
    return lambda action, _: table[row(action, 0), ...].copy()


def _sharing(structure: Structure, has_switches: bool) -> list[Branch]:
    """Every action reads every Box, unless one choice might own some of them."""
    boxes, radices = structure.boxes, structure.radices
    has_bits = any(isinstance(part, MultiBinary) for part in structure.parts.values())
    is_team = isinstance(structure.space, SideBySide)
    if len(boxes) <= 1 or len(radices) != 1 or radices == [1] or has_switches or has_bits or is_team:
        return [Branch({}, list(structure.parts))]
    check_action_count(count := radices[0])
    labels = [label(place) for place in boxes]
    example = ",".join([*labels, *["none"] * count][: min(count, 6)]) + ",..." * (count > 6)
    raise ValueError(
        f"It is not clear which of {count} actions reads which of the Boxes {_listed(labels)}. Declare "
        f"what each reads, in order, such as --action-parameters {example} (join several with +), or "
        "--action-parameters shared if each reads all."
    )


def _declared_branches(declared: str, choices: Radices, boxes: dict[Place, Box]) -> list[Branch]:
    if declared == "shared":
        return [Branch({}, [*choices, *boxes])]
    check_action_count(count := prod(float(radix) for own in choices.values() for radix in own))
    labels = {place: label(place) for place in boxes}
    entries = [{name.strip() for name in entry.split("+")} - {"none"} for entry in declared.split(",")]
    if len(entries) != count or set().union(*entries) != set(labels.values()):
        raise ValueError(
            f"action_parameters must be shared, or {count:.0f} entries, one for each action, that between "
            f"them name the Boxes ({_listed([*labels.values()]) or 'there are none'}), not {brief(declared)}."
        )
    reads = ([place for place, name in labels.items() if name in entry] for entry in entries)
    return list(map(Branch, combinations(list(choices), choices), reads))


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(labels[:20]) + ", ..." * (len(labels) > 20)
