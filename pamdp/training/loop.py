"""The training loop: one seed of any agent, from its checkpoint to the end of its budget."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter, process_time
from typing import NamedTuple

from pamdp.agents.base import Agent
from pamdp.environments.batch import EnvBatch
from pamdp.errors import EnvError, InputError, TrainingError, notice
from pamdp.policies.evaluation import evaluation_copies, score
from pamdp.policies.setup import Setup
from pamdp.problem import USUAL_GAMMA
from pamdp.seeding import Stream
from pamdp.storage import checkpoints
from pamdp.storage.csv_log import CsvLog
from pamdp.storage.manifest import (
    CLOCK_COLUMNS,
    DIAGNOSTIC_COLUMNS,
    EPISODE_COLUMNS,
    EVALUATION_COLUMNS,
    SCORES,
    Manifest,
    SeedFiles,
)
from pamdp.training.allowance import Allowance
from pamdp.training.loggers import Log, logging_to
from pamdp.video.recorder import Recorder

SLICE_SECONDS = 0.25  # of a seed's own time, between looks at anything but learning
LONGEST_SLICE_SECONDS = 2  # in a batch, so that Ctrl-C is still answered soon
CHECKPOINT_SECONDS = 10
CHECKPOINT_SHARE = 0.02  # of the time, at most: a large replay memory is saved less often
RECENT_EPISODES = 500


class Progress(NamedTuple):
    spent: float
    recent_return: float
    recent_success: float


def train_seed(
    run: Path,
    manifest: Manifest,
    setup: Setup,
    seed: int,
    carry_on: Callable[[Progress], bool],
    sharers: int = 1,
) -> None:
    """Train until the budget is spent or `carry_on` says no. A failure keeps the last checkpoint."""
    with setup.agent_class.numerics():
        agent = setup.agent(seed)
        with EnvBatch(setup.task, setup.scaling, agent.num_envs, seed) as envs:
            gamma = getattr(setup.settings, "gamma", 1.0)
            envs.scale_rewards(USUAL_GAMMA if gamma is None else gamma)
            trainer = Trainer(SeedFiles(run, seed), manifest, setup, seed, agent, envs, sharers)
            trainer.open()
            try:
                with logging_to(trainer.files.folder, manifest, seed, trainer.steps) as trainer.announce:
                    trainer.train(carry_on)
            except Exception as error:
                told = isinstance(error, EnvError | InputError)
                said = str(error)[0].lower() + str(error)[1:] if told else f"{type(error).__name__}: {error}"
                cause = trainer.divergence() or said
                raise TrainingError(f"at step {trainer.steps:,}, {cause}") from error


def recover(files: SeedFiles) -> tuple[int, int]:
    """Return the steps and episodes from which a seed will go on, falling back a checkpoint if it must."""
    if not any(path.exists() for path in (files.checkpoint, files.earlier_checkpoint, files.episodes)):
        return 0, 0
    try:
        numbers = checkpoints.read_numbers(files.checkpoint)
    except InputError as error:
        fault = str(error).rstrip(".")
        try:
            numbers = checkpoints.read_numbers(files.earlier_checkpoint)
        except InputError:
            raise InputError(
                f"{fault}, and there is no sound checkpoint before it. To start that seed again, move "
                f"{files.folder} away."
            ) from None
        notice(f"{fault}. Falling back to the checkpoint before it, at step {numbers['steps']:,}.")
        files.earlier_checkpoint.replace(files.checkpoint)
    return numbers["steps"], numbers["episodes"]


class Trainer:
    saved = ("steps", "episodes", "seconds", "cpu_seconds", "agent", "agent.gauges", "envs", "tables")
    announce: Log

    def __init__(
        self,
        files: SeedFiles,
        manifest: Manifest,
        setup: Setup,
        seed: int,
        agent: Agent,
        envs: EnvBatch,
        sharers: int = 1,
    ) -> None:
        self.files, self.setup, self.seed, self.agent, self.envs = files, setup, seed, agent, envs
        self.budget, self.schedule = manifest.budget, manifest.schedule
        self._sharers = sharers  # the seeds that share this process's time
        self.steps, self.episodes, self.seconds, self.cpu_seconds = 0, 0, 0.0, 0.0
        self.log = CsvLog(files.episodes, EPISODE_COLUMNS)
        self.evaluations = CsvLog(files.evaluations, EVALUATION_COLUMNS)
        self.clock = CsvLog(files.clock, CLOCK_COLUMNS)
        self.diagnostics = CsvLog(files.diagnostics, DIAGNOSTIC_COLUMNS + agent.gauges.headings)
        self.tables = {name: getattr(self, name) for name in ("log", "evaluations", "diagnostics", "clock")}
        episode_steps = setup.scaling.interface.episode_steps
        # A lone copy also plays the evaluations, between its episodes.
        self._lends = not setup.task.is_simulator and agent.num_envs == evaluation_copies(setup.task) == 1
        interim = bool(self.schedule.evaluations) and (self._lends or not setup.task.exclusive)
        self.allowance = Allowance(
            self.budget, self.schedule, interim, episode_steps, self.log, self.evaluations
        )
        self._checkpoint_due = perf_counter() + CHECKPOINT_SECONDS
        self._films: Recorder | None = None
        self._last_sound_step = 0

    @property
    def spent(self) -> int:
        return self.budget.spent(self.steps, self.episodes)

    def open(self) -> None:
        """Start the seed, or go back to its checkpoint."""
        self.envs.reset(Stream.TRAINING.seed(self.seed))
        for leftover in self.files.folder.glob(".tmp??????"):  # from a kill while safetensors wrote
            leftover.unlink()
        if self.files.checkpoint.exists():
            checkpoints.restore(self.files.checkpoint, self, self.saved)
            if not self.envs.catch_up():
                self.agent.abandon_episode()
                notice(f"Seed {self.seed} starts a new episode: its environment does not repeat from a seed.")
        else:
            self.files.folder.mkdir(exist_ok=True)
            self.clock.add((0, 0, 0))
            self._checkpoint()
        self._last_sound_step = self.steps
        if not self.steps or self.steps in self.evaluations.recent("step", 1):  # it may be damaged, or later
            self._save_policy(self.files.weights)
        for table in self.tables.values():
            table.rewrite()
        if self.schedule.render_freq:
            self._films = Recorder(
                self.setup.task, self.envs, self.schedule, self.files.films, self.seed, self.episodes
            )

    def train(self, carry_on: Callable[[Progress], bool]) -> None:
        start = (self.steps, len(self.evaluations))
        if not (self.steps or self.evaluations):
            self._keep_policy()
            if self.allowance.affords_a_start():
                self._evaluate_meanwhile()
        while carry_on(self._progress()) and self.spent < self.budget.count:
            self._train_slice()
        if self.spent >= self.budget.count and not self._has_final_evaluation():
            self._finish()
        if (self.steps, len(self.evaluations)) != start:
            self._checkpoint()

    def divergence(self) -> str | None:
        """Say what is no longer finite, if anything. An infinite loss can leave finite weights, stuck."""
        names = self.agent.gauges.not_finite()
        names += ["weights"] * (not checkpoints.all_finite(self.agent, self.agent.policy_saved))
        if not names:
            return None
        since = f"since step {self._last_sound_step:,}"
        return f"learning had diverged {since}: NaN or infinity in {', '.join(names)}"

    def _require_sound(self) -> None:
        if cause := self.divergence():
            raise FloatingPointError(cause)
        self._last_sound_step = self.steps

    def _train_slice(self) -> None:
        """Learn until something is due, and do it. That follows from the position, so resuming agrees."""
        budget, schedule, save_freq = self.budget, self.schedule, self.schedule.save_freq
        evaluate_at, affordable_at = self.allowance.next_interim()
        diagnose_at = budget.next_mark(self.spent, schedule.diagnostics)
        keep_at = (self.episodes // save_freq + 1) * save_freq if save_freq else sys.maxsize
        limits: dict[str, float] = {"steps": sys.maxsize, "episodes": keep_at}
        if self.spent < evaluate_at:
            unit, position = budget.unit, evaluate_at
        else:  # the evaluation waits until it can be afforded, and then for the episode to end
            unit, position = (
                ("steps", affordable_at) if self.steps < affordable_at else ("episodes", self.episodes + 1)
            )
        limits[unit] = min(limits[unit], position)
        limits[budget.unit] = min(limits[budget.unit], diagnose_at)
        self._learn(limits["steps"], limits["episodes"])
        self.log.flush()
        self.clock.flush()
        # A batch's weights are on its device, and are fetched and checked only to be saved.
        if self._sharers == 1 or self.agent.gauges.not_finite():
            self._require_sound()
        if self.episodes >= keep_at:
            self._keep_policy()
        if self.spent >= diagnose_at:
            self._diagnose()
        due = evaluate_at <= self.spent < budget.count and self.steps >= affordable_at
        if due and (self.envs.starts[0] or not self._lends):
            self._evaluate_meanwhile()
        if perf_counter() >= self._checkpoint_due:
            self._checkpoint()

    def _learn(self, step_limit: float, episode_limit: float) -> None:
        agent, envs, outcome = self.agent, self.envs, self.envs.outcome
        started, cpu_started = perf_counter(), process_time()
        deadline = started + min(SLICE_SECONDS * self._sharers, LONGEST_SLICE_SECONDS)
        while self.steps < step_limit and self.episodes < episode_limit and perf_counter() < deadline:
            envs.step(*agent.act(envs.observation, envs.mask))
            agent.learn(outcome)
            self.steps += agent.num_envs
            if outcome.ended:
                for _, *results in envs.finished().tolist():
                    self.episodes += 1
                    self.log.add((self.episodes, self.steps, *results))
                if self._films and envs.starts[0]:
                    self._films.between_episodes(self.episodes)
        self.seconds += perf_counter() - started
        self.cpu_seconds += (process_time() - cpu_started) / self._sharers
        self.clock.add((self.steps, round(self.seconds, 4), round(self.cpu_seconds, 4)))

    def _evaluate_meanwhile(self) -> None:
        self._evaluate(self.allowance.interim_episodes(self.steps), self.envs if self._lends else None)
        if self._lends:
            self.envs.catch_up()

    def _evaluate(self, episodes: int, lender: EnvBatch | None = None) -> None:
        means = dict.fromkeys(SCORES, math.nan)
        if episodes:
            means = score(self.agent.greedy, self.setup.task, self.setup.scaling, self.seed, episodes, lender)
            if math.isnan(means["success"]) and not math.isnan(self.log.mean("success", len(self.log))):
                means["success"] = 0  # the environment reports only its successes
        row = means | {"episode": self.episodes, "step": self.steps, "played": episodes}
        self._save_policy(self.files.weights)
        self.evaluations.add(row[column] for column in EVALUATION_COLUMNS)
        self.evaluations.flush()
        self.announce(self.steps, {f"greedy/{name}": value for name, value in means.items()})

    def _diagnose(self) -> None:
        gauges = dict(zip(self.agent.gauges.headings, self.agent.gauges.take(), strict=True))
        new_episodes = self.episodes - int(sum(self.diagnostics.recent("episode", 1)))
        self.diagnostics.add((self.episodes, self.steps, *gauges.values()))
        self.diagnostics.flush()
        figures = {
            f"training/{name}": self.log.mean(name, new_episodes) for name in ("return", "length", "success")
        }
        self.announce(self.steps, figures | {f"learning/{name}": value for name, value in gauges.items()})

    def _finish(self) -> None:
        self.envs.close()  # new copies give what `evaluate` will, and may not be able to start beside these
        self._evaluate(self.allowance.final_episodes(self.steps))
        if not self.files.policy(self.episodes).exists():
            self._keep_policy()
        if warning := self.agent.warning():
            notice(f"Seed {self.seed} ended before learning began: {warning}.")

    def _has_final_evaluation(self) -> bool:
        if self.steps not in self.evaluations.recent("step", 1):
            return False
        # One asked for by number may follow an interim evaluation at the same step.
        return self.schedule.evaluation_episodes in (None, *self.evaluations.recent("played", 1))

    def _keep_policy(self) -> None:
        if self.schedule.save_freq:
            self.files.policies.mkdir(exist_ok=True)
            self._save_policy(self.files.policy(self.episodes))

    def _save_policy(self, path: Path) -> None:
        self._require_sound()
        checkpoints.save(path, self.agent, self.agent.policy_saved)

    def _checkpoint(self) -> None:
        started = perf_counter()
        self._require_sound()
        checkpoints.save(self.files.checkpoint, self, self.saved, self.files.earlier_checkpoint)
        now = perf_counter()
        self._checkpoint_due = now + max(
            CHECKPOINT_SECONDS, (now - started) * self._sharers / CHECKPOINT_SHARE
        )

    def _progress(self) -> Progress:
        recent = (self.log.mean(column, RECENT_EPISODES) for column in ("return", "success"))
        return Progress(min(self.spent, self.budget.count), *recent)
