"""A Q-network for many choices at once, in which every choice and every parameter is one level.

    f(s, a) = V(s) + Σ_j [A_j(a_j | s, a_<j) − max A_j(· | s, a_<j)]

All choices come first, then all parameters. Each level sends a message, and later ones hear the running
sums of their own entity's messages and of everyone's. So the cost grows only with the number of levels.
Like entities share all weights. Inside, tensors are [levels or entities, batch, features].
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.sequential_q.critics import Critic, Plan, Sheet, continued, worth
from pamdp.agents.sequential_q.curves import Cosines, highest_point, nearest_point, peak
from pamdp.agents.sequential_q.network import CurveSettings, normalised
from pamdp.compiling.compiler import Compiler
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.networks import MLP, Builder, Linear, among, parameter
from pamdp.problem import Choices

LEAST_MESSAGE, MOST_MESSAGE = 16, 64  # between them it has room to count each value of a choice
SPEED = 3  # of advantages, over the root of the number of levels, beside those of a single choice


class Heard(NamedTuple):
    """Sums of messages."""

    everyone: Tensor  # [levels or 1, batch, D]
    own: Tensor  # [levels or entities, batch, D]


class Stage(nn.Module):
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
        _buffers(self, places=places, entity=entity, role=role, first=entity.searchsorted(entity))
        roles, self._share = role.max() + 1, len(places) ** -0.5
        self._one_each = np.array_equal(entity, np.arange(len(choices.columns)) + 1)
        self.roles, self.messages = (
            parameter(rng.normal(0, spread, (roles, *shape)))
            for spread, shape in ((0.5, (1, width)), (1, (said, message)))
        )
        self.surprise = parameter(np.zeros((roles, 1, width)))
        self.gate, self.hidden = _dense(rng, width, message, 0.3), _dense(rng, width, width, 1.4)
        self.of_everyone, self.of_own = (
            parameter(rng.normal(0, spread * message**-0.5, (message, width))) for spread in (0.5, 1)
        )
        self.output, self.direct = (parameter(np.zeros((roles, size, terms))) for size in (width, message))

    def of_entities(self, values: Tensor, level: Tensor | None = None) -> Tensor:
        """Return the row of each level's entity, or that of one level."""
        return values[1:] if level is None and self._one_each else values[_at(self.entity, level)]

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
        _buffers(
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
        """Return the value to take, and its index among the heights. Noise is in units of their spread."""
        allowed, place = self.allowed(mask, level)[0], self.places[level]
        highest = among(worths, allowed).amax(1, keepdim=True)
        gaps = (highest - worths).masked_fill(~allowed, 0)
        scores = -plan.keep[:, place] * gaps / gaps.amax(1, keepdim=True).clamp(min=1e-30)
        value = highest_point(
            among(scores + plan.add[:, place] * plan.action[:, self.flags[level][0]], allowed)
        )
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
        _buffers(self, chooser=choices.chooser[own], chosen=choices.chosen[own, None, None])

    def counts(self, taken: Tensor, level: Tensor | None = None) -> Tensor:
        """Return whether the environment reads each parameter, [levels, batch, 1]."""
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


class LevelNetwork(nn.Module):
    columns: Tensor  # [entities, F], among the observations and then the masks

    def __init__(self, builder: Builder, settings: CurveSettings, batch_size: int) -> None:
        super().__init__()
        problem, rng, (encoder, features) = builder.problem, builder.rng, builder.encoder()
        choices = cast(Choices, problem.choices)
        flags, levels, terms = (
            problem.mask_size * problem.masked,
            len(choices.entity),
            -(-settings.cosines // 3),
        )
        columns = np.hstack(
            [choices.columns, *[problem.observation_size + _own_flags(choices)] * problem.masked]
        )
        (entities, seen), last, most = columns.shape, settings.layers[-1], int(choices.sizes.max())
        width, message = -(-last // 2) if entities else last, min(max(most, LEAST_MESSAGE), MOST_MESSAGE)
        sizes = (features + flags + width * (entities > 0), *settings.layers)
        require_training_memory(
            weight_count(sizes) + 5 * width**2 + levels * (width + message) * (most + terms),
            batch_size * (sum(sizes) + columns.size + levels * (6 * width + 2 * most + 4 * terms)),
        )
        _buffers(self, columns=columns)
        self.trunk, self.common = MLP(encoder, normalised(rng, sizes)), _dense(rng, last, width, 0.3)
        self.worth, self.error = (
            Linear(np.zeros(size), np.zeros(1)) for size in (last + width * (entities > 0), last)
        )
        if entities:
            self.identity = parameter(rng.normal(0, 0.3, (entities, 1, width)))
            self.reader = _dense(rng, seen, width, 1.4, 0.5)
            self.describer, self.teller = _dense(rng, width, width), _dense(rng, width, message)
            self.of_later = parameter(rng.normal(0, 0.5 * message**-0.5, (message, width)))
        scale = settings.advantage_scale * SPEED / math.sqrt(levels)
        _buffers(self, surprise_scale=np.float32(scale))
        self.stages = nn.ModuleList([ChoiceStage(rng, choices, width, message, scale)])
        if problem.parameter_size:
            self.stages.append(
                CurveStage(rng, choices, width, message, Cosines(terms, settings.smoothness, scale))
            )

    def forward(self, observation: Tensor, allowed: Tensor | None = None) -> "LevelOutput":
        return LevelOutput(self, observation, allowed)

    def value_bias(self) -> Tensor:
        return self.worth.bias

    @staticmethod
    def chooser(
        compiler: Compiler, critics: Sequence[Critic], plan: Plan, sheet: Sheet
    ) -> Callable[[], object]:
        """Return a call that chooses a level at a time. One piece of code serves all levels of a stage."""
        network, counter = critics[0].network, torch.zeros(1, dtype=torch.int64)
        progress = [Progress.blank(network, len(sheet.seen)) for _ in critics]
        calls = [compiler.bind(_begin, critics, progress, counter, sheet)]
        for number, stage in enumerate(network.stages):
            step = compiler.bind(_stepper(number), critics, progress, counter, plan, sheet)
            calls += [step] * len(stage.order)
        return lambda: [call() for call in calls]

    @staticmethod
    def greedy_logits(critics: Sequence[Critic], observation: Tensor, allowed: Tensor | None) -> list[Tensor]:
        """Return each critic's own highest f, [batch], since choosing together would take every level."""
        return [critic.network(observation, allowed).best for critic in critics]


class LevelOutput:
    """What the network makes of a batch of observations, before any level."""

    def __init__(self, network: LevelNetwork, observation: Tensor, allowed: Tensor | None) -> None:
        self._network, self._allowed, self._own = network, allowed, None
        flags, pooled = [] if allowed is None else [allowed.float()], []
        if len(network.columns):
            seen = torch.cat([observation, *flags], 1)[:, network.columns].transpose(0, 1)
            self._own = network.describer((network.reader(seen) + network.identity).relu())
            pooled = [self._own.relu().mean(0)]
        self.hidden = network.trunk(observation, *flags, *pooled)
        self.best = (torch.cat([self.hidden, *pooled], 1) * network.worth.weight).sum(1) + network.worth.bias

    def states(self) -> Tensor:
        """Return each entity's view of itself, of the whole and of those after it, [1 + N, batch, width]."""
        network, own = self._network, self._own
        common = network.common(self.hidden)[None]
        if own is None:
            return common
        told = network.teller(own.relu())
        later = (told.sum(0) - told.cumsum(0)) / len(own)
        return torch.cat([common, common + own + later @ network.of_later])

    def terms(self, action: Tensor, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """Return V and each level's term, and the estimate of f(s, a) that judges each: [1 + L, batch].

        No V can foresee every detail, and a level would bend its advantages to make up for that. So it has a
        free offset, its surprise, which only its own estimate and those of later levels include.
        """
        network, taken, states = self._network, torch.cat([action, parameters], 1), self.states()
        choices, *curves = network.stages
        *results, messages = choices(choices.of_entities(states), taken, self._allowed)
        for stage in curves:
            sums = messages.new_zeros(len(states), *messages.shape[1:]).index_add(0, choices.entity, messages)
            heard = Heard(messages.sum(0, keepdim=True), stage.of_entities(sums))
            *more, _ = stage(stage.of_entities(states) + choices.hearing(heard), taken, None)
            results = [torch.cat(pair) for pair in zip(results, more, strict=True)]
        advantages, surprises = results
        offsets = ((surprises - surprises.mean(1, keepdim=True)) * network.surprise_scale).cumsum(0)
        whole = (self.best + advantages.sum(0))[None]
        terms = torch.cat([self.best[None], advantages + offsets * (2 / len(offsets))])
        return terms, torch.cat([whole, whole + offsets]).detach()


class Progress(NamedTuple):
    """What one critic has made of the levels chosen so far."""

    logit: Tensor  # [batch, 1]
    states: Tensor
    heard: list[Heard]  # from each stage

    @classmethod
    def blank(cls, network: LevelNetwork, rows: int) -> Self:
        (message, width), entities = network.stages[0].of_own.shape, 1 + len(network.columns)
        heard = [Heard(*(torch.zeros(size, rows, message) for size in (1, entities))) for _ in network.stages]
        return cls(torch.zeros(rows, 1), torch.zeros(entities, rows, width), heard)


def _begin(critics: Sequence[Critic], progress: Sequence[Progress], counter: Tensor, sheet: Sheet) -> None:
    zeroed = [counter]
    for critic, (logit, states, heard) in zip(critics, progress, strict=True):
        output = critic.network(sheet.seen, sheet.mask)
        logit.copy_(output.best[:, None])
        states.copy_(output.states())
        zeroed += [part for sums in heard for part in sums]
    for values in zeroed:
        values.copy_(torch.zeros_like(values))  # a batch of seeds would warn at every `zero_`


def _stepper(number: int) -> Callable[..., None]:
    def step(
        critics: Sequence[Critic], progress: Sequence[Progress], counter: Tensor, plan: Plan, sheet: Sheet
    ) -> None:
        """Choose the level that `counter` has reached, which is in the stage of this number."""
        stages = [critic.network.stages for critic in critics]
        lead, level = stages[0][number], counter - number * len(stages[0][0].order)
        entity, counts, states, heights = lead.entity[level], lead.counts(sheet.choice, level), [], []
        for own, (_, all_states, all_heard) in zip(stages, progress, strict=True):
            heard = [Heard(sums.everyone, sums.own[entity]) for sums in all_heard[: number + 1]]
            states.append(all_states[entity] + own[0].hearing(heard[0]) if number else all_states[entity])
            coefficients, _ = own[number].coefficients(states[-1], heard[number], level)
            heights.append(own[number].heights(coefficients[0], sheet.mask, level))
        options = continued([own.logit for own in progress], heights)
        value, index = lead.pick(worth(critics, options), sheet.mask, plan, level)
        said = lead.said(value[None]) * counts
        for own, state, reached, (logit, _, heard) in zip(stages, states, options, progress, strict=True):
            message = own[number].message(state, said, level)
            heard[number].everyone.add_(message)
            heard[number].own.index_add_(0, entity, message)
            if len(critics) > 1:
                logit.add_(((reached.gather(1, index) - logit)[None] * counts)[0])
        sheet.choice.index_copy_(1, lead.places[level], value)
        counter.add_(1)

    return step


def _own_flags(choices: Choices) -> np.ndarray:
    """Return the columns of a mask that belong to each entity, in the order of their roles."""
    entity, role = (
        part[: len(choices.sizes)].repeat(choices.sizes) for part in (choices.entity, choices.role)
    )
    order = np.lexsort((role, entity))
    return order[entity[order] >= 0].reshape(len(choices.columns), -1 if (entity >= 0).any() else 0)


def _at(values: Tensor, level: Tensor | None) -> Tensor:
    return values if level is None else values[level]


def _dense(rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1, bias: float = 0) -> Linear:
    weight = rng.normal(0, gain / math.sqrt(max(inputs, 1)), (inputs, outputs))
    return Linear(weight, rng.normal(0, bias, outputs))


def _buffers(module: nn.Module, **arrays: Any) -> None:
    for name, values in arrays.items():
        module.register_buffer(name, torch.tensor(values), persistent=False)
