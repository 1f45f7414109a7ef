"""DQN (Mnih et al. 2015), with Double DQN's target (van Hasselt, Guez and Silver 2016) and n-step returns.

It uses Adam where the paper has RMSProp, and leaves rewards unclipped.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.action_adapters import Discretised, GridSettings
from pamdp.agents.base import Decision, best_allowed
from pamdp.agents.deep import DeepAgent
from pamdp.agents.dqn.convolutions import mnih_convolutions
from pamdp.agents.dqn.prioritised import Prioritised, PrioritySettings
from pamdp.agents.dqn.replay import Trajectories
from pamdp.agents.dqn.stratified import Stratified
from pamdp.compiling.compiler import Compiler
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.exploration import EpsilonSettings, ramp
from pamdp.parts.gauges import Gauges
from pamdp.parts.networks import MLP, Activation, best_value, of_chosen, one_hot, tensor
from pamdp.parts.optimiser import Report, TrainState
from pamdp.parts.replay import Batch, updates_between
from pamdp.problem import Mask, Outcome, Picture, Problem
from pamdp.settings import Count, Natural, NonNegative, Positive, Sizes, defaults, setting
from pamdp_envs.actions import centre_and_radius

REPLAYS = {"uniform": Trajectories, "prioritised": Prioritised, "stratified": Stratified}


@dataclass(frozen=True, kw_only=True)
@defaults(batch_size=64, initial_memory_threshold=1000, update_ratio=0.25, n_step=5)
class DQNSettings(PrioritySettings, EpsilonSettings, GridSettings):
    layers: Sizes = setting((64, 64), "The hidden layers. On pictures, convolutions come before them.")
    convolutions: Literal["compact", "mnih"] = setting(
        "compact", "Those of all our agents, or the paper's larger ones for a picture that comes alone."
    )
    activation: Activation = setting("relu", "The hidden layers' activation.")
    scale_observations: bool = setting(True, "The network sees bounded values in [-1, 1], not as they come.")
    learning_rate: NonNegative = setting(1e-3, "Adam's rate.")
    adam_epsilon: Positive = setting(1e-8, "The term that Adam adds to the gradient's spread.")
    clip_grad: NonNegative = setting(10.0, "The largest gradient norm; 0 is no limit.")
    clip_error: NonNegative = setting(0.0, "The TD error at which the loss turns linear; 0 is never.")
    double: bool = setting(True, "The network picks the next action, and its target values it.")
    greedy_returns: bool = setting(True, "A return stops before a random action (Watkins 1989).")
    target_update_steps: Count = setting(100, "Steps between copies of the network to its target.")
    update_every: Count = setting(1, "Steps that save up their updates, which then run together.")
    epsilon_decay_steps: Natural = setting(10_000, "Steps over which ε falls, linearly.")
    replay: Literal["uniform", "prioritised", "stratified"] = setting(
        "uniform", "Draw transitions alike, by TD error, or each pair of observation and action alike."
    )

    formerly: ClassVar = {"greedy_returns": False}

    def unused(self) -> dict[str, str]:
        return super().unused() | (
            {} if self.epsilon_decay_steps else {"epsilon_initial": "epsilon_decay_steps is 0"}
        )

    def in_task_units(self) -> bool:
        return not self.scale_observations or super().in_task_units()

    def epsilon(self, steps: int) -> float:
        if steps < self.random_steps:
            return 1.0
        return ramp(self.epsilon_initial, self.epsilon_final, steps, self.epsilon_decay_steps)

    def updates_due(self, steps: int) -> int:
        """Return how many updates follow this step."""
        if steps % self.update_every or steps < self.warm_up:
            return 0
        return updates_between(steps - self.update_every, steps, self.update_ratio)


class DiscreteDQN(DeepAgent):
    saved = ("rng", "replay", "critic")
    policy_saved = ("critic.network",)
    settings: DQNSettings

    def __init__(
        self, problem: Problem, settings: DQNSettings, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        image, as_in_paper = problem.image_shape, settings.convolutions == "mnih"
        if image and not problem.pictures:  # a run from when only DQN read pictures
            problem, as_in_paper = replace(problem, pictures=(Picture.alone(image),)), True
        super().__init__(problem, settings, rng, compiler)
        self._centre, self._radius = tensor(
            centre_and_radius(problem.observation_low, problem.observation_high)
        )
        builder = self.builder(settings.activation, "pytorch")
        if image and as_in_paper and not builder.encoder_class:
            encoder, features = mnih_convolutions(builder, image)
        else:
            encoder, features = builder.encoder()
        sizes = (features, *settings.layers, problem.actions.count)
        require_training_memory(weight_count(sizes), settings.batch_size * sum(sizes))

        self.replay = replay = REPLAYS[settings.replay](problem, settings)
        network = MLP(encoder, builder.layers(sizes))
        self.critic = TrainState.of(
            network, settings.learning_rate, 1, settings.clip_grad, epsilon=settings.adam_epsilon
        )
        self._pairs = list(zip(self.critic.target.parameters(), network.parameters(), strict=True))
        self.gauges = Gauges(("critic_loss", "critic_value", "critic_gradient_norm", "epsilon"))

        observation, values = torch.zeros(1, problem.observation_size), torch.zeros(1, sizes[-1])
        self._observation, self._values, self._action = observation.numpy(), values.numpy(), 0
        self._no_parameters = np.zeros((1, 0), np.float32)
        self._decide = compiler.bind(self._write_values, values, observation, network)
        error_limit = torch.tensor([settings.clip_error or math.inf])
        self._update = self.gauges.bind(
            compiler, self.update, self.critic, replay.sampled, replay.importance, error_limit, replay.errors
        )

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        is_alone = problem.image_shape and not problem.remembered
        return {} if is_alone else {"convolutions": "the observation is not one picture alone"}

    def values(self, network: nn.Module, observation: Tensor) -> Tensor:
        """Return Q(s, ·), [batch, K]."""
        if not self.settings.scale_observations:
            observation = self._centre + self._radius * observation
        return network(observation)

    def target(self, critic: TrainState, batch: Batch, allowed: Tensor | None) -> Tensor:
        """Return Σ γ^i · r_i + γ^n · Q′(s′, a′), with a′ the best allowed by Q′, or by Q if double."""
        next_values = self.values(critic.target, batch.next_observation)
        if not self.settings.double:
            return batch.td_target(best_value(next_values, allowed)[0])
        _, action = best_value(self.values(critic.network, batch.next_observation), allowed)
        return batch.td_target(of_chosen(next_values, one_hot(action, self.problem.actions.count)))

    def update(
        self,
        critic: TrainState,
        sampled: tuple[Tensor, Tensor, Tensor],
        importance: Tensor,
        error_limit: Tensor,
        errors: Tensor,
    ) -> Report:
        """Take a step on the weighted Huber loss. Write the TD errors to `errors`."""
        batch, allowed = self.replay.columns(*sampled)
        target = self.target(critic, batch, allowed)
        chosen = one_hot(batch.action[:, 0], self.problem.actions.count)

        def loss() -> tuple[Tensor, Report]:
            value = of_chosen(self.values(critic.network, batch.observation), chosen)
            error = value - target
            errors.copy_(error.detach())
            slope = error.detach().clamp(-error_limit, error_limit)
            huber = (importance * slope * (error - slope / 2)).mean()
            return huber, {"critic_loss": huber, "critic_value": value.mean()}

        return critic.minimise(loss)

    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        self._observation[:] = observation
        if self.rng.random() < self.settings.epsilon(self.replay.added):
            self.rng.random(dtype=np.float32, out=self._values)
            if self.settings.greedy_returns:
                self.replay.cut_returns()
        else:
            self._decide()
        action = best_allowed(self._values, mask)
        self._action = action.item()
        return action, self._no_parameters

    def learn(self, outcome: Outcome) -> None:
        settings, replay = self.settings, self.replay
        if outcome.ended:
            self.gauges.record("epsilon", settings.epsilon(replay.added))
        replay.add(self._observation, self._action, outcome)
        if replay.added % settings.target_update_steps == 0:
            for target, weight in self._pairs:
                target.copy_(weight)
        for _ in range(settings.updates_due(replay.added)):
            replay.sample(self.rng)
            self._update()
            replay.review()

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        values = self.values(self.critic.network, torch.from_numpy(observation))
        return best_allowed(values.numpy(), mask), np.zeros((len(observation), 0), np.float32)

    def warning(self) -> str | None:
        return None if self.critic.steps else "the network had no update"

    def abandon_episode(self) -> None:
        self.replay.end_episode(bootstraps=True)

    def _write_values(self, values: Tensor, observation: Tensor, network: nn.Module) -> None:
        values.copy_(self.values(network, observation))


class DQN(Discretised):
    learner_class = DiscreteDQN
    settings_class = DQNSettings
