"""Replay whose targets follow an episode for as long as it stayed greedy (Watkins 1989)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pamdp.compiling.kernels import kernel
from pamdp.parts.networks import allowed_by
from pamdp.parts.replay import DISCOUNT, REWARD, Batch, Transitions, stored_size
from pamdp.problem import USUAL_GAMMA, Outcome, Problem
from pamdp.settings import Count, Natural, Rate, Settings, ShareOrNone, setting

USUAL_CAPACITY, USUAL_BYTES = 500_000, 10**9
USUAL_BATCH, LEAST_BATCH, BATCH_LEVELS = 128, 16, 2560
LEAST_WINDOW = 20_000
LATER_STEPS = 32
HIDDEN = 30  # times `limit`: chains leave out steps that cost more, so ordinary values have no cliff


@dataclass(frozen=True, kw_only=True)
class ChainSettings(Settings):
    gamma: ShareOrNone = setting(None, "The discount factor; none finds it from the task.")
    n_step: Count = setting(30, "The most rewards in a target. It also stops before a step that explored.")
    batch_size: Natural = setting(0, "Transitions in an update; 0 is 128, or fewer with very many choices.")
    replay_memory_size: Natural = setting(0, "Transitions kept; 0 is 500,000, or as many as fit in 1 GB.")
    recent_share: Rate = setting(
        0.5, "The newest share of all steps that is replayed; at least 20,000 steps."
    )

    def batch_for(self, problem: Problem) -> int:
        levels = len(problem.choices.entity) if problem.choices else 1
        return self.batch_size or min(max(BATCH_LEVELS // levels, LEAST_BATCH), USUAL_BATCH)


class Choice(NamedTuple):
    action: Tensor  # [batch], or with many choices [batch, C]
    parameters: Tensor  # [batch, depth], the action's own, then values that mean nothing
    allowed: Tensor | None  # bool [batch, K], only with masks and many choices
    next_allowed: Tensor | None  # bool [batch, K], if the problem has masks


class GreedyChains(Transitions):
    """A row's action part is whether it follows on from its copy's last row, then the fields of `Choice`."""

    saved = (*Transitions.saved, "ages")  # the steps that each copy has taken in its episode

    def __init__(self, problem: Problem, settings: ChainSettings, copies: int) -> None:
        size, self._many, flags = (
            problem.observation_size,
            bool(problem.choices),
            problem.mask_size * problem.masked,
        )
        choices = len(problem.choices.sizes) if problem.choices else 1
        self._parts = [1, choices, problem.most_parameters, flags * self._many, flags]
        width, stored = sum(self._parts), stored_size(size, problem.pictures)
        usual = min(USUAL_CAPACITY, USUAL_BYTES // (4 * (2 * stored + width + 2)))
        capacity = settings.replay_memory_size or max(usual, copies)
        super().__init__(capacity, size, width, settings.batch_for(problem), problem.pictures)
        self.ages, self._taken = np.zeros(copies, np.int64), np.zeros((copies, width), np.float32)
        self._taken_parts = np.split(self._taken, np.cumsum(self._parts)[[0, 2, 3]], axis=1)
        self._follows, self._outcome_start = stored, stored + width - flags
        self.sampled_observations = (self._sampled[:, :size], self._sampled[:, size + width : REWARD])
        self.gamma = USUAL_GAMMA if settings.gamma is None else settings.gamma
        self.n_step, self._recent_share = settings.n_step, settings.recent_share
        self.limit = 0.0  # the largest ordinary cost, once there are penalties

    def add_step(
        self,
        observation: np.ndarray,
        mask: np.ndarray,
        choice: np.ndarray,
        explored: np.ndarray,
        outcome: Outcome,
    ) -> None:
        """Store a step of every copy. A row of `choice` is an action and its parameters."""
        follows, taken, allowed, next_allowed = self._taken_parts
        follows[:, 0], taken[:] = (self.ages > 0) & ~explored, choice
        if outcome.next_mask is not None:
            allowed[:], next_allowed[:] = mask if self._many else 0, outcome.next_mask
        self.add(observation, self._taken, outcome, 1.0, 1.0)
        self.ages[:] = np.where(outcome.terminated | outcome.truncated, 0, self.ages + 1)

    def sample(self, rng: np.random.Generator, penalties: bool = False) -> None:
        """Draw chains of ordinary rewards, or else single steps with what they cost beyond `limit`.

        A chain would blame a safe step for a later mistake. Most penalties come early, so none is too old.
        """
        added, share = self.added, 1 if penalties else self._recent_share
        window = min(max(int(share * added), LEAST_WINDOW), added, len(self.rows))
        rng.random(out=self._draws)
        _gather_chains(
            self.rows,
            added,
            window,
            self._draws,
            len(self.ages),
            1 if penalties else self.n_step,
            self.gamma,
            -self.limit or -np.inf,
            penalties,
            self._follows,
            self._outcome_start,
            self._gathered,
        )
        self.unpacked(self._gathered, self._sampled)

    def newest_rewards(self, count: int) -> np.ndarray:
        places = np.arange(self.added - min(count, len(self.filled)), self.added)
        return self.rows[places % len(self.rows), REWARD]

    def steps(self, places: np.ndarray) -> tuple[Batch, np.ndarray]:
        """Return single steps by their numbers, and for each the next reward and the sum of a few more."""
        later = places[:, None] + len(self.ages) * np.arange(1, LATER_STEPS + 1)
        rewards, known = self.rows[later % len(self.rows), REWARD], later < self.added
        rewards = np.where(known, rewards - rewards[known].mean(), 0) if known.any() else 0 * rewards
        batch = self.columns(torch.from_numpy(self.unpacked(self.rows[places % len(self.rows)])))
        return batch, np.column_stack([rewards[:, 0], rewards.sum(1)])

    def choice(self, batch: Batch) -> Choice:
        _, action, parameters, *masks = batch.action.split(self._parts, 1)
        return Choice(action if self._many else action[:, 0], parameters, *map(allowed_by, masks))


@kernel
def _gather_chains(
    rows: np.ndarray,
    added: int,
    window: int,
    draws: np.ndarray,
    copies: int,
    longest: int,
    gamma: float,
    least_reward: float,
    penalties: bool,
    follows: int,
    outcome_start: int,
    batch: np.ndarray,
) -> None:
    """Fill each row of `batch` from a chain's first row, and from `outcome_start` on from its last."""
    hidden = -np.inf if penalties else HIDDEN * least_reward
    for index in range(len(draws)):
        place = added - window + int(draws[index] * window)
        while rows[place % len(rows), REWARD] < hidden and place + 1 < added:
            place += 1
        first = last = rows[place % len(rows)]
        reward, discount = np.float32(0), np.float32(1)
        for length in range(1, longest + 1):
            ordinary = max(last[REWARD], np.float32(least_reward))
            reward += discount * (last[REWARD] - ordinary if penalties else ordinary)
            discount *= np.float32(gamma if last[DISCOUNT] else 0)
            place += copies
            following = rows[place % len(rows)]
            goes_on = length < longest and place < added and discount > 0 and following[follows] > 0
            if not goes_on or following[REWARD] < hidden:
                break
            last = following
        row = batch[index]
        for column in range(outcome_start):
            row[column] = first[column]
        for column in range(outcome_start, len(row)):
            row[column] = last[column]
        row[REWARD], row[DISCOUNT] = reward, discount
