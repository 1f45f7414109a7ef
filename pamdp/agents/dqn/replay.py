"""Replay of n-step transitions with discrete actions, in which each observation is stored once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pamdp.compiling.kernels import copy_row, kernel
from pamdp.limits import replay_capacity
from pamdp.parts.packing import Packing
from pamdp.parts.replay import Batch, ReplaySettings
from pamdp.problem import Outcome, Problem
from pamdp.settings import Count, setting

# A transition's columns. The last two count observations since the start of training.
ACTION, REWARD, DISCOUNT, ORIGIN, SUCCESSOR = range(5)


@dataclass(frozen=True, kw_only=True)
class TrajectorySettings(ReplaySettings):
    n_step: Count = setting(1, "Rewards in a target before it bootstraps.")


class Trajectories:
    """A ring of observations, and a ring of transitions that point into it. It samples uniformly.

    A truncation keeps its last observation too, so it takes the room of two transitions.
    """

    saved: tuple[str, ...] = ("added", "oldest", "position", "episode_length", "filled")
    index_bytes = 0  # the most that a subclass keeps for each transition, to draw by

    def __init__(self, problem: Problem, settings: TrajectorySettings) -> None:
        self.settings = settings
        size, choices = problem.observation_size, problem.actions.count * problem.masked
        self._packing = packing = Packing(size, problem.pictures) if problem.pictures else None
        each = (packing.size if packing else 4 * size) + choices + 8 * (SUCCESSOR + 1) + self.index_bytes
        self.capacity = replay_capacity(settings.replay_memory_size, each)
        self.added, self.oldest = 0, 0  # the transitions kept are those from `oldest` to before `added`
        self.position, self.episode_length = 0, 0  # of the observation to be acted on

        batch_size = settings.batch_size
        self.sampled = (
            torch.zeros(2, batch_size, size),
            torch.zeros(batch_size, choices, dtype=torch.bool),
            torch.zeros(DISCOUNT + 1, batch_size),
        )
        self.importance, self.errors = torch.ones(batch_size), torch.zeros(batch_size)
        self.chosen, self.draws = np.zeros(batch_size, np.int64), np.zeros(batch_size)
        self._unpacked, *others = (part.numpy() for part in self.sampled)
        gathered = np.zeros((2, batch_size, packing.size), np.uint8) if packing else self._unpacked
        self._gathered = (gathered, *others)

        self.observations = np.zeros((self.capacity + 1, gathered.shape[2]), gathered.dtype)
        self.allowed = np.zeros((self.capacity + 1, choices), np.bool_)
        self.rows = np.zeros((self.capacity, SUCCESSOR + 1))

    @property
    def filled(self) -> list[np.ndarray]:
        written = self.position + 1
        return [self.observations[:written], self.allowed[:written], self.rows[: self.added]]

    def add(self, observation: np.ndarray, action: int, outcome: Outcome) -> None:
        """Store a step from a [1, D] observation."""
        settings, capacity, position = self.settings, self.capacity, self.position
        while self.oldest < self.added and self.rows[self.oldest % capacity, ORIGIN] <= position - capacity:
            self.evict(self.oldest % capacity)
            self.oldest += 1

        here, following = position % (capacity + 1), (position + 1) % (capacity + 1)
        self._store(here, observation)
        self._store(following, outcome.next_observation)
        if outcome.next_mask is not None:
            self.allowed[following] = outcome.next_mask
        unfinished = min(settings.n_step - 1, self.episode_length, self.added - self.oldest)
        reward, discount = outcome.reward[0] * settings.reward_scale, settings.gamma
        _append(self.rows, self.added, unfinished, position, action, reward, discount, outcome.terminated)
        self.admit(self.added % capacity, self.observations[here], action)

        self.added, self.position, self.episode_length = self.added + 1, position + 1, self.episode_length + 1
        if outcome.ended:
            self.end_episode(bootstraps=not outcome.terminated[0])

    def cut_returns(self) -> None:
        """Keep the coming step out of the returns of those before it."""
        self.episode_length = 0

    def end_episode(self, bootstraps: bool) -> None:
        """The next episode overwrites this one's last observation, unless a target needs it."""
        self.position += bootstraps and self.episode_length > 0
        self.episode_length = 0

    def sample(self, rng: np.random.Generator) -> None:
        """Refill the tensors `sampled`, which `columns` takes apart, and `importance`."""
        self.choose(rng)
        _gather(self.observations, self.allowed, self.rows, self.chosen, *self._gathered)
        if self._packing:
            for packed, out in zip(self._gathered[0], self._unpacked, strict=True):
                self._packing.unpack(packed, out)

    def columns(self, observations: Tensor, allowed: Tensor, rows: Tensor) -> tuple[Batch, Tensor | None]:
        """Return the batch, and which actions its next observations allow if the problem has masks."""
        origin, successor = observations
        batch = Batch(origin, rows[ACTION, :, None], successor, rows[REWARD], rows[DISCOUNT])
        return batch, allowed if allowed.numel() else None

    def choose(self, rng: np.random.Generator) -> None:
        """Write a batch of row numbers to `chosen`."""
        rng.random(out=self.draws)
        _choose_uniformly(self.draws, self.oldest, self.added, self.capacity, self.chosen)

    def admit(self, row: int, observation: np.ndarray, action: int) -> None:
        """Note a transition that is about to be counted in `added`."""

    def evict(self, row: int) -> None:
        """Note that the oldest transition is about to go."""

    def review(self) -> None:
        """Note the TD errors of the last batch, which the learner has written to `errors`."""

    def _store(self, place: int, observation: np.ndarray) -> None:
        if self._packing:
            self._packing.pack(observation, self.observations[place : place + 1])
        else:
            self.observations[place] = observation


@kernel
def _append(
    rows: np.ndarray,
    added: int,
    unfinished: int,
    position: int,
    action: int,
    reward: float,
    gamma: float,
    terminated: np.ndarray,
) -> None:
    """Start a transition, and lengthen it and the unfinished ones before it by this step.

    So every row is a valid target at all times, and the end of an episode needs no flushing.
    """
    new = rows[added % len(rows)]
    new[ACTION], new[REWARD], new[DISCOUNT], new[ORIGIN] = action, 0.0, 1.0, position
    for back in range(unfinished + 1):
        row = rows[(added - back) % len(rows)]
        row[REWARD] += row[DISCOUNT] * reward
        row[DISCOUNT] *= 0.0 if terminated[0] else gamma
        row[SUCCESSOR] = position + 1


@kernel
def _choose_uniformly(draws: np.ndarray, oldest: int, added: int, capacity: int, chosen: np.ndarray) -> None:
    for index in range(len(draws)):
        chosen[index] = (oldest + int(draws[index] * (added - oldest))) % capacity


@kernel
def _gather(
    observations: np.ndarray,
    allowed: np.ndarray,
    rows: np.ndarray,
    chosen: np.ndarray,
    batch_observations: np.ndarray,
    batch_allowed: np.ndarray,
    batch_rows: np.ndarray,
) -> None:
    for index in range(len(chosen)):
        row = rows[chosen[index]]
        origin, successor = int(row[ORIGIN]) % len(observations), int(row[SUCCESSOR]) % len(observations)
        copy_row(observations[origin], batch_observations[0, index])
        copy_row(observations[successor], batch_observations[1, index])
        copy_row(allowed[successor], batch_allowed[index])
        for column in range(len(batch_rows)):
            batch_rows[column, index] = row[column]
