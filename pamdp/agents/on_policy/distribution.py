"""A distribution over hybrid actions: categorical choices, and a diagonal Gaussian over their parameters.

Given the state, the choices are independent. With one action it is a plain Gaussian, and with one choice and
no parameters a plain categorical.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pamdp.agents.on_policy.options import Options

LEAST_STD, MOST_STD = 1e-6, 1e3  # a narrower Gaussian would be lost in the rounding of its mean
RULED_OUT = -1e9  # its chance is exactly 0, and unlike -inf it can be multiplied by that
HALF_LOG_TAU = math.log(math.tau) / 2


class Hybrid(NamedTuple):
    log_chances: Tensor  # [batch, K]
    mean: Tensor  # [batch, P]
    log_std: Tensor  # [P]
    options: Options

    @classmethod
    def of(
        cls, logits: Tensor, mean: Tensor, log_std: Tensor, options: Options, allowed: Tensor | None
    ) -> Self:
        if allowed is not None:
            logits = logits.masked_fill(~allowed, RULED_OUT)
        log_std = log_std.clamp(math.log(LEAST_STD), math.log(MOST_STD))
        return cls(options.log_softmax(logits), mean, log_std, options)

    def likeliest(self) -> tuple[Tensor, Tensor]:
        return self.options.best(self.log_chances), self.mean

    def sample(self, exponential: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
        """Turn standard draws into actions [batch, C], by the Gumbel trick, and unclipped parameters."""
        gumbel = -exponential.clamp(min=1e-30).log()
        return self.options.best(self.log_chances + gumbel), self.mean + self.log_std.exp() * normal

    def log_probabilities(self, action: Tensor, parameters: Tensor) -> Tensor:
        """Return log π(k) and log π(x_k | k) as [batch, 2]. Other actions' parameters do not count."""
        chosen = self.options.taken(action).float()
        deviation = (parameters - self.mean) * (-self.log_std).exp()
        densities = -deviation.square() / 2 - self.log_std - HALF_LOG_TAU
        return torch.stack([(self.log_chances * chosen).sum(1), self._own_sum(densities, action)], 1)

    def entropy(self, action: Tensor) -> Tensor:
        """Return the entropy of the choices plus that of these actions' parameters, [batch]."""
        of_choice = -(self.log_chances.exp() * self.log_chances).sum(1)
        return of_choice + self._own_sum(self.log_std + HALF_LOG_TAU + 0.5, action)

    def _own_sum(self, values: Tensor, action: Tensor) -> Tensor:
        return torch.where(self.options.read(action), values, 0).sum(1)
