"""Bringing observations and rewards to sizes near 1, judged by a sample of random play.

What is already of such a size is left as it is, since the sample says little about good play.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pamdp.compiling.kernels import kernel
from pamdp.storage.interface import RewardUnits
from pamdp_envs.actions import centre_and_radius

LEAST_SHARE = 0.05  # of its bounds, that an observation must span for them to count
FARTHEST = 5  # times that span, from their middle
LEAST_POOLED_SHARE = 0.25  # of the range of like columns, that each must span
LEAST_SPAN, LARGEST_VALUE = 0.5, 4.0  # of an unbounded observation that is left as it is
OUTLIER = 50  # interquartile ranges from the median
MOST_VALUES = 5_000_000  # of observations, in a sample
PLACEHOLDER = 1e4  # a bound that may mean none, where the sample cannot tell
SMALLEST_RETURN, LARGEST_REWARD = 0.2, 10.0  # of rewards that are left as they are
LEAST_OFFSET = 10  # times the rewards' spread
LOOKAHEAD = 100  # steps
EPISODES_FOR_A_HORIZON = 3


@dataclass
class Sample:
    observations: list[np.ndarray] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)  # of the episodes that ended
    terminations: list[int] = field(default_factory=list)  # of those that terminated

    def may_have_a_horizon(self) -> bool:
        """Whether it takes more episodes to tell if the rewards' offset can be taken away."""
        few = 0 < len(self.terminations) < EPISODES_FOR_A_HORIZON
        return (
            few and self.terminations == self.lengths[:1] * len(self.lengths) and bool(_offset(self.rewards))
        )

    def see(self, observation: np.ndarray) -> None:
        if len(self.observations) * observation.size < MOST_VALUES:
            self.observations.append(observation.astype(np.float64))

    def usual_range(self) -> np.ndarray:
        """Return each observation's least and most, without far outliers such as a code for "missing"."""
        rows = np.array(self.observations)
        lower, middle, upper = np.quantile(rows, [0.25, 0.5, 0.75], axis=0)
        usual = np.where((abs(rows - middle) > OUTLIER * (upper - lower)) & (upper > lower), middle, rows)
        return np.array([usual.min(0), usual.max(0)])

    @property
    def episode_steps(self) -> float:
        return float(np.mean(self.lengths or [len(self.rewards)]))


def declared_range(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Return the values that become -1 and 1. Unbounded observations stay as they are."""
    return np.where(np.isfinite(high - low), [low, high], [[-1.0], [1.0]])


def measured_range(
    low: np.ndarray, high: np.ndarray, sample: Sample, reach: float | None = None
) -> np.ndarray:
    """As `declared_range`, but with the sample's range wherever that would hide or inflate the values."""
    declared, seen = declared_range(low, high), sample.usual_range()
    bounded, span = np.isfinite(high - low), seen[1] - seen[0]
    centre, radius = centre_and_radius(*declared)
    largest = min(LARGEST_VALUE, reach or math.inf) + 1e-6
    moderate = (abs(seen - centre) <= largest * radius).all(0)
    off_centre = abs(seen.mean(0) - centre)
    visible = np.where(
        bounded,
        span >= np.maximum(2 * LEAST_SHARE * radius, off_centre / FARTHEST),
        span >= np.maximum(LEAST_SPAN, off_centre),
    )
    # One that never varied gives only its own size.
    size = abs(seen[1])
    guessed = np.where(size > largest, [seen[1] - size, seen[1] + size], [[-1.0], [1.0]])
    constant = span <= 1e-14 * size
    sound = moderate & np.where(constant, radius < PLACEHOLDER, visible)
    return np.where(sound, declared, np.where(constant, guessed, seen))


def pooled(ranges: np.ndarray, columns: list[list[int]]) -> np.ndarray:
    """Give like entities' like columns one range, unless that would hide some, as after a wrong guess."""
    shared = ranges.copy()
    for alike in np.transpose(columns)[::-1]:  # the likeliest reading is the first, and has the last word
        low, high = ranges[:, alike]
        if (high - low).min() >= LEAST_POOLED_SHARE * (high.max() - low.min()):
            shared[:, alike] = [[low.min()], [high.max()]]
    return shared


def _offset(rewards: list[float]) -> float:
    """Return the constant that dwarfs the rewards' differences, if there is one."""
    usual = float(np.median(rewards))
    spread = np.abs(np.subtract(rewards, usual)).mean()
    return usual if abs(usual) > LEAST_OFFSET * spread > 1e-12 * abs(usual) else 0.0


def reward_units(sample: Sample) -> RewardUnits:
    """Where episodes end at various times an offset is part of the task, the worth of a step, and stays."""
    ends = sample.terminations
    timed = len(set(ends)) == 1 and len(ends) == len(sample.lengths) >= EPISODES_FOR_A_HORIZON
    offset = _offset(sample.rewards) if timed or not ends else 0.0
    sizes = np.abs(np.subtract(sample.rewards, offset))
    if not sizes.any():
        return RewardUnits(unit=None)
    usual = float(sizes[sizes > 0].mean())
    # Small rewards may be the running costs of a large one that random play never earns.
    total = max(usual, abs(offset)) * math.sqrt(min(sample.episode_steps, LOOKAHEAD))
    unit = usual if usual > LARGEST_REWARD else total if total < SMALLEST_RETURN else 1.0
    return RewardUnits(offset, unit, ends[0] if timed and offset else None)


class RewardScaling:
    """Gives one seed's agent the rewards to learn from.

    Taking the offset away is shaping by a potential (Ng, Harada and Russell 1999): what the offset would
    add up to by the horizon. An episode that terminates early is paid that, so no policy gains or loses.
    """

    def __init__(self, units: RewardUnits, gamma: float) -> None:
        self._horizon, self._gamma = units.horizon or math.inf, gamma
        self._offset = units.offset if gamma < 1 or units.horizon else 0.0  # or that sum has no end
        self.unit = units.unit or 0.0

    def write(self, reward: np.ndarray, terminated: np.ndarray, ages: np.ndarray, out: np.ndarray) -> None:
        """`ages` count each copy's earlier steps in its episode."""
        if not self.unit and (size := float(np.abs(reward).max())):
            self.unit = 1.0 if SMALLEST_RETURN <= size <= LARGEST_REWARD else size
        _shape(
            reward, terminated, ages, self._offset, self.unit or 1.0, float(self._horizon), self._gamma, out
        )


@kernel
def _shape(
    reward: np.ndarray,
    terminated: np.ndarray,
    ages: np.ndarray,
    offset: float,
    unit: float,
    horizon: float,
    gamma: float,
    out: np.ndarray,
) -> None:
    for copy in range(len(reward)):
        left = max(horizon - ages[copy], 0.0)  # steps to the horizon, this one included
        if not terminated[copy] or not offset:
            left = min(left, 1.0)
        elif gamma < 1:
            left = (1 - gamma**left) / (1 - gamma)
        out[copy] = (reward[copy] - offset * left) / unit
