"""`evaluate` and `watch`: play the stored policies of a run."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
import pandas as pd

from pamdp import pictures
from pamdp.agents.base import Agent
from pamdp.codec import MASK
from pamdp.errors import InputError, notice
from pamdp.evaluation import ENDLESS, score
from pamdp.policy import Policy
from pamdp.recipe import Recipe
from pamdp.run import Run, RunLike, load
from pamdp.seeding import Stream
from pamdp.settings import Count, checked
from pamdp.store import SCORES
from pamdp.tasks import EnvLike


def evaluate(
    run: RunLike,
    *,
    episodes: int | None = None,
    env: EnvLike | None = None,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    agent: str | type[Agent] | None = None,
    checkpoint: int | None = None,
) -> pd.DataFrame:
    """Play each seed's greedy policy, and return its means as a row.

    By default this repeats the run's final evaluation. `env` is another environment with the same spaces, and
    `checkpoint` the episode of a policy that `save_freq` kept. `agent` names an outside agent again.
    """
    run = load(run)
    manifest = run.manifest
    episodes = (
        manifest.schedule.evaluation_episodes if episodes is None else checked("episodes", episodes, Count)
    )
    seeds = list(run.seeds) if manifest.status == "finished" else _seeds_to_trust(run)
    files = {seed: run.weights(seed, checkpoint) for seed in seeds}
    recipe = Recipe.of(
        manifest, **run.naming(env=env, agent=agent, env_args=env_args, max_episode_steps=max_episode_steps)
    )
    rows = [
        {"seed": seed} | score(Policy(recipe, weights).greedy, recipe.task, recipe.codec, seed, episodes)
        for seed, weights in files.items()
    ]
    return pd.DataFrame(rows)[["seed", *SCORES]]


def _seeds_to_trust(run: Run) -> list[int]:
    """As in plots: the finished seeds, or until there are any, those that have begun and not failed."""
    failures, finished = run.manifest.failures, run.scores["seed"].tolist()
    seeds = finished or [seed for seed in run.seeds if seed not in failures and run.weights(seed).exists()]
    if not seeds:
        raise InputError(
            f"{run.path} has no policy to evaluate: {len(failures)} seeds failed, and no other began."
        )
    notice(
        f"{run.path} has {len(finished)} of {len(run.seeds)} seeds finished and {len(failures)} failed. "
        + ("These are the finished ones." if finished else "These are the latest policies so far.")
    )
    return seeds


def watch(
    run: RunLike,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int | None = None,
    episodes: int = 3,
    env: EnvLike | None = None,
    agent: str | type[Agent] | None = None,
    checkpoint: int | None = None,
) -> None:
    """Play a seed's greedy policy in a window, or write it to `out`: a .gif, or a folder for PNG frames."""
    run, episodes = load(run), checked("episodes", episodes, Count)
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in ("", ".gif") and not path.is_dir():
        raise InputError(f"Write to a .gif, or to a folder for frames, not to {path.name!r}.")
    seed = run.seeds[0] if seed is None else seed
    policy = run.policy(seed, checkpoint, env, agent)
    with pictures.drawing_env(policy.task) as stage:
        stage.reset(seed=Stream.EVALUATION.seed(seed))
        frames = _greedy_frames(stage, policy, episodes)
        if path is None:
            pictures.show(frames, pictures.open_window(run.name, pictures.frame_rate(stage)))
        elif path.suffix.lower() == ".gif":
            pictures.write_gif(frames, path, pictures.frame_rate(stage))
        else:
            pictures.write_frames(frames, path)


def _greedy_frames(env: gymnasium.Env, policy: Policy, episodes: int) -> Iterator[Any]:
    if not policy.task.surely_ends:
        env = gymnasium.wrappers.TimeLimit(env, ENDLESS)
    for _ in range(episodes):
        policy.reset()
        yield from pictures.episode_frames(env, env.reset(), lambda seen, info: policy(seen, info.get(MASK)))
