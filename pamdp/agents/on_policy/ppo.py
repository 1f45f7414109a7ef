"""PPO, clipped (Schulman et al. 2017), and H-PPO (Fan, Su, Zhang and Yu 2019).

On a hybrid task PPO learns the continuous relaxation, and H-PPO a choice of action and its parameters.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from pamdp.agents.action_adapters import Relaxed
from pamdp.agents.on_policy.base import Coefficients, OnPolicyAgent, RolloutSettings
from pamdp.errors import InputError
from pamdp.parts.optimiser import Report
from pamdp.problem import Problem
from pamdp.settings import Count, Natural, Positive, defaults, setting

LARGEST_LOG_RATIO = 20.0  # keeps the ratio of two narrow Gaussians finite


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RolloutSettings):
    epochs: Count = setting(10, "Passes over each rollout.")
    batch_size: Count = setting(64, "Steps in an update.")
    clip_range: Positive = setting(0.2, "How far from 1 a probability ratio may move and still gain.")
    lstm_size: Natural = setting(0, "Units of an LSTM after each network's hidden layers; 0 is none.")
    sequence_length: Count = setting(8, "Steps through which the LSTM's gradient flows.")

    def check(self) -> None:
        super().check()
        if self.batch_size > (steps := self.rollout_steps * self.num_envs):
            raise InputError(
                f"batch_size ({self.batch_size}) must be at most rollout_steps × num_envs ({steps})."
            )
        if any(size % self.batch_shape[1] for size in (self.rollout_steps, self.batch_size)):
            raise InputError(
                f"sequence_length ({self.sequence_length}) must divide rollout_steps ({self.rollout_steps}) "
                f"and batch_size ({self.batch_size})."
            )

    def unused(self) -> dict[str, str]:
        return super().unused() | ({} if self.lstm_size else {"sequence_length": "lstm_size is 0"})

    @property
    def batch_shape(self) -> tuple[int, int]:
        return self.batch_size, self.sequence_length if self.lstm_size else 1


class PPOLearner(OnPolicyAgent):
    reported = (*OnPolicyAgent.reported, "kl", "clip_fraction")

    def actor_loss(self, new: Tensor, old: Tensor, advantage: Tensor, coefficients: Coefficients) -> Report:
        """−min(ρA, clip(ρ)·A), summed over the ratios ρ of a step (equation 7)."""
        log_ratio, limit = self.log_ratios(new - old).clamp(max=LARGEST_LOG_RATIO), coefficients.clip_range
        ratio, advantage = log_ratio.exp(), advantage[:, None]
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - limit, 1 + limit) * advantage)
        return {
            "actor_loss": -surrogate.sum(1).mean(),
            "kl": (ratio - 1 - log_ratio).sum(1).mean(),
            "clip_fraction": ((ratio - 1).abs() > limit).float().mean(),
        }

    def log_ratios(self, parts: Tensor) -> Tensor:
        """Join the [batch, 2] log-ratios of a choice and its parameters into those that are clipped."""
        return parts.sum(1, keepdim=True)


class PPO(Relaxed):
    learner_class = PPOLearner
    settings_class = PPOSettings


@dataclass(frozen=True, kw_only=True)
@defaults(
    activation="relu",
    normalise_observations=True,
    normalise_rewards=True,
    learning_rate_critic=1e-3,
    entropy_weight=0.01,
    initial_std=0.6,
    epochs=5,
    batch_size=256,
)
class HPPOSettings(PPOSettings):
    separate_ratios: bool = setting(
        False, "Clip the choice's ratio and the parameters' apart, and add the losses."
    )
    separate_actors: bool = setting(False, "The choice and the parameters each have a network of their own.")

    def check(self) -> None:
        super().check()
        if self.separate_actors and self.shared_network:
            raise InputError("Choose separate_actors or shared_network, not both.")


class HPPO(PPOLearner):
    """The paper clips the two ratios apart. By default we clip their product, the whole action's ratio."""

    settings_class = HPPOSettings
    settings: HPPOSettings
    many_choices = True

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        hybrid = problem.mask_size > 1 and problem.parameter_size
        apart = () if hybrid else ("separate_ratios", "separate_actors")
        return super().unused_settings(problem) | dict.fromkeys(apart, "the task's actions are not hybrid")

    def log_ratios(self, parts: Tensor) -> Tensor:
        return parts if self.settings.separate_ratios else super().log_ratios(parts)
