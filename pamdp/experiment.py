"""`train` and `resume`: check everything, and open the run's folder."""

import os
from collections.abc import Mapping
from typing import Any

from pamdp.agents.base import Agent
from pamdp.devices import CPU, is_batched
from pamdp.errors import InputError, notice
from pamdp.filming import require_filmable
from pamdp.launch import launch
from pamdp.loggers import require_loggers
from pamdp.loop import recover
from pamdp.plan import Budget, Seeds, parse_seeds
from pamdp.preparing import memory_of_one_seed, prepare_on_device
from pamdp.processes import job_count
from pamdp.recipe import Recipe, is_own_task
from pamdp.registry import AGENTS, find_agent
from pamdp.resolving import move_to, resolve, worth_compiling
from pamdp.run import Run, RunLike, load
from pamdp.store import SeedFiles, chosen_folder, locked, new_folder, read_manifest, require_vacant
from pamdp.tasks import EnvLike


def train(
    agent: str | type[Agent],
    env: EnvLike,
    *,
    env_args: Mapping[str, Any] | None = None,
    preset: str | None = None,
    seeds: Seeds = 0,
    steps: int | None = None,
    episodes: int | None = None,
    out: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    device: str = CPU,
    compile: bool | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Train an agent on an environment, once for each seed, and return the run.

    `env` is a name, a factory, or a single or vector environment, and `env_args` go to its constructor.
    `steps` or `episodes` is the budget of each seed. `settings` are the agent's and those of `Schedule` and
    `EnvSettings`, and override the preset's. Bad input raises `InputError` before anything is written. If a
    seed fails, the others finish and `TrainingError` is raised.
    """
    seeds = parse_seeds(seeds, lambda: memory_of_one_seed(agent, env, settings, env_args, preset))
    budget, jobs = Budget.given(steps, episodes), _jobs_on(device, jobs)
    if out is not None:
        require_vacant(out := chosen_folder(out))
    manifest, recipe = resolve(
        agent,
        env,
        settings,
        env_args=env_args,
        preset=preset,
        seeds=seeds,
        budget=budget,
        device=device,
        compile=compile,
    )
    batcher, manifest.compiled = prepare_on_device(manifest, recipe)
    path = new_folder(f"{manifest.agent}-{manifest.env}") if out is None else out
    path.mkdir(parents=True, exist_ok=True)
    with locked(path):
        require_vacant(path)
        launch(path, manifest, recipe, batcher, [0] * len(seeds), jobs, progress)
    return Run(path, {"env": env} | ({} if agent in AGENTS else {"agent": find_agent(agent)}))


def resume(
    run: RunLike,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    env: EnvLike | None = None,
    agent: str | type[Agent] | None = None,
    max_episode_steps: int | None = None,
    jobs: int | None = None,
    device: str | None = None,
    progress: bool = True,
) -> Run:
    """Carry a run on from its checkpoints, to its budget or to a new total.

    `env` and `agent` name the run's own again, to allow code that a stored run may not bring in. `device`
    moves the run to another.
    """
    run, budget = load(run), Budget.given(steps, episodes)
    device = run.manifest.device if device is None else device
    jobs = _jobs_on(device, jobs)
    named = run.naming(env=env, agent=agent)
    with locked(path := run.path):
        manifest = read_manifest(path)
        budget = budget or manifest.budget
        # A finished run has come further than the checkpoint that it may fall back to.
        finished = manifest.status == "finished" and manifest.budget.unit == budget.unit
        spent = [budget.spent(*recover(SeedFiles(path, seed))) for seed in manifest.seeds]
        if (steps or episodes) and (reached := max(*spent, finished * manifest.budget.count)) > budget.count:
            raise InputError(f"The run is already at {reached:,} {budget.unit}. Give a new total above that.")
        manifest.budget = budget
        recipe = Recipe.of(manifest, max_episode_steps=max_episode_steps, **named)
        if not is_own_task(manifest, recipe.task):
            raise InputError(f"This run is on {manifest.env}, and cannot be resumed on {recipe.task.name}.")
        manifest.env_settings = recipe.task.settings
        require_filmable(recipe.task, manifest.schedule)
        require_loggers(manifest.schedule)
        if moving := device != manifest.device:
            move_to(device, manifest, recipe)
        batcher, compiled = prepare_on_device(manifest, recipe)
        if moving:
            manifest.compiled = compiled
            notice(f"The run moves to {device}, which rounds differently.")
        elif not manifest.compiled and worth_compiling(recipe, manifest):
            notice("This run began with eager updates and keeps them. A new run this long would be compiled.")
        launch(path, manifest, recipe, batcher, spent, jobs, progress)
    return Run(path, named)


def _jobs_on(device: str, jobs: int | None) -> int:
    if is_batched(device) and jobs not in (None, 1):
        raise InputError(f"jobs has no effect on the device {device}, where one process trains all seeds.")
    return 1 if is_batched(device) else job_count(jobs)
