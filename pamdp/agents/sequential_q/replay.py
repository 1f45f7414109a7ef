"""Replay whose targets follow an episode for as long as it stayed greedy (Watkins 1989)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from pamdp.compiling.kernels import kernel
from pamdp.parts.replay import DISCOUNT, REWARD, Batch, Transitions, stored_size
from pamdp.problem import Outcome, Problem
from pamdp.settings import Count, Natural, Rate, Settings, Share, setting

USUAL_CAPACITY, USUAL_BYTES = 500_000, 10**9
LEAST_WINDOW = 20_000


@dataclass(frozen=True, kw_only=True)
class ChainSettings(Settings):
    gamma: Share = setting(0.99, "The discount factor.")
    n_step: Count = setting(30, "The most rewards in a target. It also stops before a step that explored.")
    batch_size: Count = setting(128, "Transitions in an update.")
    replay_memory_size: Natural = setting(0, "Transitions kept; 0 is 500,000, or as many as fit in 1 GB.")
    recent_share: Rate = setting(
        0.5, "The newest share of all steps that is replayed; at least 20,000 steps."
    )


class Choice(NamedTuple):
    action: Tensor  # [batch]
    parameters: Tensor  # [batch, depth], the action's own, then values that mean nothing
    next_allowed: Tensor | None  # bool [batch, K], if the problem has masks


class GreedyChains(Transitions):
    """A row's action part is whether it follows on from its copy's last row, then the fields of `Choice`."""

    saved = (*Transitions.saved, "ages")  # the steps that each copy has taken in its episode

    def __init__(self, problem: Problem, settings: ChainSettings, copies: int) -> None:
        size, self._settings = problem.observation_size, settings
        self._parts = [1, 1, problem.most_parameters, problem.actions.count * problem.masked]
        width, stored = sum(self._parts), stored_size(size, problem.pictures)
        usual = min(USUAL_CAPACITY, USUAL_BYTES // (4 * (2 * stored + width + 2)))
        capacity = settings.replay_memory_size or max(usual, copies)
        super().__init__(capacity, size, width, settings.batch_size, problem.pictures)
        self.ages, self._taken = np.zeros(copies, np.int64), np.zeros((copies, width), np.float32)
        self._follows, self._mask_start = stored, sum(self._parts[:-1])
        self.sampled_observations = (self._sampled[:, :size], self._sampled[:, size + width : REWARD])

    def add_step(
        self, observation: np.ndarray, choice: np.ndarray, explored: np.ndarray, outcome: Outcome
    ) -> None:
        """Store a step of every copy. A row of `choice` is an action and its parameters."""
        self._taken[:, 0], self._taken[:, 1 : self._mask_start] = (self.ages > 0) & ~explored, choice
        if outcome.next_mask is not None:
            self._taken[:, self._mask_start :] = outcome.next_mask
        self.add(observation, self._taken, outcome, 1.0, self._settings.gamma)
        self.ages[:] = np.where(outcome.terminated | outcome.truncated, 0, self.ages + 1)

    def sample(self, rng: np.random.Generator) -> None:
        settings, added = self._settings, self.added
        window = min(max(int(settings.recent_share * added), LEAST_WINDOW), added, len(self.rows))
        rng.random(out=self._draws)
        _gather_chains(
            self.rows,
            added,
            window,
            self._draws,
            len(self.ages),
            settings.n_step,
            self._follows,
            self._follows + self._mask_start,
            self._gathered,
        )
        self.unpacked(self._gathered, self._sampled)

    def choice(self, batch: Batch) -> Choice:
        _, action, parameters, allowed = batch.action.split(self._parts, 1)
        return Choice(action[:, 0], parameters, allowed > 0 if self._parts[-1] else None)


@kernel
def _gather_chains(
    rows: np.ndarray,
    added: int,
    window: int,
    draws: np.ndarray,
    copies: int,
    longest: int,
    follows: int,
    outcome_start: int,
    batch: np.ndarray,
) -> None:
    """Fill each row of `batch` from a chain's first row, and from `outcome_start` on from its last."""
    for index in range(len(draws)):
        place = added - window + int(draws[index] * window)
        first = last = rows[place % len(rows)]
        reward, discount = first[REWARD], first[DISCOUNT]
        for _ in range(1, longest):
            place += copies
            if place >= added or not rows[place % len(rows), follows]:
                break
            last = rows[place % len(rows)]
            reward += discount * last[REWARD]
            discount *= last[DISCOUNT]
        row = batch[index]
        for column in range(outcome_start):
            row[column] = first[column]
        for column in range(outcome_start, len(row)):
            row[column] = last[column]
        row[REWARD], row[DISCOUNT] = reward, discount
