"""Uniform experience replay in one table of float32 rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pamdp.compiling.kernels import copy_row, kernel
from pamdp.errors import InputError
from pamdp.limits import replay_capacity
from pamdp.parts.packing import Packing
from pamdp.problem import Outcome, Picture
from pamdp.settings import Count, Natural, Positive, Settings, Share, setting

REWARD, DISCOUNT = -2, -1


@dataclass(frozen=True, kw_only=True)
class ReplaySettings(Settings):
    gamma: Share = setting(0.99, "The discount factor.")
    reward_scale: Positive = setting(1.0, "Multiplies the rewards learnt from, never those reported.")
    batch_size: Count = setting(128, "Transitions in an update.")
    replay_memory_size: Count = setting(100_000, "Transitions kept.")
    initial_memory_threshold: Natural = setting(128, "Transitions collected before the first update.")
    update_ratio: Positive = setting(1.0, "Updates for each step.")

    def check(self) -> None:
        super().check()
        if self.warm_up > self.replay_memory_size:
            raise InputError(
                f"replay_memory_size ({self.replay_memory_size}) must be at least batch_size "
                f"({self.batch_size}) and initial_memory_threshold ({self.initial_memory_threshold})."
            )

    def in_task_units(self) -> bool:
        return self.reward_scale != 1 or super().in_task_units()

    @property
    def warm_up(self) -> int:
        return max(self.batch_size, self.initial_memory_threshold)


def updates_between(before: int, after: int, ratio: float) -> int:
    """Return the updates that the steps between two counts earn. Fractions carry over, so the ratio holds."""
    return int(after * ratio) - int(before * ratio)


class Batch(NamedTuple):
    observation: Tensor  # [batch, D]
    action: Tensor  # [batch, A], whatever the agent stored
    next_observation: Tensor  # [batch, D]
    reward: Tensor  # [batch]
    discount: Tensor  # [batch], zero on termination

    def td_target(self, next_value: Tensor) -> Tensor:
        """Return r + d · V(s'), all [batch]."""
        return self.reward + self.discount * next_value


def stored_size(observation_size: int, pictures: Sequence[Picture]) -> int:
    """Return the columns that an observation takes in a row of `Transitions`. Four pixels share one."""
    return math.ceil(Packing(observation_size, pictures).size / 4)


class Transitions:
    """Keeps the newest transitions. `columns` takes apart the tensor `sampled`.

    To refill that, a subclass copies rows to `_gathered`, and has them `unpacked` into `_sampled`.
    """

    saved: tuple[str, ...] = ("added", "filled")

    def __init__(
        self,
        capacity: int,
        observation_size: int,
        action_size: int,
        batch_size: int,
        pictures: Sequence[Picture] = (),
    ) -> None:
        self._widths = (observation_size, action_size, observation_size, 1, 1)
        self._packing = Packing(observation_size, pictures) if pictures else None
        self._stored_size = stored_size(observation_size, pictures)
        width = 2 * self._stored_size + action_size + 2
        capacity = replay_capacity(capacity, 4 * width)
        self.added = 0
        self.rows = np.zeros((capacity, width), np.float32)
        self.sampled = torch.zeros(batch_size, sum(self._widths))
        self._sampled, self._draws = self.sampled.numpy(), np.zeros(batch_size)
        self._gathered = np.zeros((batch_size, width), np.float32) if pictures else self._sampled

    @property
    def filled(self) -> np.ndarray:
        return self.rows[: self.added]

    def add(
        self, observation: np.ndarray, action: np.ndarray, outcome: Outcome, reward_scale: float, gamma: float
    ) -> None:
        following = outcome.next_observation
        if self._packing:
            packed = np.zeros((2, len(observation), self._stored_size), np.float32)
            self._packing.pack(observation, packed[0])
            self._packing.pack(following, packed[1])
            observation, following = packed
        self.added = _add(
            self.rows,
            self.added,
            observation,
            action,
            following,
            outcome.reward,
            outcome.terminated,
            reward_scale,
            gamma,
        )

    def columns(self, rows: Tensor) -> Batch:
        observation, action, next_observation, reward, discount = rows.split(list(self._widths), 1)
        return Batch(observation, action, next_observation, reward[:, 0], discount[:, 0])

    def unpacked(self, rows: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Return stored rows as `columns` takes them. Only with pictures is `out` written."""
        if not self._packing:
            return rows
        out = np.empty((len(rows), sum(self._widths)), np.float32) if out is None else out
        (size, action_size, *_), stored = self._widths, self._stored_size
        self._packing.unpack(rows, out[:, :size])
        out[:, size : size + action_size] = rows[:, stored : stored + action_size]
        self._packing.unpack(rows[:, stored + action_size :], out[:, size + action_size : REWARD])
        out[:, REWARD:] = rows[:, REWARD:]
        return out


class Replay(Transitions):
    """Draws single transitions, all alike."""

    def mix_returns(self, length: int, gamma: float, weight: float) -> None:
        """Make the targets of the newest episode β·G + (1 − β)·(r + d·V), with G its discounted returns.

        That is again a reward plus a discounted value, so only those two columns change.
        """
        _mix_returns(self.rows, self.added, min(length, len(self.rows)), gamma, weight)

    def sample(self, rng: np.random.Generator) -> None:
        rng.random(out=self._draws)
        _gather(self.rows, self.added, self._draws, self._gathered)
        self.unpacked(self._gathered, self._sampled)

    def sampled_ages(self) -> np.ndarray:
        """Return how many transitions have been added after each of those last sampled."""
        places = (self._draws * min(self.added, len(self.rows))).astype(np.int64)
        return (self.added - 1 - places) % len(self.rows)

    def aged(self, ages: np.ndarray) -> np.ndarray:
        """Return the rows of these ages, where the newest is 0."""
        return self.unpacked(self.rows[(self.added - 1 - ages) % len(self.rows)])


@kernel
def _add(
    rows: np.ndarray,
    added: int,
    observation: np.ndarray,
    action: np.ndarray,
    next_observation: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    reward_scale: float,
    gamma: float,
) -> int:
    for copy in range(len(reward)):
        row, column = rows[(added + copy) % len(rows)], 0
        for part in (observation[copy], action[copy], next_observation[copy]):
            for value in part:
                row[column] = value
                column += 1
        row[REWARD] = reward[copy] * reward_scale
        row[DISCOUNT] = 0.0 if terminated[copy] else gamma
    return added + len(reward)


@kernel
def _mix_returns(rows: np.ndarray, added: int, length: int, gamma: float, weight: float) -> None:
    future = 0.0
    for back in range(1, length + 1):
        row = rows[(added - back) % len(rows)]
        future = row[REWARD] + gamma * future
        row[REWARD] += weight * (future - row[REWARD])
        row[DISCOUNT] *= 1 - weight


@kernel
def _gather(rows: np.ndarray, added: int, draws: np.ndarray, batch: np.ndarray) -> None:
    size = min(added, len(rows))
    for index in range(len(draws)):
        copy_row(rows[int(draws[index] * size)], batch[index])
