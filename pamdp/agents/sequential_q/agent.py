"""Sequential Q-learning: choose the action, then each of its parameters in turn, from one Q-function.

It has no actor. docs/auto.md describes each part, credits it, and shows what it is worth.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pamdp.agents.base import Decision, of_parameters
from pamdp.agents.deep import DeepAgent
from pamdp.agents.sequential_q.critics import Critic, Sheet
from pamdp.agents.sequential_q.exploration import Exploration, LevelExploration, NoiseSettings
from pamdp.agents.sequential_q.horizon import Horizon
from pamdp.agents.sequential_q.levels import LevelNetwork
from pamdp.agents.sequential_q.losses import error_loss, magnified_error, predicted_log_error, value_loss
from pamdp.agents.sequential_q.network import CurveSettings, QNetwork
from pamdp.agents.sequential_q.penalties import Penalties
from pamdp.agents.sequential_q.replay import USUAL_BATCH, ChainSettings, GreedyChains
from pamdp.compiling.compiler import CompileError, Compiler, notice_eager
from pamdp.compiling.kernels import kernel
from pamdp.compiling.matmul import stored
from pamdp.errors import InputError
from pamdp.parts.gauges import Gauges
from pamdp.parts.networks import tensor
from pamdp.parts.normalising import ObservationScaler
from pamdp.parts.optimiser import Report, TrainState, blend
from pamdp.parts.replay import Batch, updates_between
from pamdp.problem import Mask, Outcome, Problem
from pamdp.settings import Natural, NonNegative, Positive, Rate, Share, setting

RISK_SPEED, RISK_START = 10, 2.0  # its advantages must be steep, and its logit starts at a risk of 2%
BOLDNESS = 0.03  # the weight of risks while training, so that it keeps learning where the edge is
TIMED_TAU = 3  # times tau, where episodes are timed and values must travel their whole length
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
    penalty_ratio: NonNegative = setting(
        100.0, "Penalties this many times beyond the ordinary rewards get a network of their own; 0 is never."
    )

    formerly: ClassVar[Mapping[str, Any]] = {"penalty_ratio": 0}

    def check(self) -> None:
        super().check()
        if 0 < self.replay_memory_size < max(self.batch_size or USUAL_BATCH, self.num_envs):
            raise InputError("replay_memory_size must be at least batch_size and num_envs.")


class Learner(NamedTuple):
    critic: TrainState
    average: nn.Module
    bounds: Tensor  # the lowest and the highest target so far
    options: Tensor  # flat_slope, error_floor, averaging


class Calls(NamedTuple):
    choose: Callable[[], object]
    updates: list[Callable[[], object]]  # one for each learner


class SequentialQ(DeepAgent):
    settings_class = SequentialQSettings
    settings: SequentialQSettings
    reach = None  # it standardises them as it goes
    many_choices = True
    saved: tuple[str, ...] = ("rng", "replay", "scaler", "learner")
    policy_saved: tuple[str, ...] = ("scaler", "learner.average")

    def __init__(
        self, problem: Problem, settings: SequentialQSettings, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        super().__init__(problem, settings, rng, compiler)
        self.num_envs = copies = settings.num_envs
        self._network_class: Any = LevelNetwork if problem.choices else QNetwork
        self.learner = self._new_learner(rng, settings)
        self.replay = GreedyChains(problem, settings, copies)
        self.exploration = (LevelExploration if problem.choices else Exploration)(problem, settings)
        self.scaler = ObservationScaler(problem.observation_size, problem.pictures)
        self.horizon = Horizon(problem, self.replay) if settings.gamma is None else None
        self.saved += ("horizon",) * bool(self.horizon)
        self.penalties = Penalties(self.replay, settings.penalty_ratio)
        if settings.penalty_ratio:
            steep = replace(settings, advantage_scale=RISK_SPEED * settings.advantage_scale)
            self.risk = self._new_learner(rng.spawn(1)[0], steep, RISK_START)
            self.saved += ("penalties", "replay.limit", "other_learners")
            self.policy_saved += ("replay.limit", "other_critics")
        names = ("critic_loss", "critic_value", "critic_gradient_norm", "lowest_target", "highest_target")
        self.gauges = Gauges(names + ("gamma",) * bool(self.horizon))

        self._observation, self._seen = np.zeros((2, copies, problem.observation_size), np.float32)
        self._allowed = np.ones((copies, problem.mask_size * problem.masked), np.bool_)
        self._choices = len(problem.choices.sizes) if problem.choices else 1
        self._choice = np.zeros((copies, self._choices + problem.most_parameters), np.float32)
        self._sheet = Sheet(*map(torch.from_numpy, (self._seen, self._allowed, self._choice)))
        self._ordinary_calls = self._bound(compiler)

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        unused = of_parameters(problem, "cosines", "smoothness", "jitter")
        of_one_choice = ("nudge_chance", "opening_chance") if problem.choices else ()
        return unused | dict.fromkeys(of_one_choice, "the task has several choices at once")

    @property
    def other_learners(self) -> list[Learner]:
        """The learner of penalties, once one has been met."""
        return [self.risk] if self.replay.limit else []

    @property
    def other_critics(self) -> list[Any]:
        """What else the greedy policy then reads."""
        return [(self.learner.bounds, own.average, own.bounds) for own in self.other_learners]

    @staticmethod
    def squash(logit: Tensor) -> Tensor:
        """Map the network's output to [-1, 1], which stands for the range of all targets so far."""
        return torch.tanh(logit)

    def target(self, learners: Sequence[Learner], part: int, batch: Batch, allowed: Tensor | None) -> Tensor:
        """Return y = Σ γ^i · r_i + γ^n · Q′(s′, a′), mapped to [-1, 1] by bounds widened to hold it.

        The rewards and Q′ are those of one learner, and a′ is what all would choose together.
        """
        critics, bounds = [Critic(own.critic.target, own.bounds) for own in learners], learners[part].bounds
        logit = self._network_class.greedy_logits(critics, batch.next_observation, allowed)[part]
        target = batch.td_target(_from_unit(self.squash(logit), bounds))
        low, high = torch.minimum(bounds[0], target.min()), torch.maximum(bounds[1], target.max())
        bounds.copy_(torch.stack([low, high]))
        return (2 * target - low - high) / (high - low).clamp(min=LEAST_RANGE)

    def update(self, learners: Sequence[Learner], rows: Tensor, part: int = 0) -> Report:
        """Take a step on the losses of values and of errors, then move the target network and the average."""
        critic, average, bounds, (flat_slope, error_floor, averaging) = learners[part]
        batch = self.replay.columns(rows)
        taken = self.replay.choice(batch)
        target = self.target(learners, part, batch, taken.next_allowed)

        def loss() -> tuple[Tensor, Report]:
            output = critic.network(batch.observation, taken.allowed)
            terms, logits = output.terms(taken.action, taken.parameters)
            log_error, values = predicted_log_error(output.hidden, critic.network.error), self.squash(logits)
            errors = magnified_error(values, target, flat_slope)
            usual_error = stored(log_error.detach().exp())
            of_values = value_loss(terms, errors, usual_error, error_floor)
            value, error = (part.view(-1, len(target))[0] for part in (values, errors))  # of the whole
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
        replay = self.replay
        self._observation[:] = observation
        if mask is not None:
            self._allowed[:] = mask
        self.scaler.add(observation)
        self.scaler.standardise(observation, self._seen)
        self.exploration.plan(
            self.rng, replay.added, replay.ages, mask, bool(self.horizon and self.horizon.myopic)
        )
        self._calls().choose()
        return self._decision(self._choice)

    def learn(self, outcome: Outcome) -> None:
        replay, settings, before = self.replay, self.settings, self.replay.added
        if self.horizon:
            self._follow(self.horizon, outcome)
        replay.add_step(self._observation, self._allowed, self._choice, self.exploration.explores, outcome)
        if settings.penalty_ratio:
            self._set_penalties_apart(outcome)
        if replay.added >= settings.initial_memory_threshold:
            for _ in range(updates_between(before, replay.added, settings.update_ratio)):
                for part, update in enumerate(self._calls().updates):
                    replay.sample(self.rng, penalties=part > 0)
                    for observations in replay.sampled_observations:
                        self.scaler.standardise(observations, observations)
                    update()

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        seen, rows = np.empty_like(observation), len(observation)
        self.scaler.standardise(observation, seen)
        critics = [Critic(own.average, own.bounds) for own in (self.learner, *self.other_learners)]
        with torch.inference_mode():
            allowed = torch.empty(rows, 0) if mask is None else torch.tensor(mask)
            choice = torch.zeros(rows, self._choice.shape[1])
            sheet = Sheet(torch.from_numpy(seen), allowed, choice)
            self._network_class.chooser(Compiler(), critics, self.exploration.greedy(rows), sheet)()
        return self._decision(choice.numpy())

    def warning(self) -> str | None:
        return None if self.learner.critic.steps else "the network had no update"

    def abandon_episode(self) -> None:
        self.replay.ages[:] = 0

    def _new_learner(
        self, rng: np.random.Generator, settings: SequentialQSettings, start: float = 0
    ) -> Learner:
        rows = max(settings.batch_for(self.problem), settings.num_envs)
        network = self._network_class(replace(self.builder(), rng=rng), settings, rows)
        network.value_bias()[0] = start
        return Learner(
            TrainState.of(network, settings.learning_rate, settings.tau, betas=(0.9, 0.99)),
            deepcopy(network),
            torch.zeros(2),
            tensor([settings.flat_slope, settings.error_floor, settings.averaging]),
        )

    def _follow(self, horizon: Horizon, outcome: Outcome) -> None:
        replay, settings, was_myopic, was_timed = self.replay, self.settings, horizon.myopic, horizon.timed
        horizon.note(self.exploration.random, self._allowed, outcome)
        replay.gamma, replay.n_step = horizon.gamma, settings.n_step if horizon.needs_chains else 1
        self.gauges.record("gamma", replay.gamma)
        if horizon.myopic and not was_myopic:
            self._forget_bounds()
        if horizon.timed != was_timed:
            self._pace_targets()

    def _set_penalties_apart(self, outcome: Outcome) -> None:
        replay, before = self.replay, self.replay.limit
        replay.limit = self.penalties.limit(outcome.reward)
        if replay.limit and not before:
            self._pace_targets()
            if self.learner.bounds[0] < -self.settings.penalty_ratio * replay.limit:
                self._forget_bounds()

    def _pace_targets(self) -> None:
        tau = self.settings.tau * (TIMED_TAU if self.horizon and self.horizon.timed else 1)
        for learner in (self.learner, *self.other_learners):
            learner.critic.rates[1] = min(tau, 1)

    def _forget_bounds(self) -> None:
        """The targets have shrunk, and a range that is far too wide would blur them."""
        for learner in (self.learner, *self.other_learners):
            learner.bounds.zero_()

    def _calls(self) -> Calls:
        return self._calls_with_risk if self.other_learners else self._ordinary_calls

    @cached_property
    def _calls_with_risk(self) -> Calls:
        """Most tasks never need these, so they are compiled only now, perhaps where that cannot be done."""
        try:
            return self._bound(self.compiler)
        except CompileError as error:
            notice_eager(error)
            return self._bound(Compiler())

    def _bound(self, compiler: Compiler) -> Calls:
        learners = [self.learner, *self.other_learners]
        weighted = zip(learners, (1.0, BOLDNESS), strict=False)
        critics = [Critic(own.critic.network, own.bounds, torch.tensor(weight)) for own, weight in weighted]
        choose = self._network_class.chooser(compiler, critics, self.exploration.planned, self._sheet)
        updates = [self.gauges.bind(compiler, self.update, learners, self.replay.sampled)]
        if self.other_learners:
            updates.append(compiler.bind(self._update_risk, learners, self.replay.sampled))
        return Calls(choose, updates)

    def _update_risk(self, learners: Sequence[Learner], rows: Tensor) -> None:
        self.update(learners, rows, 1)

    def _decision(self, choice: np.ndarray) -> Decision:
        if self.problem.choices:
            return choice[:, : self._choices].astype(np.int64), choice[:, self._choices :]
        return _laid_out(choice, self.problem.actions.offsets)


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
