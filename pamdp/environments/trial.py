"""Trying a user's environment before anything is written: is it sound, what sizes has it, does it repeat?

The trial runs in a child process, which the environment may crash or fill with state of its own.
"""

import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from gymnasium import Wrapper
from gymnasium.vector import VectorEnv
from gymnasium.wrappers import TimeLimit

from pamdp.environments import atari, units
from pamdp.environments.copies import Copy
from pamdp.environments.lookup import Task
from pamdp.environments.spaces import Spaces
from pamdp.environments.steppers import SerialStepper, Stepper, VectorStepper
from pamdp.environments.tape import LONGEST_TAPE, Tape, random_play
from pamdp.environments.units import Sample
from pamdp.errors import EnvError, InputError, notice
from pamdp.problem import plain_columns
from pamdp.processes.children import note_open_files
from pamdp.processes.hosts import Host
from pamdp.storage.interface import RULES, Interface, RewardUnits

ENDLESS = 10_000  # steps, after which an episode with no known limit is taken never to end
ATARI_STEPS = 108_000
SEED, OTHER_SEED = 2**30, 2**29  # of constructors and first episodes; stored signatures rest on the first
OPENING = 16  # moves that are made again, and steps that make the signature
FEW_STEPS, MANY_STEPS, MANY_STARTS = 32, 128, 8  # in a sample, as its sizes are tidy or not


@dataclass
class Findings:
    spaces: Spaces
    limit: int | None  # the length at which every episode is cut off, if that is known
    sample: Sample | None = None  # None if nothing was played
    tape: Tape = field(default_factory=Tape)
    signature: tuple[float, ...] = ()
    source: int = 0
    repeats: bool = True  # whether an episode follows from its seed and actions
    unseeded: str = ""  # the generators that it would not seed itself
    has_children: bool = False
    patience: float = 0  # seconds, after which a trial of more copies is taken to be stuck


def examine(
    task: Task, stored: Interface | None = None, play: bool = True, many_choices: bool = False
) -> tuple[Task, Findings]:
    """Read the spaces as a `stored` run did, or for a new agent. With `play`, also take some steps."""
    if not task.is_simulator:
        note_open_files()
    started = time.monotonic()
    with _as_bad_input(), _stage(task, partial(_Trial, task, stored)) as call:
        if findings := call("findings", play, many_choices):
            findings.patience = 10 + 10 * (time.monotonic() - started)
            hosted = False
            if play and not (task.is_simulator or task.lent):
                try:
                    hosted = findings.has_children or not call("remakes", patience=findings.patience)
                except EnvError:
                    hosted = True
                if hosted and not findings.has_children:  # a new copy may be another task
                    findings.signature = ()
            if findings.unseeded:
                notice(
                    f"{task.name} draws from {findings.unseeded}, which the seed of reset does not reach. It "
                    "is seeded for each episode, so that copies and seeds differ."
                )
            return replace(task, limit=findings.limit, hosted=hosted and task.portable), findings
    return examine(task.as_vector(), stored, play, many_choices)


@contextmanager
def _stage(task: Task, build: Callable[[], Any]) -> Iterator[Callable[..., Any]]:
    """Yield what calls a method of the thing built: in a child, unless that could not have the task."""
    if task.forks:
        with closing(Host(build)) as host:
            yield host.call
    else:
        with closing(build()) as here:
            yield lambda method, *arguments, patience=None: getattr(here, method)(*arguments)


def endless(task: Task) -> InputError:
    return InputError(
        f"An episode of {task.name} is still going after {task.limit or ENDLESS:,} steps. Give it a time "
        "limit with --max-episode-steps."
    )


@contextmanager
def _as_bad_input() -> Iterator[None]:
    try:
        yield
    except EnvError as error:
        raise InputError(str(error)) from error


