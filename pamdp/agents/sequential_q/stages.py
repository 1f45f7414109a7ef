"""The levels of many choices, in two stages. Tensors here are [levels or entities, batch, features]."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.sequential_q.critics import Plan
from pamdp.agents.sequential_q.curves import Cosines, highest_point, nearest_point, peak
from pamdp.parts.networks import Linear, among, parameter
from pamdp.problem import Choices


class Heard(NamedTuple):
    """Sums of messages."""

    everyone: Tensor  # [levels or 1, batch, D]
    own: Tensor  # [levels or entities, batch, D]


class Stage(nn.Module, ABC):
    """All the choices, or all the parameters, entity by entity. Entity 0 stands for all unlike parts."""

    places: Tensor  # of each level in a decision
    entity: Tensor
    role: Tensor
    first: Tensor  # the first level of each level's entity

    def __init__(self, rng: np.random.Generator, choices: Choices, places: np.ndarray, sizes: Sequence[int]):
        super().__init__()
        width, message, said, terms = sizes
        self.order = places = places[np.lexsort((choices.role[places], choices.entity[places]))]
        entity, role = choices.entity[places] + 1, choices.role[places]
        add_buffers(self, places=places, entity=entity, role=role, first=entity.searchsorted(entity))
        roles, self._share = role.max() + 1, len(places) ** -0.5
        self._one_each = np.array_equal(entity, np.arange(len(choices.columns)) + 1)
        self.roles, self.messages = (
            parameter(rng.normal(0, spread, (roles, *shape)))
            for spread, shape in ((0.5, (1, width)), (1, (said, message)))
        )
        self.surprise = parameter(np.zeros((roles, 1, width)))
        self.gate, self.hidden = dense(rng, width, message, 0.3), dense(rng, width, width, 1.4)
        self.of_everyone, self.of_own = (
            parameter(rng.normal(0, spread * message**-0.5, (message, width))) for spread in (0.5, 1)
        )
        self.output, self.direct = (parameter(np.zeros((roles, size, terms))) for size in (width, message))

    def of_entities(self, values: Tensor) -> Tensor:
        """Return the row of each level's entity."""
        return values[1:] if self._one_each else values[self.entity]

    @abstractmethod
    def counts(self, taken: Tensor, level: Tensor | None = None) -> Any:
        """Return whether the environment reads each level of [batch, C + P] decisions, [levels, batch, 1]."""

    @abstractmethod
    def said(self, values: Tensor) -> Tensor:
        """Return the features of [levels, batch, 1] values that messages are made of."""

    @abstractmethod
    def advantages(self, coefficients: Tensor, values: Tensor, counts: Any, mask: Tensor | None) -> Tensor:
        """Return A(value) − max A, [levels, batch]."""

    @abstractmethod
    def heights(self, coefficients: Tensor, mask: Tensor | None, level: Tensor) -> Tensor:
        """Return one level's A for each of its options, [batch, options]."""

    @abstractmethod
    def pick(self, worths: Tensor, mask: Tensor | None, plan: Plan, level: Tensor) -> tuple[Tensor, Tensor]:
        """Return the value that one level takes, with the planned noise, and the nearest option's index."""

    def hearing(self, heard: Heard) -> Tensor:
        return (heard.everyone * self._share) @ self.of_everyone + heard.own @ self.of_own

    def message(self, state: Tensor, said: Tensor, level: Tensor | None = None) -> Tensor:
        """Its gate lets a large user weigh more, or a power count on its own channel only."""
        return (1 + self.gate(state.relu())) * self._by_role(said, self.messages, level)

    def coefficients(self, state: Tensor, heard: Heard, level: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Also return the hidden layer. The direct term suits costs that grow with what others took."""
        alone = level is None and self._one_each
        hearing = (heard.everyone * self._share) @ self.of_everyone if alone else self.hearing(heard)
        hidden = self.hidden((state + hearing + self._of_roles(self.roles, level)).relu()).relu()
        direct = self._by_role(heard.everyone, self.direct, level)
        return self._by_role(hidden, self.output, level) + direct, hidden

    def forward(self, state: Tensor, taken: Tensor, allowed: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the [levels, batch] advantages and surprises of whole decisions, and their messages."""
        values, counts = taken.T[self.places, :, None], self.counts(taken)
        messages = self.message(state, self.said(values) * counts)
        before = messages.cumsum(0) - messages
        coefficients, hidden = self.coefficients(state, Heard(before, before - before[self.first]))
        surprises = (hidden * self._of_roles(self.surprise, None)).sum(2)
        return self.advantages(coefficients, values, counts, allowed), surprises, messages

    def _of_roles(self, weights: Tensor, level: Tensor | None) -> Tensor:
        return weights[0] if len(weights) == 1 else weights[_at(self.role, level)]

    def _by_role(self, values: Tensor, weights: Tensor, level: Tensor | None) -> Tensor:
        return values @ self._of_roles(weights, level)


class ChoiceStage(Stage):
    flags: Tensor  # [levels, K]: each value's column in a mask
    exists: Tensor  # [levels, 1, K]: smaller choices are padded
    scale: Tensor

    def __init__(self, rng: np.random.Generator, choices: Choices, width: int, message: int, scale: float):
        most = choices.sizes.max()
        super().__init__(rng, choices, np.arange(len(choices.sizes)), (width, message, most, most))
        ends = choices.sizes.cumsum()[self.order, None]
        flags = ends - choices.sizes[self.order, None] + np.arange(most)
        add_buffers(
            self, flags=np.minimum(flags, ends - 1), exists=(flags < ends)[:, None], scale=np.float32(scale)
        )

    def counts(self, taken: Tensor, level: Tensor | None = None) -> Any:
        return 1

    def said(self, values: Tensor) -> Tensor:
        return (values == torch.arange(self.flags.shape[1])).float()

    def allowed(self, mask: Tensor | None, level: Tensor | None = None) -> Tensor:
        exists = _at(self.exists, level)
        return exists if mask is None else exists & mask[:, _at(self.flags, level)].transpose(0, 1)

    def advantages(self, coefficients: Tensor, values: Tensor, counts: Any, mask: Tensor | None) -> Tensor:
        heights = coefficients * self.scale
        return (heights * self.said(values)).sum(2) - among(heights, self.allowed(mask)).amax(2)

    def heights(self, coefficients: Tensor, mask: Tensor | None, level: Tensor) -> Tensor:
        return among(coefficients * self.scale, self.allowed(mask, level)[0])

    def pick(self, worths: Tensor, mask: Tensor | None, plan: Plan, level: Tensor) -> tuple[Tensor, Tensor]:
        """The noise is in units of the options' spread."""
        allowed, place = self.allowed(mask, level)[0], self.places[level]
        highest = among(worths, allowed).amax(1, keepdim=True)
        gaps = (highest - worths).masked_fill(~allowed, 0)
        scores = -plan.keep[:, place] * gaps / gaps.amax(1, keepdim=True).clamp(min=1e-30)
        noise = plan.add[:, place] * plan.action[:, self.flags[level][0]]
        value = highest_point(among(scores + noise, allowed))
        return value, value.long()


class CurveStage(Stage):
    chooser: Tensor
    chosen: Tensor

    def __init__(
        self, rng: np.random.Generator, choices: Choices, width: int, message: int, cosines: Cosines
    ):
        places = np.arange(len(choices.sizes), len(choices.entity))
        super().__init__(rng, choices, places, (width, message, 2, len(cosines.amplitudes)))
        own, self.cosines = self.order - len(choices.sizes), cosines
        add_buffers(self, chooser=choices.chooser[own], chosen=choices.chosen[own, None, None])

    def counts(self, taken: Tensor, level: Tensor | None = None) -> Tensor:
        chooser, chosen = _at(self.chooser, level), _at(self.chosen, level)
        return (chosen < 0) | (taken.T[chooser.clamp(min=0), :, None] == chosen)

    def said(self, values: Tensor) -> Tensor:
        return torch.cat([values, values * values / 2], 2)

    def advantages(self, coefficients: Tensor, values: Tensor, counts: Tensor, mask: Tensor | None) -> Tensor:
        flat = (part.flatten(0, 1) for part in (coefficients, values, counts))
        return self.cosines.advantage(*flat).view(values.shape[:2])

    def heights(self, coefficients: Tensor, mask: Tensor | None, level: Tensor) -> Tensor:
        return self.cosines.heights(coefficients)

    def pick(self, worths: Tensor, mask: Tensor | None, plan: Plan, level: Tensor) -> tuple[Tensor, Tensor]:
        place = self.places[level]
        value = (plan.keep[:, place] * peak(worths) + plan.add[:, place]).clamp(-1, 1)
        return value, nearest_point(value, worths)


def _at(values: Tensor, level: Tensor | None) -> Tensor:
    return values if level is None else values[level]


def dense(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1, bias: float = 0) -> Linear:
    weight = rng.normal(0, gain / math.sqrt(max(inputs, 1)), (inputs, outputs))
    return Linear(weight, rng.normal(0, bias, outputs))


def add_buffers(module: nn.Module, **arrays: Any) -> None:
    for name, values in arrays.items():
        module.register_buffer(name, torch.tensor(values), persistent=False)
