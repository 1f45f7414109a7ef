"""Sequential Q-learning: choose the action, then each of its parameters in turn, from one Q-function.

It has no actor. docs/auto.md describes each part, credits it, and shows what it is worth.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.base import Decision, of_parameters
from pamdp.agents.deep import DeepAgent
from pamdp.agents.sequential_q.exploration import GREEDY, Exploration, NoiseSettings
from pamdp.agents.sequential_q.losses import error_loss, magnified_error, value_loss
from pamdp.agents.sequential_q.network import CurveSettings, QNetwork
from pamdp.agents.sequential_q.replay import ChainSettings, GreedyChains
from pamdp.compiling.compiler import Compiler
from pamdp.compiling.kernels import kernel
from pamdp.compiling.matmul import stored
from pamdp.errors import InputError
from pamdp.parts.gauges import Gauges
from pamdp.parts.networks import among, tensor
from pamdp.parts.normalising import ObservationScaler
from pamdp.parts.optimiser import Report, TrainState, blend
from pamdp.parts.replay import Batch, updates_between
from pamdp.problem import Mask, Outcome, Problem
from pamdp.settings import Natural, NonNegative, Positive, Rate, Share, setting

LEAST_RANGE = 1e-30  # of the targets, which may all be equal


@dataclass(frozen=True, kw_only=True)
class SequentialQSettings(CurveSettings, ChainSettings, NoiseSettings):
    learning_rate: NonNegative = setting(1e-3, "Adam's rate.")
    update_ratio: Positive = setting(0.0625, "Updates for each step. Raise it where steps are costly.")
    initial_memory_threshold: Natural = setting(1000, "Transitions collected before the first update.")
    tau: Rate = setting(0.02, "The share of the way that the target network moves after an update.")
    flat_slope: Share = setting(0.02, "Errors are magnified where the output's tanh is flatter than this.")
    error_floor: Positive = setting(
        0.3, "A state's loss is divided by this plus its usual error, where the batch's mean error is 1."
    )
    averaging: Share = setting(
        0.1, "The greedy policy averages the weights over about this share of the run."
    )

    def check(self) -> None:
        super().check()
        if 0 < self.replay_memory_size < max(self.batch_size, self.num_envs):
            raise InputError("replay_memory_size must be at least batch_size and num_envs.")


class Learner(NamedTuple):
    critic: TrainState
    average: nn.Module
    bounds: Tensor  # the lowest and the highest target so far
    options: Tensor  # flat_slope, error_floor, averaging


class SequentialQ(DeepAgent):
    settings_class = SequentialQSettings
    settings: SequentialQSettings
    reach = None  # it standardises them as it goes
    saved = ("rng", "replay", "scaler", "learner")
    policy_saved = ("scaler", "learner.average")

    def __init__(
        self, problem: Problem, settings: SequentialQSettings, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        super().__init__(problem, settings, rng, compiler)
        self.num_envs = copies = settings.num_envs
        builder = self.builder()
        network = QNetwork(builder, settings, max(settings.batch_size, copies))
        self.replay = GreedyChains(problem, settings, copies)
        self.exploration = exploration = Exploration(problem, settings)
        self.scaler = ObservationScaler(problem.observation_size, problem.pictures)
        self.gauges = Gauges(
            ("critic_loss", "critic_value", "critic_gradient_norm", "lowest_target", "highest_target")
        )
        self.learner = Learner(
            TrainState.of(network, settings.learning_rate, settings.tau, betas=(0.9, 0.99)),
            deepcopy(network),
            torch.zeros(2),
            tensor([settings.flat_slope, settings.error_floor, settings.averaging]),
        )

        self._observation, self._seen = np.zeros((2, copies, problem.observation_size), np.float32)
        self._allowed = np.ones((copies, problem.actions.count * problem.masked), np.bool_)
        self._choice = np.zeros((copies, 1 + problem.most_parameters), np.float32)
        plan = exploration.action, exploration.keep, exploration.add
        shared = map(torch.from_numpy, (self._choice, self._seen, self._allowed, *plan))
        self._choose = compiler.bind(self._write_choice, network, *shared)
        self._update = self.gauges.bind(compiler, self.update, self.learner, self.replay.sampled)

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        return of_parameters(problem, "cosines", "smoothness", "jitter")

    @staticmethod
    def squash(logit: Tensor) -> Tensor:
        """Map the network's output to [-1, 1], which stands for the range of all targets so far."""
        return torch.tanh(logit)

    def target(self, learner: Learner, batch: Batch, allowed: Tensor | None) -> Tensor:
        """Return y = Σ γ^i · r_i + γ^n · max_k Q′(s′, k), mapped to [-1, 1] by bounds widened to hold it."""
        best = among(learner.critic.target(batch.next_observation).action_values(), allowed).amax(1)
        bounds = learner.bounds
        target = batch.td_target(_from_unit(self.squash(best), bounds))
        low, high = torch.minimum(bounds[0], target.min()), torch.maximum(bounds[1], target.max())
        bounds.copy_(torch.stack([low, high]))
        return (2 * target - low - high) / (high - low).clamp(min=LEAST_RANGE)

    def update(self, learner: Learner, rows: Tensor) -> Report:
        """Take a step on the losses of values and of errors, then move the target network and the average."""
        critic, average, bounds, (flat_slope, error_floor, averaging) = learner
        batch = self.replay.columns(rows)
        action, parameters, next_allowed = self.replay.choice(batch)
        target = self.target(learner, batch, next_allowed)

        def loss() -> tuple[Tensor, Report]:
            output = critic.network(batch.observation)
            logit, log_error = output.value(action, parameters), output.log_error()
            value = self.squash(logit.detach())
            error, usual_error = magnified_error(value, target, flat_slope), stored(log_error.detach().exp())
            of_values = value_loss(logit, error, usual_error, error_floor)
            return of_values + error_loss(log_error, error, usual_error), {
                "critic_loss": (value - target).square().mean(),
                "critic_value": _from_unit(value.mean(), bounds),
            }

        share = 1 / (1 + averaging * (critic.clock[0] - 1).float())
        report = critic.minimise(loss)
        critic.update_target()
        blend(average, critic.network, share)
        return report | {"lowest_target": bounds[0], "highest_target": bounds[1]}

    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        self._observation[:] = observation
        if mask is not None:
            self._allowed[:] = mask
        self.scaler.add(observation)
        self.scaler.standardise(observation, self._seen)
        self.exploration.plan(self.rng, self.replay.added, self.replay.ages, mask)
        self._choose()
        return _laid_out(self._choice, self.problem.actions.offsets)

    def learn(self, outcome: Outcome) -> None:
        replay, ratio, before = self.replay, self.settings.update_ratio, self.replay.added
        replay.add_step(self._observation, self._choice, self.exploration.explores, outcome)
        if replay.added >= self.settings.initial_memory_threshold:
            for _ in range(updates_between(before, replay.added, ratio)):
                replay.sample(self.rng)
                for observations in replay.sampled_observations:
                    self.scaler.standardise(observations, observations)
                self._update()

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        seen = np.empty_like(observation)
        self.scaler.standardise(observation, seen)
        count, depth = len(observation), self.problem.most_parameters
        with torch.inference_mode():
            choice, allowed = torch.empty(count, 1 + depth), None if mask is None else torch.tensor(mask)
            no_nudges = torch.full((count,), GREEDY), torch.ones(count, depth), torch.zeros(count, depth)
            self._write_choice(self.learner.average, choice, torch.from_numpy(seen), allowed, *no_nudges)
        return _laid_out(choice.numpy(), self.problem.actions.offsets)

    def warning(self) -> str | None:
        return None if self.learner.critic.steps else "the network had no update"

    def abandon_episode(self) -> None:
        self.replay.ages[:] = 0

    def _write_choice(
        self,
        network: nn.Module,
        choice: Tensor,
        observation: Tensor,
        allowed: Tensor | None,
        planned: Tensor,
        keep: Tensor,
        add: Tensor,
    ) -> None:
        output = network(observation)
        best = among(output.action_values(), allowed if self.problem.masked else None).argmax(1)
        action = torch.where(planned == GREEDY, best, planned)
        choice.copy_(torch.cat([action[:, None], output.parameters(action, keep, add)], 1))


def _from_unit(value: Tensor, bounds: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * (value + 1) / 2


@kernel
def _laid_out(choice: np.ndarray, offsets: np.ndarray) -> Decision:
    """Put each row's own parameters in their place among those of all actions."""
    actions, parameters = np.empty(len(choice), np.int64), np.zeros((len(choice), offsets[-1]), np.float32)
    for row in range(len(choice)):
        action = actions[row] = int(choice[row, 0])
        for level in range(offsets[action + 1] - offsets[action]):
            parameters[row, offsets[action] + level] = choice[row, 1 + level]
    return actions, parameters
