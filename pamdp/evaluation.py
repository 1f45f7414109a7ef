"""Scoring a greedy policy on environments of its own."""

import math
from collections.abc import Callable

import numpy as np

from pamdp.agents.base import Decision
from pamdp.arena import COPY, LENGTH, RETURN, SUCCESS, Arena
from pamdp.codec import Codec
from pamdp.errors import InputError
from pamdp.problem import Mask
from pamdp.seeding import Stream
from pamdp.tasks import LEGACY, Task

SIMULATOR_COPIES, GYMNASIUM_COPIES = 100, 16
ENDLESS = 10_000  # steps, after which an episode with no known limit is taken never to end


def score(
    greedy: Callable[[np.ndarray, Mask, np.ndarray], Decision],
    task: Task,
    codec: Codec,
    seed: int,
    episodes: int,
) -> dict[str, float]:
    """Return the means over `episodes` episodes, which depend only on the seed and were never trained on."""
    count = task.vector_size if task.indivisible else min(episodes, _copies(task))
    # Each copy owes a fixed number of episodes. Taking the first to finish would favour short ones.
    owed = np.bincount(np.arange(episodes) % count, minlength=count)
    results, watched = [], not task.surely_ends
    with Arena(task, codec, count) as arena:
        arena.reset(Stream.EVALUATION.seed(seed))
        while owed.any():
            arena.step(*greedy(arena.observation, arena.mask, arena.starts))
            if arena.outcome.ended:
                finished = arena.finished()
                copies = finished[:, COPY].astype(int)
                results.append(finished[owed[copies] > 0])
                owed[copies] -= owed[copies] > 0
            if watched and arena.running[:, LENGTH].max() > ENDLESS:
                raise InputError(
                    f"An episode of {task.name} is still going after {ENDLESS:,} steps. Give it a time limit "
                    "with --max-episode-steps."
                )
    played = np.concatenate(results)
    success = played[:, SUCCESS]
    scored = played[success == 1, LENGTH]
    return {
        "return": played[:, RETURN].mean(),
        "length": played[:, LENGTH].mean(),
        # An environment may report only its successes.
        "success": math.nan if np.isnan(success).all() else len(scored) / episodes,
        "steps_to_success": scored.mean() if scored.size else math.nan,
    }


def _copies(task: Task) -> int:
    if task.settings.evaluation_copies:
        return task.settings.evaluation_copies
    if task.env_id.startswith(LEGACY):  # gym-soccer starts a server for each
        return 1
    return SIMULATOR_COPIES if task.is_simulator else max(GYMNASIUM_COPIES, len(task.factories))
