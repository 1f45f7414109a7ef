"""Scaling observations and rewards by running statistics."""

from collections.abc import Sequence

import numpy as np

from pamdp.compiling.kernels import kernel
from pamdp.problem import Picture, plain_columns

COUNT, MEAN, VARIANCE = range(3)
LIMIT = 10.0  # in standard deviations
LEAST_VARIANCE = 1e-8


class ObservationScaler:
    """Standardises each column by all the observations that it has been given. Pixels stay as they are."""

    saved = ("moments",)

    def __init__(self, size: int, pictures: Sequence[Picture] = ()) -> None:
        self._columns, self._pictures = plain_columns(size, pictures), pictures
        self.moments = _no_moments(len(self._columns))

    def add(self, observation: np.ndarray) -> None:
        _add(self.moments, observation[:, self._columns] if self._pictures else observation)

    def standardise(self, observation: np.ndarray, out: np.ndarray) -> None:
        if self._pictures and out is not observation:
            out[:] = observation
        _standardise(self.moments, observation, self._columns, out)


class RewardScaler:
    """Divides rewards by the spread of their running discounted sum (Engstrom et al. 2020)."""

    saved = ("moments", "sums")

    def __init__(self, copies: int, gamma: float) -> None:
        self.moments, self.sums, self._gamma = _no_moments(1), np.zeros((copies, 1)), gamma

    def scale(self, rewards: np.ndarray, ended: np.ndarray) -> None:
        """Take in [steps, copies] rewards, then rescale them in place, all by the same factor."""
        _add_sums(self.moments, self.sums, rewards, ended, self._gamma)
        rewards /= np.sqrt(self.moments[VARIANCE, 0] + LEAST_VARIANCE)
        rewards.clip(-LIMIT, LIMIT, out=rewards)


def _no_moments(size: int) -> np.ndarray:
    return np.repeat([[0.0], [0.0], [1.0]], size, 1)


@kernel
def _add(moments: np.ndarray, values: np.ndarray) -> None:
    """Welford's update."""
    for row in range(len(values)):
        for column in range(values.shape[1]):
            count, mean, variance = moments[:, column]
            share, deviation = 1 / (count + 1), values[row, column] - mean
            moments[COUNT, column] = count + 1
            moments[MEAN, column] = mean + share * deviation
            moments[VARIANCE, column] = (1 - share) * (variance + share * deviation**2)


@kernel
def _add_sums(
    moments: np.ndarray, sums: np.ndarray, rewards: np.ndarray, ended: np.ndarray, gamma: float
) -> None:
    for step in range(len(rewards)):
        for copy in range(len(sums)):
            sums[copy, 0] = gamma * sums[copy, 0] + rewards[step, copy]
            _add(moments, sums[copy : copy + 1])
            if ended[step, copy]:
                sums[copy, 0] = 0


@kernel
def _standardise(moments: np.ndarray, values: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for index, column in enumerate(columns):
        mean, spread = moments[MEAN, index], np.sqrt(moments[VARIANCE, index] + LEAST_VARIANCE)
        for row in range(len(values)):
            out[row, column] = min(max((values[row, column] - mean) / spread, -LIMIT), LIMIT)
