"""From a user's choices to a manifest and a recipe, with all that the preset and the task decide."""

import platform
import shlex
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pamdp import __version__, presets
from pamdp.agents.base import Agent
from pamdp.codec import Codec
from pamdp.devices import CPU, is_batched
from pamdp.errors import InputError, unknown
from pamdp.filming import require_filmable
from pamdp.loggers import require_loggers
from pamdp.plan import Budget, EnvSettings, Schedule
from pamdp.recipe import Recipe
from pamdp.registry import AGENTS, AUTO, auto_learner, find_agent, name_of
from pamdp.store import Manifest
from pamdp.tasks import EnvLike, find_task, storable

DEFAULT_BUDGET = Budget("steps", 100_000)
STEPS_WORTH_COMPILING = 5_000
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
) -> tuple[Manifest, Recipe]:
    """Check a new run's choices and fill in the rest. Nothing is written, and no agent is built yet."""
    settings = dict(settings)
    named_class = find_agent(agent)
    if agent not in AGENTS:
        agent = name_of(named_class)
    env_settings = EnvSettings.take_from(settings)
    found = find_task(env, typed=True)
    task = found.configured(env_settings, env_args or {})
    preset = presets.DEFAULT if preset is None else preset
    with closing(task.make()) as sample:
        codec = Codec.of(sample, task.entry.features, env_settings.action_parameters)
    learner = auto_learner(codec.problem) if agent == AUTO else str(agent)
    values = presets.preset_values(preset, learner, task.entry.family or task.env_id)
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
    if task.vector_size and "num_envs" in known:
        values["num_envs"] = task.vector_size
    resolved = agent_class.settings_class.of(values | settings)
    resolved.require_effective(settings)
    recipe = Recipe(agent_class, resolved, task, codec)
    require_filmable(task, schedule)
    require_loggers(schedule)

    manifest = Manifest(
        agent=str(agent),
        learner=learner,
        env=task.name,
        env_from_factory=bool(found.factories),
        env_args=dict(found.arguments) | storable(env_args or {}),
        env_settings=env_settings,
        preset=preset,
        seeds=seeds,
        budget=budget,
        settings=asdict(resolved),
        schedule=schedule,
        compiled=False,
        started=datetime.now(UTC),
        command=shlex.join([Path(sys.argv[0]).name, *sys.argv[1:]]).encode(errors="replace").decode(),
        versions={"pamdp": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        interface=recipe.codec.interface,
    )
    move_to(device, manifest, recipe, compile)
    return manifest, recipe


def move_to(device: str, manifest: Manifest, recipe: Recipe, compile: bool | None = None) -> None:
    """Record the device, and the rounding that goes with it."""
    batched = is_batched(device)
    manifest.device, manifest.seed_group_size = device, len(manifest.seeds) if batched else 1
    manifest.compiled = worth_compiling(recipe, manifest) if compile is None else compile


def worth_compiling(recipe: Recipe, manifest: Manifest) -> bool:
    """Judge by one seed's budget alone: a result must not depend on the cache or on the other seeds."""
    steps = manifest.budget.rough_steps(recipe.task.entry.episode_steps)
    return recipe.agent_class.compiles and steps >= STEPS_WORTH_COMPILING and not is_batched(manifest.device)
