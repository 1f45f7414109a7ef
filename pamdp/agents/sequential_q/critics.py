"""Several Q-networks that each value a part of the reward, and choose together by their sum."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Critic(NamedTuple):
    network: Any
    bounds: Tensor  # the values for which the ends of its tanh stand
    weight: Tensor = torch.tensor(1.0)  # in the sum

    def shortfall(self, logit: Tensor) -> Tensor:
        """Return how far a value lies below the highest. Float32 keeps this where tanh would round to 1."""
        return (self.bounds[1] - self.bounds[0]) * torch.sigmoid(-2 * logit)


class Sheet(NamedTuple):
    """What a chooser reads and writes."""

    seen: Tensor
    allowed: Tensor  # without columns, if the problem has no masks
    choice: Tensor  # [batch, choices + depth]

    @property
    def mask(self) -> Tensor | None:
        return self.allowed if self.allowed.shape[1] else None


class Plan(NamedTuple):
    """How each copy departs from the greedy choice. A parameter becomes `keep` · best + `add`."""

    action: Tensor  # each kind of network has its own form: see `exploration`
    keep: Tensor
    add: Tensor


def worth(critics: Sequence[Critic], logits: Sequence[Tensor]) -> Tensor:
    """Return what ranks options as the sum of their values does, given each critic's logits for them."""
    if len(critics) == 1:
        return logits[0]
    pairs = zip(critics, logits, strict=True)
    return -reduce(torch.add, [critic.weight * critic.shortfall(logit) for critic, logit in pairs])


def continued(logits: Sequence[Tensor], heights: Sequence[Tensor]) -> list[Tensor]:
    """Return each critic's [batch, G] logits for one more level, from its [batch, 1] before that level."""
    if len(logits) == 1:  # alone, only their differences matter
        return list(heights)
    return [logit + own - own.amax(1, keepdim=True) for logit, own in zip(logits, heights, strict=True)]
