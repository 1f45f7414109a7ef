"""The steps of one on-policy rollout, and their generalised advantage estimates (Schulman et al. 2016)."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pamdp.compiling.kernels import copy_row, kernel
from pamdp.limits import require_memory
from pamdp.parts.packing import Packing
from pamdp.problem import Outcome, Picture

# A row is what the policy was shown, with four pixels to a column, then what it chose, and these.
# Its choice is C actions, all parameters, two log-probabilities and the value.
VALUE, REWARD, TERMINATED, ENDED, NEXT_VALUE, ADVANTAGE, TARGET = range(-7, 0)


class Steps(NamedTuple):
    """A batch: the first step of each sequence, then the second of each, and so on."""

    shown: Tensor  # [batch, S]
    action: Tensor  # [batch, C]
    parameters: Tensor  # [batch, P]
    log_probabilities: Tensor  # [batch, 2], when it acted
    advantage: Tensor  # [batch]
    target: Tensor  # [batch], for the critic


class Rollout:
    """Copies `shown` and `chosen` at each step. `batches` refills `sampled`, which `columns` takes apart."""

    saved = ("added", "filled")

    def __init__(
        self,
        steps: int,
        shown: np.ndarray,
        chosen: np.ndarray,
        batch_size: int,
        length: int,
        choices: int = 1,
        pictures: Sequence[Picture] = (),
    ) -> None:
        """A batch is made of sequences of `length` steps."""
        self._shown, self._chosen, self._length, self._choices = shown, chosen, length, choices
        (copies, size), self._widths = shown.shape, [shown.shape[1], chosen.shape[1], -REWARD]
        self._packing = packing = Packing(size, pictures) if pictures else None
        self._stored = np.zeros((copies, math.ceil(packing.size / 4)), np.float32) if packing else shown
        width = self._stored.shape[1] + sum(self._widths[1:])
        require_memory(f"A rollout of {steps * copies:,} steps", 4 * (steps * copies + batch_size) * width)
        self.added = 0
        self.rows = np.zeros((steps, copies, width), np.float32)
        self.rewards, self.ended = self.rows[..., REWARD], self.rows[..., ENDED]
        self.sampled = torch.zeros(batch_size, sum(self._widths))
        gathered = np.zeros((batch_size, width), np.float32) if packing else self.sampled.numpy()
        self._gathered = gathered.reshape(length, -1, width)

    @property
    def filled(self) -> np.ndarray:
        return self.rows[: self.added]

    def add(self, outcome: Outcome) -> bool:
        """Store a step. Return whether it needs `bootstrap`, since no later row holds what it led to."""
        if self._packing:
            self._packing.pack(self._shown, self._stored)
        cut_short = _add(
            self.rows,
            self.added,
            self._stored,
            self._chosen,
            outcome.reward,
            outcome.terminated,
            outcome.truncated,
        )
        self.added += 1
        return cut_short or self.added == len(self.rows)

    def bootstrap(self) -> None:
        """Take the value now in `chosen` as that of the last step's true next observation."""
        self.rows[self.added - 1, :, NEXT_VALUE] = self._chosen[:, -1]

    def estimate(self, gamma: float, gae_lambda: float, standardise: bool) -> None:
        _estimate(self.rows, gamma, gae_lambda)
        if standardise:
            advantages = self.rows[..., ADVANTAGE]
            advantages[:] = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def batches(self, rng: np.random.Generator, epochs: int) -> Iterator[None]:
        """Go through the sequences in a new order each epoch. Those too few to fill a batch sit it out."""
        steps, copies, width = self.rows.shape
        sequences, in_batch = steps // self._length * copies, self._gathered.shape[1]
        for _ in range(epochs):
            order = np.arange(sequences) if sequences == in_batch else rng.permutation(sequences)
            for first in range(0, sequences - in_batch + 1, in_batch):
                _gather(self.rows, order, first, self._gathered)
                if self._packing:
                    rows, out, size = self._gathered.reshape(-1, width), self.sampled.numpy(), self._widths[0]
                    self._packing.unpack(rows, out[:, :size])
                    out[:, size:] = rows[:, self._stored.shape[1] :]
                yield

    def columns(self, rows: Tensor) -> Steps:
        shown, chosen, _ = rows.split(self._widths, 1)
        action, parameters = chosen[:, : self._choices], chosen[:, self._choices : -3]
        return Steps(shown, action, parameters, chosen[:, -3:-1], rows[:, ADVANTAGE], rows[:, TARGET])


@kernel
def _add(
    rows: np.ndarray,
    step: int,
    shown: np.ndarray,
    chosen: np.ndarray,
    reward: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
) -> bool:
    cut_short = False
    for copy in range(len(reward)):
        row = rows[step, copy]
        copy_row(shown[copy], row)
        copy_row(chosen[copy], row[shown.shape[1] :])
        row[REWARD], row[TERMINATED] = reward[copy], terminated[copy]
        row[ENDED] = terminated[copy] or truncated[copy]
        cut_short |= truncated[copy]
    return cut_short


@kernel
def _estimate(rows: np.ndarray, gamma: float, gae_lambda: float) -> None:
    """A_t = δ_t + γλ·A_t+1 within an episode, where δ_t = r_t + γ·V(s_t+1) − V(s_t)."""
    for copy in range(rows.shape[1]):
        advantage = next_value = 0.0
        for step in range(len(rows) - 1, -1, -1):
            row = rows[step, copy]
            if row[ENDED] or step == len(rows) - 1:
                advantage, next_value = 0.0, 0.0 if row[TERMINATED] else row[NEXT_VALUE]
            advantage = row[REWARD] + gamma * next_value - row[VALUE] + gamma * gae_lambda * advantage
            row[ADVANTAGE], row[TARGET], next_value = advantage, advantage + row[VALUE], row[VALUE]


@kernel
def _gather(rows: np.ndarray, order: np.ndarray, first: int, batch: np.ndarray) -> None:
    for index in range(batch.shape[1]):
        stretch, copy = divmod(order[first + index], rows.shape[1])
        for step in range(len(batch)):
            copy_row(rows[stretch * len(batch) + step, copy], batch[step, index])
