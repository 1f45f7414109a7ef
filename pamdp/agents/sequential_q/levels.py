"""A Q-network for many choices at once, in which every choice and every parameter is one level.

    f(s, a) = V(s) + Σ_j [A_j(a_j | s, a_<j) − max A_j(· | s, a_<j)]

All choices come first, then all parameters. Each level sends a message, and later ones hear the running
sums of their own entity's messages and of everyone's. So the cost grows only with the number of levels.
Like entities share all weights.
"""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.sequential_q.critics import Critic
from pamdp.agents.sequential_q.curves import Cosines
from pamdp.agents.sequential_q.network import CurveSettings, normalised
from pamdp.agents.sequential_q.stages import ChoiceStage, CurveStage, Heard, add_buffers, dense
from pamdp.agents.sequential_q.stepping import level_chooser
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.networks import MLP, Builder, Linear, parameter
from pamdp.problem import Choices

LEAST_MESSAGE, MOST_MESSAGE = 16, 64  # between them it has room to count each value of a choice
SPEED = 3  # of advantages, over the root of the number of levels, beside those of a single choice


class LevelNetwork(nn.Module):
    chooser = staticmethod(level_chooser)
    columns: Tensor  # [entities, F], among the observations and then the masks
    surprise_scale: Tensor

    def __init__(self, builder: Builder, settings: CurveSettings, batch_size: int) -> None:
        super().__init__()
        problem, rng, (encoder, features) = builder.problem, builder.rng, builder.encoder()
        choices = cast(Choices, problem.choices)
        flags, columns = 0, choices.columns
        if problem.masked:
            flags = problem.mask_size
            columns = np.hstack([columns, problem.observation_size + _own_flags(choices)])
        (entities, seen), levels, most = columns.shape, len(choices.entity), int(choices.sizes.max())
        last, terms = settings.layers[-1], math.ceil(settings.cosines / 3)
        width = math.ceil(last / 2) if entities else last
        message, pooled = min(max(most, LEAST_MESSAGE), MOST_MESSAGE), width * (entities > 0)
        sizes = (features + flags + pooled, *settings.layers)
        require_training_memory(
            weight_count(sizes) + 5 * width**2 + levels * (width + message) * (most + terms),
            batch_size * (sum(sizes) + columns.size + levels * (6 * width + 2 * most + 4 * terms)),
        )
        add_buffers(self, columns=columns)
        self.trunk, self.common = MLP(encoder, normalised(rng, sizes)), dense(rng, last, width, 0.3)
        self.worth, self.error = (Linear(np.zeros(size), np.zeros(1)) for size in (last + pooled, last))
        if entities:
            self.identity = parameter(rng.normal(0, 0.3, (entities, 1, width)))
            self.reader = dense(rng, seen, width, 1.4, 0.5)
            self.describer, self.teller = dense(rng, width, width), dense(rng, width, message)
            self.of_later = parameter(rng.normal(0, 0.5 * message**-0.5, (message, width)))
        scale = settings.advantage_scale * SPEED / math.sqrt(levels)
        add_buffers(self, surprise_scale=np.float32(scale))
        self.stages: Any = nn.ModuleList([ChoiceStage(rng, choices, width, message, scale)])
        if problem.parameter_size:
            cosines = Cosines(terms, settings.smoothness, scale)
            self.stages.append(CurveStage(rng, choices, width, message, cosines))

    def forward(self, observation: Tensor, allowed: Tensor | None = None) -> "LevelOutput":
        return LevelOutput(self, observation, allowed)

    def value_bias(self) -> Tensor:
        return self.worth.bias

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


def _own_flags(choices: Choices) -> np.ndarray:
    """Return the columns of a mask that belong to each entity, in the order of their roles."""
    entity, role = (
        part[: len(choices.sizes)].repeat(choices.sizes) for part in (choices.entity, choices.role)
    )
    order = np.lexsort((role, entity))
    return order[entity[order] >= 0].reshape(len(choices.columns), -1 if (entity >= 0).any() else 0)
