"""Choosing with a `LevelNetwork`, one level after another."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from pamdp.agents.sequential_q.critics import Critic, Plan, Sheet, continued, worth
from pamdp.agents.sequential_q.stages import Heard
from pamdp.compiling.compiler import Compiler


def level_chooser(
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


class Progress(NamedTuple):
    """What one critic has made of the levels chosen so far."""

    logit: Tensor  # [batch, 1]
    states: Tensor
    heard: list[Heard]  # from each stage

    @classmethod
    def blank(cls, network: Any, rows: int) -> Self:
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
