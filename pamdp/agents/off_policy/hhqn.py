"""HHQN, the hierarchical hybrid Q-network of Fu et al. 2019, reconstructed for one agent.

A high-level Q-network on the observation alone picks the action. An actor that is told the action gives its
parameters, and climbs a low-level critic. That low level is MP-DQN's, but for its target.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal

import torch
from torch import Tensor, nn

from pamdp.agents.off_policy.actor import Actor, BoundedOutput
from pamdp.agents.off_policy.base import Networks, StoredAction
from pamdp.agents.off_policy.pdqn import MPDQN, PDQNSettings
from pamdp.parts.networks import MLP, Builder, allowed_by, best_value, of_chosen, one_hot
from pamdp.parts.optimiser import Report
from pamdp.parts.replay import Batch
from pamdp.settings import NonNegative, Rate, setting
from pamdp_envs.actions import ActionLayout


@dataclass(frozen=True, kw_only=True)
class HHQNSettings(PDQNSettings):
    learning_rate_high: NonNegative = setting(1e-3, "Adam's rate for the network that picks the action.")
    tau_high: Rate = setting(0.01, "How far its target follows it each update.")
    bootstrap: Literal["high", "low"] = setting(
        "high", "Which target values the next state for the critic: the high level's, or its own."
    )
    tau_critic: Rate = setting(0.01, "How far the critic's target follows it each update.", bootstrap="low")
    tau_actor_param: Rate = setting(
        0.01, "How far the actor's target follows it each update.", bootstrap="low"
    )
    twin_critics: bool = setting(
        False, "Train two of each Q-network that gives a target, and bootstrap from the lower."
    )


class ConditionalActor(Actor):
    """Runs x(s, one-hot k) for every k, and keeps each action's own parameters from its pass."""

    def __init__(self, mlp: MLP, output: BoundedOutput, actions: ActionLayout) -> None:
        super().__init__(mlp, output)
        self._owned = one_hot(torch.tensor(actions.owner), actions.count).T.contiguous()

    def forward(self, observation: Tensor) -> Tensor:
        features, for_features, for_action, bias = self.mlp.first_layer(observation)
        passes = self.mlp.from_layer(1, (features @ for_features + bias)[:, None] + for_action)
        return self.output((passes * self._owned).sum(1), observation)


class HHQN(MPDQN):
    settings_class = HHQNSettings
    settings: HHQNSettings
    saved = (*MPDQN.saved, "high_level", "high_twins")
    reported = (*MPDQN.reported, "high_loss", "high_value", "high_gradient_norm")
    policy_saved = ("high_level.network", "actor.network")

    def build(self, builder: Builder) -> Networks:
        settings, low_level = self.settings, super().build(builder)
        sizes, rates = (
            (*settings.layers, self.problem.actions.count),
            (settings.learning_rate_high, settings.tau_high),
        )
        self.high_level, *self.high_twins = high_levels = [
            settings.train_state(builder.mlp(sizes, output_std=settings.critic_output_std), *rates)
            for _ in range(1 + settings.twin_critics)
        ]
        return low_level._replace(high_levels=high_levels)

    def make_actor(self, builder: Builder) -> nn.Module:
        actions, sizes = self.problem.actions, (*self.settings.layers, self.problem.parameter_size)
        mlp = builder.mlp(sizes, actions.count, self.settings.actor_output_std)
        return ConditionalActor(mlp, self.output, actions)

    def count_twins(self) -> int:
        return super().count_twins() if self.settings.bootstrap == "low" else 0

    def decide(self, observation: Tensor, *policy: nn.Module) -> tuple[Tensor, Tensor]:
        high_level, actor = policy
        return high_level(observation), actor(observation)

    def update(self, batch: Batch, taken: StoredAction, networks: Networks) -> Report:
        observation, next_observation = batch.observation, batch.next_observation
        highs, chosen = networks.high_levels, taken.one_hot()
        maxima = [best_value(high.target(next_observation), allowed_by(taken.next_mask)) for high in highs]
        target = batch.td_target(reduce(torch.minimum, [best for best, _ in maxima]))

        def value(network: nn.Module) -> Tensor:
            return of_chosen(network(observation), chosen)

        reports = [high.regress(partial(value, high.network), target, "high") for high in highs]
        bootstrapped = [*highs]
        if self.settings.bootstrap == "low":
            best = one_hot(maxima[0][1], self.problem.actions.count)
            parameters = networks.actor.target(next_observation)
            next_values = [critic.target(next_observation, parameters, best) for critic in networks.critics]
            target = batch.td_target(reduce(torch.minimum, next_values))
            bootstrapped += [*networks.critics, networks.actor]
        report = reports[0] | self.fit(observation, taken, target, networks)
        for network in bootstrapped:
            network.update_target()
        return report
