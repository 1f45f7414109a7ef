"""What the deep off-policy agents share: exploring, filling the replay memory, and when to update."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.base import Decision, best_allowed
from pamdp.agents.deep import DeepAgent
from pamdp.agents.off_policy.actor import Bounding
from pamdp.compiling.compiler import Compiler
from pamdp.errors import InputError
from pamdp.limits import require_training_memory, weight_count
from pamdp.parts.exploration import ExplorationSettings, OrnsteinUhlenbeck
from pamdp.parts.gauges import Gauges
from pamdp.parts.hand_set import HandSetSettings
from pamdp.parts.networks import Activation, Builder, Initialisation, one_hot
from pamdp.parts.optimiser import Report, TrainState
from pamdp.parts.replay import Batch, Replay, ReplaySettings, updates_between
from pamdp.problem import Mask, Outcome, Problem
from pamdp.settings import Decay, NonNegative, NonNegativeOrNone, Positive, Rate, Share, Sizes, setting


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(ReplaySettings, ExplorationSettings):
    layers: Sizes = setting((128, 64), "The hidden layers of each network.")
    activation: Activation = setting("relu", "The hidden layers' activation.")
    initialisation: Initialisation = setting("kaiming", "How hidden weights are drawn.")
    hidden_std: Positive = setting(0.01, "The spread of hidden weights.", initialisation="normal")
    critic_output_std: NonNegativeOrNone = setting(0.01, "The spread of output weights; none is PyTorch's.")
    actor_output_std: NonNegativeOrNone = setting(0.01, "The same for the actor.")
    learning_rate_critic: NonNegative = setting(1e-3, "Adam's rate for the Q-network.")
    adam_beta1: Decay = setting(0.9, "Adam's decay of the mean gradient.")
    adam_beta2: Decay = setting(0.999, "Adam's decay of the mean square.")
    tau_critic: Rate = setting(0.01, "How far the critic's target follows it each update.")
    clip_grad: NonNegative = setting(10.0, "The largest gradient norm of each network; 0 is no limit.")
    bounding: Bounding = setting(
        "invert",
        "Keep outputs in range: invert gradients, squash with tanh, zero gradients, or the first two.",
    )
    monte_carlo_weight: Share = setting(0.0, "The share β of the episode's real return in each target.")
    update_after: Literal["step", "episode"] = setting(
        "step", "When to update. An episode of T steps earns ⌊ratio · (T − 1)⌋ updates."
    )
    scale_actions = True  # a setting only in `ParameterSettings`
    epsilon_decay_steps = 0  # and this only in `PDQNSettings`

    def train_state(self, network: nn.Module, learning_rate: float, tau: float) -> TrainState:
        return TrainState.of(network, learning_rate, tau, self.clip_grad, (self.adam_beta1, self.adam_beta2))

    def critic_state(self, network: nn.Module) -> TrainState:
        return self.train_state(network, self.learning_rate_critic, self.tau_critic)


@dataclass(frozen=True, kw_only=True)
class ParameterSettings(OffPolicySettings, HandSetSettings):
    scale_actions: bool = setting(True, "Networks see parameters in [-1, 1], not in the task's units.")


class StoredAction(NamedTuple):
    """The columns that the replay memory keeps of a batch of actions."""

    choice: Tensor  # [batch, 1]
    scores: Tensor  # [batch, K]
    parameters: Tensor  # [batch, P], unchosen ones too, with noise and unclipped
    mask: Tensor  # [batch, K], or [batch, 0] if the problem has no masks
    next_mask: Tensor

    def one_hot(self) -> Tensor:
        return one_hot(self.choice[:, 0], self.scores.shape[1])


class Networks(NamedTuple):
    """All that an update changes, and the random numbers drawn for it."""

    critics: Sequence[TrainState]  # the first guides the actor
    actor: TrainState
    draws: Tensor
    high_levels: Sequence[TrainState] = ()  # in a hierarchy, these pick the action


class OffPolicyAgent(DeepAgent):
    """Takes the action with the highest score. A subclass says what scores are and how they are learnt."""

    saved: tuple[str, ...] = ("rng", "replay", "noise", "episodes", "episode_length")
    reported: tuple[str, ...] = ("critic_loss", "critic_value", "critic_gradient_norm", "actor_gradient_norm")
    settings: OffPolicySettings

    def __init__(
        self, problem: Problem, settings: OffPolicySettings, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        super().__init__(problem, settings, rng, compiler)
        actions, size = problem.actions, problem.parameter_size
        require_parameters(problem)
        _require_network_memory(problem, settings)
        self.low, self.high = (
            (-np.ones(size), np.ones(size)) if settings.scale_actions else (actions.low, actions.high)
        )
        self.episodes, self.episode_length = 0, 0
        self.gauges = Gauges((*self.reported, "epsilon"))
        self.noise = OrnsteinUhlenbeck(actions.count + size, settings.noise_theta)
        owned = actions.owner == np.arange(actions.count)[:, None]
        self._owned = list(np.pad(owned, [(0, 0), (actions.count, 0)]))

        self._widths = [1, actions.count, size, *[actions.count * problem.masked] * 2]
        self._warm_up, width = settings.warm_up, sum(self._widths)
        self.replay = Replay(
            settings.replay_memory_size,
            problem.observation_size,
            width,
            settings.batch_size,
            problem.pictures,
        )

        # The last observation and action, as tensors for the networks and as arrays of the same memory.
        observation, taken = torch.zeros(1, problem.observation_size), torch.zeros(1, width)
        self._observation, self._taken = observation.numpy(), taken.numpy()
        self._choice, self._scores, self._parameters, self._mask, self._next_mask = (
            part.numpy() for part in self.unpack(taken)
        )
        self._action, self.output_row = np.zeros(1, np.int64), self._taken[0, 1 : 1 + actions.count + size]

        self.networks = self.build(
            self.builder(settings.activation, settings.initialisation, settings.hidden_std)
        )
        self.policy = [attrgetter(name)(self) for name in self.policy_saved]
        self._decide = compiler.bind(self._write_decision, taken, observation, *self.policy)
        self._update = self.bind_update(self.update)

    @abstractmethod
    def build(self, builder: Builder) -> Networks:
        """Make the networks, and keep them under the names in `saved`."""

    @abstractmethod
    def decide(self, observation: Tensor, *policy: nn.Module) -> tuple[Tensor, Tensor]:
        """Return scores [batch, K] and all parameters [batch, P], given the modules in `policy_saved`."""

    @abstractmethod
    def update(self, batch: Batch, taken: StoredAction, networks: Networks) -> Report:
        """Train every network once on a batch, and report the values named in `reported`."""

    def unpack(self, actions: Tensor) -> StoredAction:
        return StoredAction(*actions.split(self._widths, 1))

    def bind_update(self, update: Callable[[Batch, StoredAction, Networks], Report]) -> Callable[[], object]:
        """Return a call of `update` on the last batch drawn."""

        @wraps(update)
        def on_rows(rows: Tensor, networks: Networks) -> Report:
            batch = self.replay.columns(rows)
            return update(batch, self.unpack(batch.action), networks)

        return self.gauges.bind(self.compiler, on_rows, self.replay.sampled, self.networks)

    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        settings, rng = self.settings, self.rng
        self._observation[:] = observation
        warming_up = self.is_warming_up()
        exploring = warming_up or rng.random() < settings.epsilon(self.decayed_episodes())
        noisy = settings.use_ornstein_noise and not warming_up
        if exploring and not noisy:
            self._parameters[:] = self.low + (self.high - self.low) * rng.random(len(self.low))
        else:
            self._decide()
        if exploring:
            rng.random(dtype=np.float32, out=self._scores)
        if noisy:
            self.add_noise(settings.sigma(self.decayed_episodes()), mask)
        if mask is not None:
            self._mask[:] = mask
        self._action[0] = self._choice[0, 0] = best_allowed(self._scores, mask)[0]
        return self._action, self._scaled(self._parameters)

    def decayed_episodes(self) -> int:
        """Return how far exploration has fallen, in episodes. A long one may count as several."""
        episodes, steps = self.settings.epsilon_decay_episodes, self.settings.epsilon_decay_steps
        return max(self.episodes, self.replay.added * episodes // steps) if steps else self.episodes

    def is_warming_up(self) -> bool:
        return self.replay.added < self.settings.random_steps

    def add_noise(self, sigma: float, mask: Mask) -> None:
        """Perturb the parameters of the action that is about to be taken."""
        self.noise.perturb(self.output_row, self._owned[best_allowed(self._scores, mask)[0]], sigma, self.rng)

    def learn(self, outcome: Outcome) -> None:
        settings = self.settings
        if self.problem.masked:
            self._next_mask[:] = outcome.next_mask
        self.replay.add(self._observation, self._taken, outcome, settings.reward_scale, settings.gamma)
        self.episode_length += 1
        updates = self.earned_updates(outcome) if self.replay.added >= self._warm_up else 0
        if outcome.ended:
            if settings.monte_carlo_weight:
                self.replay.mix_returns(self.episode_length, settings.gamma, settings.monte_carlo_weight)
            self.gauges.record("epsilon", settings.epsilon(self.decayed_episodes()))
            self.episodes, self.episode_length = self.episodes + 1, 0
        for _ in range(updates):
            self.draw_batch()
            self.update_once()

    def update_once(self) -> None:
        self._update()

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        scores, parameters = self.decide(torch.from_numpy(observation), *self.policy)
        return best_allowed(scores.numpy(), mask), self._scaled(parameters.numpy())

    def warning(self) -> str | None:
        return "the replay memory never reached its threshold" if self.replay.added < self._warm_up else None

    def abandon_episode(self) -> None:
        self.episode_length = 0

    def draw_batch(self) -> None:
        """Draw all that is random in the next update."""
        self.replay.sample(self.rng)

    def earned_updates(self, outcome: Outcome) -> int:
        ratio = self.settings.update_ratio
        if self.settings.update_after == "episode":
            return int(ratio * (self.episode_length - 1)) if outcome.ended else 0
        before = self.replay.added - self._warm_up
        return updates_between(before, before + 1, ratio)

    def _scaled(self, parameters: np.ndarray) -> np.ndarray:
        if self.settings.scale_actions:
            return parameters
        return self.problem.actions.scale(parameters).astype(np.float32)

    def _write_decision(self, taken: Tensor, observation: Tensor, *policy: nn.Module) -> None:
        masks = torch.zeros(1, sum(self._widths[-2:]))
        taken.copy_(torch.cat([torch.zeros(1, 1), *self.decide(observation, *policy), masks], 1))


def require_parameters(problem: Problem) -> None:
    if problem.parameter_size == 0:
        raise InputError("This agent needs an action with parameters, and the task has none.")


def _require_network_memory(problem: Problem, settings: OffPolicySettings) -> None:
    """Allow for an actor and a critic, and for a pass for each action."""
    count, size = problem.actions.count, problem.parameter_size
    weights = weight_count((problem.observation_size + size, *settings.layers, count + size))
    require_training_memory(2 * weights, settings.batch_size * count * sum(settings.layers))
