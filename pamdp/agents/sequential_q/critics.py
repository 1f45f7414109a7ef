"""Several Q-networks that each value a part of the reward, and choose together by their sum."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Critic(NamedTuple):
    network: Any
    bounds: Tensor  # the values for which the ends of its tanh stand


class Plan(NamedTuple):
    """How each copy departs from the greedy choice. A parameter becomes `keep` · best + `add`."""

    action: Tensor  # each kind of network has its own form: see `exploration`
    keep: Tensor
    add: Tensor


def worth(critics: Sequence[Critic], logits: Sequence[Tensor]) -> Tensor:
    """Return what ranks options as the sum of their values does, given each critic's logits for them."""
    if len(critics) == 1:
        return logits[0]
    # Measured down from the highest value, which float32 does precisely where tanh would round to 1.
    return -sum(  # type: ignore[return-value]
        (bounds[1] - bounds[0]) * torch.sigmoid(-2 * logit)
        for (_, bounds), logit in zip(critics, logits, strict=True)
    )


def continued(logits: Sequence[Tensor], heights: Sequence[Tensor]) -> list[Tensor]:
    """Return each critic's [batch, G] logits for one more level, from its [batch, 1] before that level."""
    if len(logits) == 1:  # alone, only their differences matter
        return list(heights)
    return [logit + own - own.amax(1, keepdim=True) for logit, own in zip(logits, heights, strict=True)]