class _Trial:
    def __init__(self, task: Task, stored: Interface | None) -> None:
        self._task, self._stored = task, stored
        self._others = psutil.Process().children() if not task.is_simulator else []
        self._copy = Copy(task, 0, SEED)
        self.close = self._copy.close

    def findings(self, play: bool, many_choices: bool) -> Findings | None:
        """Return None if a factory has turned out to make vectors."""
        task, stored, copy = self._task, self._stored, self._copy
        if isinstance(copy.env, VectorEnv) and not task.indivisible:
            return None
        reading = (stored.rules, bool(stored.choices)) if stored else (RULES, many_choices)
        spaces = Spaces(copy.env, task.settings.action_parameters, *reading)
        spaces.masked = stored.masked if stored else False if task.is_simulator else None
        self._found = found = Findings(spaces, _step_limit(task, copy.env))
        if not play:
            return found
        found.source = _source_checksum(copy.env.unwrapped, *(factory.fn for factory in task.factories))
        stepper = VectorStepper(copy, spaces) if task.indivisible else SerialStepper([copy], spaces)
        found.sample = sample = self._explore(stepper)
        found.repeats = not task.indivisible and found.tape.is_followed(stepper, OPENING)
        found.signature = (*found.signature, min([*sample.lengths[:1], MANY_STEPS])) * found.repeats
        if not (stored or task.indivisible or self._is_tidy(sample)):
            for start in range(len(sample.lengths) + 1, MANY_STARTS):  # some values change only at a reset
                sample.see(stepper.restart(0, OTHER_SEED + start).observation)
        if found.repeats and not stored and (names := copy.generators.names(copy.env.unwrapped)):
            copy.generators.forget()
            found.unseeded = "" if found.tape.is_followed(stepper, OPENING) else names
        found.has_children = not task.is_simulator and psutil.Process().children() != self._others
        return found

    def remakes(self) -> bool:
        """Whether a process that has closed one copy can make another, which behaves the same."""
        self._copy.close()
        try:
            again = Copy(self._task, 0, SEED)
        except InputError:
            return False
        with closing(again):
            if again.env.unwrapped is self._copy.env.unwrapped:
                raise InputError(
                    "The function must make a new environment each time. Or give the one itself."
                )
            found = self._found
            return self._task.indivisible or found.tape.is_followed(
                SerialStepper([again], found.spaces), 2 if found.repeats else OPENING
            )

    def _explore(self, stepper: Stepper) -> Sample:
        found, age = self._found, 0
        sample, sums = Sample(), np.zeros(3)
        for move, step in random_play(stepper, found.spaces, SEED):
            found.tape.add(move, step)
            if not step.terminated:  # no agent acts on that one, so it is often a placeholder
                sample.see(step.observation)
            if isinstance(move, int):
                continue
            sample.rewards.append(step.reward)
            age += 1
            if len(sample.rewards) <= OPENING:
                sums += step.reward, abs(step.reward), np.abs(step.observation, dtype=np.float64).sum()
            if step.terminated or step.truncated:
                sample.lengths.append(age)
                sample.terminations += [age] * step.terminated
                age = 0
            elif age > (found.limit or ENDLESS):
                raise endless(self._task)
            if self._has_seen_enough(sample):
                break
        found.signature = tuple(np.nan_to_num(sums).tolist())
        return sample

    def _has_seen_enough(self, sample: Sample) -> bool:
        steps, episodes = len(sample.rewards), len(sample.lengths)
        if steps < (FEW_STEPS if episodes else LONGEST_TAPE):
            return False
        if self._stored:
            return True
        may_never_end = not (episodes or self._found.limit)
        if may_never_end or sample.may_have_a_horizon():
            return False
        return steps >= MANY_STEPS or (steps == FEW_STEPS and self._is_tidy(sample))

    def _is_tidy(self, sample: Sample) -> bool:
        """Whether more steps are unlikely to change how the environment is scaled."""
        layout = self._found.spaces.observations
        low, high = units.declared_range(layout.low, layout.high)
        known = layout.flags | (np.ptp(sample.usual_range(), axis=0) > 0) | (high == layout.high)
        kept = known & (units.measured_range(layout.low, layout.high, sample) == [low, high])
        plain = plain_columns(layout.size, layout.pictures)
        return bool(kept[:, plain].all()) and units.reward_units(sample) == RewardUnits()


def _source_checksum(*things: Any) -> int:
    """Return a checksum of the modules that define these, as far as they have files."""
    total = 0
    for thing in things:
        with suppress(AttributeError, KeyError, OSError):
            total = zlib.crc32(Path(str(sys.modules[thing.__module__].__file__)).read_bytes(), total)
    return total


def _step_limit(task: Task, env: Any) -> int | None:
    limits = [ATARI_STEPS] * bool(task.registered_id and atari.is_game(task.registered_id))
    while env is not None:
        limits += [env._max_episode_steps] if isinstance(env, TimeLimit) else []
        env = env.env if isinstance(env, Wrapper) else None
    return min(limits, default=None)
