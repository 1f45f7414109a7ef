"""P-DQN (Xiong et al. 2018), and SP-DQN and MP-DQN (Bester, James and Konidaris 2019).

An actor proposes parameters x(s) for every action, a Q-network values each action at them, and the agent
takes the best. The three differ only in the Q-network.
"""

from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import torch
from torch import Tensor, nn

from pamdp.agents.off_policy.actor import Actor, ActorObjective, ActorObjectiveSettings, BoundedOutput
from pamdp.agents.off_policy.base import Networks, OffPolicyAgent, ParameterSettings, StoredAction
from pamdp.agents.off_policy.q_networks import JointQ, MultiPassQ, SplitQ
from pamdp.errors import InputError
from pamdp.parts.networks import Builder, allowed_by, best_value
from pamdp.parts.optimiser import Report
from pamdp.parts.replay import Batch
from pamdp.settings import Natural, NonNegative, Rate, defaults, setting


@dataclass(frozen=True, kw_only=True)
@defaults(learning_rate_critic=3e-4)
class PDQNSettings(ActorObjectiveSettings, ParameterSettings):
    learning_rate_actor_param: NonNegative = setting(
        1e-4, "Adam's rate for the network that gives parameters."
    )
    tau_actor_param: Rate = setting(0.01, "How far that network's target follows it each update.")
    twin_critics: bool = setting(False, "Train two Q-networks, and bootstrap from the lower of their maxima.")
    epsilon_decay_steps: Natural = setting(
        10_000, "Steps by which ε and the noise have fallen, however long the episodes; 0 is no limit."
    )

    formerly: ClassVar = {"epsilon_decay_steps": 0}
    misleading: ClassVar = {
        f"{name}_actor": f"the original scripts mean the Q-network. Set {name}_critic or {name}_actor_param"
        for name in ("learning_rate", "tau")
    }


class PDQN(OffPolicyAgent):
    settings_class = PDQNSettings
    settings: PDQNSettings
    saved: tuple[str, ...] = (*OffPolicyAgent.saved, "critic", "actor", "twins")
    policy_saved: tuple[str, ...] = ("critic.network", "actor.network")

    def build(self, builder: Builder) -> Networks:
        settings, problem = self.settings, self.problem
        passthrough = settings.hand_set(problem, settings.scale_actions)
        self.output = BoundedOutput(self.low, self.high, settings.bounding, passthrough)
        self.objective = ActorObjective(settings, problem.actions)
        self.critic = settings.critic_state(self.make_critic(builder))
        self.actor = settings.train_state(
            self.make_actor(builder), settings.learning_rate_actor_param, settings.tau_actor_param
        )
        self.twins = [settings.critic_state(self.make_critic(builder)) for _ in range(self.count_twins())]
        return Networks([self.critic, *self.twins], self.actor, self.objective.draws)

    def make_critic(self, builder: Builder) -> nn.Module:
        return JointQ(builder, self.settings.layers, self.settings.critic_output_std)

    def make_actor(self, builder: Builder) -> nn.Module:
        sizes = (*self.settings.layers, self.problem.parameter_size)
        return Actor(builder.mlp(sizes, output_std=self.settings.actor_output_std), self.output)

    def count_twins(self) -> int:
        """Return how many more critics there are, which serve only to lower the target."""
        return int(self.settings.twin_critics)

    def decide(self, observation: Tensor, *policy: nn.Module) -> tuple[Tensor, Tensor]:
        critic, actor = policy
        parameters = actor(observation)
        return critic(observation, parameters), parameters

    def update(self, batch: Batch, taken: StoredAction, networks: Networks) -> Report:
        parameters, allowed = networks.actor.target(batch.next_observation), allowed_by(taken.next_mask)
        next_values = [
            best_value(critic.target(batch.next_observation, parameters), allowed)[0]
            for critic in networks.critics
        ]
        target = batch.td_target(reduce(torch.minimum, next_values))
        report = self.fit(batch.observation, taken, target, networks)
        for network in (*networks.critics, networks.actor):
            network.update_target()
        return report

    def fit(self, observation: Tensor, taken: StoredAction, target: Tensor, networks: Networks) -> Report:
        """Regress the value of what was done on the target, then move the actor up the first critic."""
        chosen, allowed = taken.one_hot(), allowed_by(taken.mask)
        reports = [
            critic.regress(partial(critic.network, observation, taken.parameters, chosen), target)
            for critic in networks.critics
        ]

        def objective(parameters: Tensor) -> Tensor:
            parameters = self.objective.trainable(parameters, chosen, allowed)
            values = networks.critics[0].network(observation, parameters)
            return self.objective(values if allowed is None else values * allowed, chosen, networks.draws)

        return reports[0] | self.output.ascend(networks.actor, observation, objective)

    def draw_batch(self) -> None:
        super().draw_batch()
        self.objective.draw(self.rng)


class MPDQN(PDQN):
    def make_critic(self, builder: Builder) -> nn.Module:
        return MultiPassQ(builder, self.settings.layers, self.settings.critic_output_std)


@dataclass(frozen=True, kw_only=True)
class SPDQNSettings(PDQNSettings):
    action_input_layer: Natural = setting(0, "How many first layers are shared and see only the observation.")

    def check(self) -> None:
        super().check()
        if self.action_input_layer > len(self.layers):
            raise InputError(f"action_input_layer must be at most the number of layers, {len(self.layers)}.")


class SPDQN(PDQN):
    settings_class = SPDQNSettings
    settings: SPDQNSettings

    def make_critic(self, builder: Builder) -> nn.Module:
        settings = self.settings
        return SplitQ(builder, settings.layers, settings.critic_output_std, settings.action_input_layer)
