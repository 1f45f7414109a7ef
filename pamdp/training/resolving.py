"""From a user's choices to a manifest and a setup, with all that the preset and the task decide."""

import platform
import shlex
import sys
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pamdp import __version__, presets
from pamdp.agents.base import Agent
from pamdp.agents.lookup import auto_learner, find_agent, registered_ancestor
from pamdp.agents.memory import with_memory
from pamdp.environments.lookup import EnvLike, find_task
from pamdp.environments.scaling import Scaling
from pamdp.environments.trial import examine
from pamdp.errors import InputError, notice, unknown
from pamdp.gpu.devices import CPU, is_batched
from pamdp.plan import Budget, EnvSettings, Schedule
from pamdp.policies.evaluation import evaluation_copies
from pamdp.policies.setup import Setup
from pamdp.registry import AGENTS, AUTO, REGISTERED, name_of
from pamdp.storage.arguments import storable
from pamdp.storage.manifest import Manifest
from pamdp.training.allowance import FINAL_EPISODES, INTERIM_EPISODES
from pamdp.training.loggers import require_loggers
from pamdp.video.recorder import require_filmable

DEFAULT_BUDGET = Budget("steps", 100_000)
STEPS_WORTH_COMPILING = 5_000
MOST_FLAT_PIXELS = 250_000
HOSTED_COPIES = 4  # by default, since each may be a whole simulator
LIBRARIES = ("torch", "numpy", "numba", "gymnasium")


def resolve(
    agent: str | type[Agent],
    env: EnvLike,
    settings: Mapping[str, Any],
    *,
    env_args: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seeds: tuple[int, ...] = (0,),
    budget: Budget | None = None,
    device: str = CPU,
    compile: bool | None = None,
    processes: int = 1,
) -> tuple[Manifest, Setup]:
    """Check a new run's choices and fill in the rest. Nothing is written, and no agent is built yet.

    As many `processes` may train on the environment at once.
    """
    settings = dict(settings)
    named_class = find_agent(agent)
    if agent not in AGENTS:
        agent = REGISTERED.get(name_of(named_class), name_of(named_class))
    env_settings = EnvSettings.take_from(settings)
    found = find_task(env, typed=True)
    task = found.configured(env_settings, env_args or {})
    preset = presets.DEFAULT if preset is None else preset
    play = not (task.is_simulator and task.entry.family)
    task, findings = examine(task, play=play, many_choices=named_class.many_choices)
    scaling = Scaling.of(findings, task.entry.features)
    learner = auto_learner(scaling.problem) if agent == AUTO else str(agent)
    values = _preset_values(preset, learner, named_class, task.entry.family or task.env_id)
    learner = values.pop("learner", learner)
    agent_class = named_class if learner == agent else find_agent(learner)
    usual_budget = Budget.given(values.pop("steps", None), values.pop("episodes", None))
    budget = budget or usual_budget or DEFAULT_BUDGET

    known = [*agent_class.settings_class.names(), *Schedule.names(), *EnvSettings.names()]
    for name in sorted(settings.keys() - set(known)):
        if name in named_class.settings_class.names():
            raise InputError(f"Here {learner} runs in place of {agent}, and that has no {name}.")
        if advice := agent_class.settings_class.misleading.get(name):
            raise InputError(f"{name} is not used here: {advice}.")
        raise unknown("setting", name, known)
    if compile and not agent_class.compiles:
        raise InputError(f"compile has no effect, since {agent} has no networks.")
    schedule = Schedule.take_from(settings)
    if task.is_simulator and schedule.evaluations:  # their steps cost next to nothing
        schedule = replace(
            schedule,
            evaluation_episodes=schedule.evaluation_episodes or FINAL_EPISODES,
            interim_episodes=schedule.interim_episodes or INTERIM_EPISODES,
        )
    if task.vector_size and "num_envs" in known:
        values["num_envs"] = task.vector_size
    resolved = agent_class.settings_class.of(values | settings)
    met = with_memory(scaling.problem) if env_settings.memory else scaling.problem
    resolved.require_effective(settings, agent_class.unused_settings(met))
    # The presets for our tasks rest on the papers' scaling.
    if env_settings.measure_units and not (task.entry.family or resolved.in_task_units()):
        scaling = Scaling.of(findings, None, measured=True, reach=agent_class.reach)
    _check_pictures(scaling, agent_class, learner)
    setup = Setup(agent_class, resolved, task, scaling, findings)
    batch = len(seeds) if is_batched(device) else 1
    setup.share_for_training(schedule, evaluation_copies(task, setup.num_envs), batch, processes)
    _fit_copies(setup, chosen="num_envs" in settings or task.vector_size > 0)
    require_filmable(setup.task, schedule)
    require_loggers(schedule)

    manifest = Manifest(
        agent=str(agent),
        learner=learner,
        env=task.name,
        env_from_factory=bool(found.factories),
        env_args=dict(found.arguments) | storable(env_args or {}),
        env_settings=setup.task.settings,
        preset=preset,
        seeds=seeds,
        budget=budget,
        settings=asdict(setup.settings),
        schedule=schedule,
        compiled=False,
        started=datetime.now(UTC),
        command=shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]).encode(errors="replace").decode(),
        versions={"pamdp": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        interface=setup.scaling.interface,
    )
    move_to(device, manifest, setup, compile)
    return manifest, setup


