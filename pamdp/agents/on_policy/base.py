"""What the on-policy agents share: sampling actions, collecting a rollout, and learning from it."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor

from pamdp.agents.base import Decision, of_parameters
from pamdp.agents.deep import DeepAgent
from pamdp.agents.on_policy.networks import PolicyNetworks, PolicySettings
from pamdp.agents.on_policy.options import choices_of
from pamdp.agents.on_policy.rollout import Rollout
from pamdp.compiling.compiler import Compiler
from pamdp.errors import InputError
from pamdp.parts.gauges import Gauges
from pamdp.parts.normalising import ObservationScaler, RewardScaler
from pamdp.parts.optimiser import Report, TrainState, gradient
from pamdp.problem import Mask, Outcome, Problem
from pamdp.settings import Count, Natural, NonNegative, Positive, Share, setting

Spread = Annotated[float, Meta(ge=1e-5, le=100, description="a number from 0.00001 to 100")]


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(PolicySettings):
    num_envs: Count = setting(1, "Copies of the environment that step together.")
    gamma: Share = setting(0.99, "The discount factor.")
    learning_rate_actor: NonNegative = setting(3e-4, "Adam's rate for the policy, or for a shared network.")
    learning_rate_critic: NonNegative = setting(3e-4, "Adam's rate for the value.", shared_network=False)
    adam_epsilon: Positive = setting(1e-5, "What Adam adds to the root mean square.")
    clip_grad: NonNegative = setting(0.5, "The largest gradient norm of each network; 0 is no limit.")
    value_weight: NonNegative = setting(0.5, "The weight of the value's error.", shared_network=True)
    entropy_weight: NonNegative = setting(0.0, "The weight of the bonus for the policy's entropy.")
    normalise_observations: bool = setting(False, "Standardise observations by running statistics.")
    normalise_rewards: bool = setting(False, "Divide rewards by the running spread of their discounted sum.")

    # Fixed, unless a subclass makes them settings.
    rollout_steps = 1
    gae_lambda = 0.0
    normalise_advantages = False
    epochs = 1
    extra_critic_epochs = 0
    std_rate_factor = 1.0
    clip_range = 0.0

    @property
    def batch_shape(self) -> tuple[int, int]:
        """Return the steps in an update, and in each of its sequences."""
        return self.rollout_steps * self.num_envs, 1


@dataclass(frozen=True, kw_only=True)
class RolloutSettings(OnPolicySettings):
    """For the agents that look more than a step ahead, and take continuous actions."""

    rollout_steps: Count = setting(2048, "Steps of each environment between rounds of updates.")
    gae_lambda: Share = setting(0.95, "GAE's λ: 0 trusts the critic after a step, and 1 never.")
    normalise_advantages: bool = setting(True, "Standardise each rollout's advantages.")
    extra_critic_epochs: Natural = setting(
        0, "Further passes over a rollout that train only the critic.", shared_network=False
    )
    initial_std: Spread = setting(1.0, "The first spread of each parameter, in half-ranges.")
    std_rate_factor: NonNegative = setting(1.0, "Multiplies the actor's rate for log σ; 0 keeps σ fixed.")
    squash_mean: bool = setting(False, "Keep the parameters' means in range with tanh.")

    def check(self) -> None:
        if self.normalise_advantages and self.rollout_steps * self.num_envs == 1:
            raise InputError("normalise_advantages needs a rollout of more than one step.")


class Coefficients(NamedTuple):
    """Data, not constants in the compiled code, so changing one needs no new compilation."""

    value_weight: Tensor
    entropy_weight: Tensor
    clip_range: Tensor


class OnPolicyAgent(DeepAgent):
    """Samples from a `Hybrid` policy, and fits a critic to GAE's returns. A subclass gives `actor_loss`."""

    saved = ("rng", "train_states", "rollout", "shown", "observation_scaler", "reward_scaler")
    policy_saved = ("networks.parts", "observation_scaler", "reward_scaler.moments")
    reported: tuple[str, ...] = (
        "actor_loss",
        "entropy",
        "critic_loss",
        "critic_value",
        "actor_gradient_norm",
        "critic_gradient_norm",
    )
    settings: OnPolicySettings

    def __init__(
        self, problem: Problem, settings: OnPolicySettings, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        super().__init__(problem, settings, rng, compiler)
        self.num_envs = copies = settings.num_envs
        self.gauges = Gauges(self.reported)
        self.observation_scaler = ObservationScaler(problem.observation_size, problem.pictures)
        self.reward_scaler = RewardScaler(copies, settings.gamma)
        builder = self.builder(settings.activation, settings.initialisation)
        self.networks = PolicyNetworks(builder, settings, max(settings.batch_shape[0], copies))
        self.train_states = self._train_states()

        # What the policy is shown and what it chooses: tensors for the networks, and arrays that alias them.
        choices = len(choices_of(problem).sizes)
        self.shown, chosen = self._blank(copies), torch.zeros(copies, choices + problem.parameter_size + 3)
        self._observation, self._mask, self._starts, self._lstm_state = self._parts(self.shown)
        action = torch.zeros(copies, choices, dtype=torch.int64)
        parameters, next_state = (
            torch.zeros(copies, problem.parameter_size),
            torch.zeros(self._lstm_state.shape),
        )
        self._decision, self._next_state = self._as_arrays(action, parameters), next_state.numpy()
        draws = torch.ones(copies, problem.mask_size), torch.zeros_like(parameters)
        self._exponential, self._normal = (values.numpy() for values in draws)
        self._greedy_shown = self._blank(0)

        results = (chosen, action, parameters, next_state)
        self._decide = compiler.bind(self._write_decision, results, self.shown, draws, self.networks)
        self.rollout = Rollout(
            settings.rollout_steps,
            self.shown.numpy(),
            chosen.numpy(),
            *settings.batch_shape,
            choices,
            problem.pictures,
        )
        self._bind_updates()

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        return of_parameters(problem, "initial_std", "std_rate_factor", "squash_mean")

    @abstractmethod
    def actor_loss(self, new: Tensor, old: Tensor, advantage: Tensor, coefficients: Coefficients) -> Report:
        """Report `actor_loss` and any more, given `Hybrid.log_probabilities` now and when it acted."""

    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        if self.settings.normalise_observations:
            self.observation_scaler.add(observation)
        self._show(observation, self._observation)
        if mask is not None:
            self._mask[:] = mask
        if self.problem.mask_size > 1:
            self.rng.standard_exponential(dtype=np.float32, out=self._exponential)
        if self._normal.size:
            self.rng.standard_normal(dtype=np.float32, out=self._normal)
        self._decide()
        return self._decision

    def learn(self, outcome: Outcome) -> None:
        settings, rollout = self.settings, self.rollout
        needs_bootstrap = rollout.add(outcome)
        if settings.lstm_size:
            self._lstm_state[:], self._starts[:] = self._next_state, 0
        if needs_bootstrap:
            self._show(outcome.next_observation, self._observation)
            self._decide()
            rollout.bootstrap()
        if settings.lstm_size:
            self._starts[:, 0] = outcome.terminated | outcome.truncated
        if rollout.added == settings.rollout_steps:
            self.learn_from_rollout()

    def learn_from_rollout(self) -> None:
        """Estimate advantages, then update on batches for some epochs: PPO's algorithm 1."""
        settings, rollout = self.settings, self.rollout
        if settings.normalise_rewards:
            self.reward_scaler.scale(rollout.rewards, rollout.ended)
        rollout.estimate(settings.gamma, settings.gae_lambda, settings.normalise_advantages)
        for epochs, update in self._updates:
            for _ in rollout.batches(self.rng, epochs):
                update()
        rollout.added = 0

    def update(self, rows: Tensor, train_states: list[TrainState], coefficients: Coefficients) -> Report:
        """Take a step on L_actor + c₁·(V − target)² − c₂·entropy, PPO's equation 9 with its sign turned."""
        steps, (value_weight, entropy_weight, _) = self.rollout.columns(rows), coefficients

        def loss() -> tuple[Tensor, Report]:
            policy, value, _ = self.networks(steps.shown, self.settings.batch_shape[1])
            new = policy.log_probabilities(steps.action, steps.parameters)
            report = self.actor_loss(new, steps.log_probabilities, steps.advantage, coefficients)
            entropy, error = policy.entropy(steps.action).mean(), (value - steps.target).square().mean()
            total = report["actor_loss"] - entropy_weight * entropy + value_weight * error
            return total, report | {"entropy": entropy, "critic_loss": error, "critic_value": value.mean()}

        gradients, report = gradient(loss, [weight for state in train_states for weight in state.weights])
        remaining = iter(gradients)
        norms = [state.apply_gradients([next(remaining) for _ in state.weights]) for state in train_states]
        if not self.settings.shared_network:
            report["critic_gradient_norm"] = norms.pop()
        return report | {"actor_gradient_norm": torch.stack(norms).norm()}

    def update_critic(self, rows: Tensor, critic: TrainState) -> Report:
        steps, length = self.rollout.columns(rows), self.settings.batch_shape[1]
        return critic.regress(lambda: self.networks.value(steps.shown, length), steps.target)

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        if len(observation) != len(self._greedy_shown):
            self._greedy_shown = self._blank(len(observation))
        seen, allowed, starting, lstm_state = self._parts(self._greedy_shown)
        self._show(observation, seen)
        allowed[:], starting[:, 0] = True if mask is None else mask, starts
        policy, _, following = self.networks(self._greedy_shown)
        lstm_state[:] = following.numpy()
        return self._as_arrays(*policy.likeliest())

    def warning(self) -> str | None:
        return None if self.train_states[0].steps else "its first rollout was not complete"

    def abandon_episode(self) -> None:
        """Drop the rollout so far, since the value of what its last step led to is lost."""
        self.rollout.added = 0
        self._starts[:], self.reward_scaler.sums[:] = 1, 0

    def _train_states(self) -> list[TrainState]:
        settings, parts = self.settings, self.networks.parts
        rates = [settings.learning_rate_actor] * len(parts)
        rates[0] *= settings.std_rate_factor
        if not settings.shared_network:
            rates[-1] = settings.learning_rate_critic
        return [
            TrainState.of(part, rate, clip=settings.clip_grad, epsilon=settings.adam_epsilon)
            for part, rate in zip(parts, rates, strict=True)
        ]

    def _bind_updates(self) -> None:
        settings = self.settings
        compiler = self.compiler.without_native_code() if settings.lstm_size else self.compiler
        bind, rows = partial(self.gauges.bind, compiler), self.rollout.sampled
        value_weight = settings.value_weight if settings.shared_network else 1.0
        coefficients = Coefficients(
            *map(torch.tensor, (value_weight, settings.entropy_weight, settings.clip_range))
        )
        self._updates = [(settings.epochs, bind(self.update, rows, self.train_states, coefficients))]
        if settings.extra_critic_epochs and not settings.shared_network:
            update_critic = bind(self.update_critic, rows, self.train_states[-1])
            self._updates.append((settings.extra_critic_epochs, update_critic))

    def _as_arrays(self, action: Tensor, parameters: Tensor) -> Decision:
        return (action if self.problem.choices else action[:, 0]).numpy(), parameters.numpy()

    def _blank(self, copies: int) -> Tensor:
        return torch.zeros(copies, sum(self.networks.shown_widths))

    def _parts(self, shown: Tensor) -> list[np.ndarray]:
        return [part.numpy() for part in shown.split(self.networks.shown_widths, 1)]

    def _show(self, observation: np.ndarray, out: np.ndarray) -> None:
        if self.settings.normalise_observations:
            self.observation_scaler.standardise(observation, out)
        else:
            out[:] = observation

    def _write_decision(
        self,
        results: tuple[Tensor, ...],
        shown: Tensor,
        draws: tuple[Tensor, Tensor],
        networks: PolicyNetworks,
    ) -> None:
        policy, value, lstm_state = networks(shown)
        action, parameters = policy.sample(*draws)
        log_probabilities = policy.log_probabilities(action, parameters)
        chosen = torch.cat([action.float(), parameters, log_probabilities, value[:, None]], 1)
        for result, values in zip(results, (chosen, action, parameters, lstm_state), strict=True):
            result.copy_(values)