def _preset_values(preset: str, learner: str, agent_class: type[Agent], family: str) -> dict[str, Any]:
    """A variant of one of our agents gets that one's values, but for the defaults that it gives."""
    if learner in AGENTS or not (ancestor := registered_ancestor(agent_class)):
        return presets.preset_values(preset, learner, family)
    values = presets.preset_values(preset, ancestor, family)
    if other := values.get("learner"):
        raise InputError(f"The preset {preset!r} runs {other} in place of {ancestor}. Vary that one.")
    own, theirs = agent_class.settings_class, find_agent(ancestor).settings_class
    declared = {name for base in own.__mro__ if base not in theirs.__mro__ for name in vars(base)}
    dropped = declared | set(theirs.names()) - set(own.names())
    return {name: value for name, value in values.items() if name not in dropped}


def _check_pictures(scaling: Scaling, agent_class: type[Agent], learner: str) -> None:
    observations = scaling.observations
    if observations.pictures and not agent_class.convolves:
        flat = f"{learner} reads the picture in {observations.pictures[0].label!r} as separate numbers"
        advice = "The agents with networks have convolutions."
        if observations.size > MOST_FLAT_PIXELS:
            raise InputError(f"{flat}, and takes at most {MOST_FLAT_PIXELS:,}. Shrink it. {advice}")
        notice(f"{flat}, so it learns slowly if at all. {advice}")


def _fit_copies(setup: Setup, chosen: bool) -> None:
    """Keep to the copies that the environment can bear, and settle how many evaluate."""
    task = setup.task
    most = 1 if task.single or task.stateful else HOSTED_COPIES if task.hosted else setup.num_envs
    if setup.num_envs > most and not chosen and "num_envs" in setup.settings.names():
        reason = "is best used as one copy" if most == 1 else "needs a process for each copy"
        notice(f"{task.name} {reason}, so num_envs is {most}.")
        setup.settings = replace(setup.settings, num_envs=most)  # type: ignore[call-arg]
    if not task.is_simulator:
        copies = evaluation_copies(task, setup.num_envs)
        setup.task = replace(task, settings=replace(task.settings, evaluation_copies=copies))


def move_to(device: str, manifest: Manifest, setup: Setup, compile: bool | None = None) -> None:
    """Record the device, and the rounding that goes with it."""
    batched = is_batched(device)
    manifest.device, manifest.seed_group_size = device, len(manifest.seeds) if batched else 1
    manifest.compiled = worth_compiling(setup, manifest) if compile is None else compile


def worth_compiling(setup: Setup, manifest: Manifest) -> bool:
    """Judge by one seed's budget alone: a result must not depend on the cache or on the other seeds."""
    steps = manifest.budget.rough_steps(manifest.interface.episode_steps or setup.task.entry.episode_steps)
    return setup.agent_class.compiles and steps >= STEPS_WORTH_COMPILING and not is_batched(manifest.device)
