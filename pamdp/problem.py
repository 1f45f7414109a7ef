"""A task as agents see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from pamdp_envs.actions import ActionLayout

USUAL_GAMMA = 0.99
Mask = np.ndarray | None  # bool [N, mask_size], true where allowed; None if the problem has no masks


@dataclass(frozen=True, eq=False)
class Choices:
    """C choices that are made at once, beside P parameters. All arrays are int64, and -1 means none.

    A decision then has [N, C] actions, and a mask is the choices' own masks end to end.
    """

    sizes: np.ndarray  # [C]
    chooser: np.ndarray  # [P]: a parameter is read only if this choice...
    chosen: np.ndarray  # [P]: ...takes this value
    entity: np.ndarray  # [C + P]: which of the like entities each choice, then each parameter, belongs to
    role: np.ndarray  # [C + P]: like entities' like parts share one. Choices count from 0, as do parameters
    columns: np.ndarray  # [entities, F]: the observations that seem to describe each; either may be 0


@dataclass(frozen=True)
class Picture:
    """Bytes that lie flattened in an observation, from column `start` on. Scaled, they span [-1, 1]."""

    label: str
    start: int
    shape: tuple[int, ...]
    axes: tuple[int, ...]  # the order that puts height and width last

    @classmethod
    def alone(cls, shape: tuple[int, ...]) -> Self:
        """Return the picture that is a whole observation. Its channels come first."""
        return cls("observation", 0, shape, (0, 1, 2))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def channels_first(self) -> tuple[int, int, int]:
        """Return the channels, the height and the width. A stack's frames count as channels."""
        *channels, height, width = (self.shape[axis] for axis in self.axes)
        return prod(channels), height, width


def plain_columns(size: int, pictures: Sequence[Picture]) -> np.ndarray:
    """Return the indices of an observation's columns that are in no picture."""
    plain = np.ones(size, np.bool_)
    for picture in pictures:
        plain[picture.columns] = False
    return plain.nonzero()[0]


@dataclass(frozen=True, eq=False)
class Problem:
    """Observations reach an agent mapped from these bounds to [-1, 1]. Its parameters leave it in [-1, 1]."""

    observation_low: np.ndarray
    observation_high: np.ndarray
    actions: ActionLayout
    masked: bool = False  # whether the environment says which actions are allowed
    image_shape: tuple[int, ...] | None = None  # (channels, height, width), if the task shows only a picture
    choices: Choices | None = None  # if there are several. `actions` is then one, with all the parameters
    remembered: int = 0  # how many of the last observations are a memory of earlier steps
    pictures: tuple[Picture, ...] = ()

    @property
    def observation_size(self) -> int:
        return len(self.observation_low)

    @property
    def parameter_size(self) -> int:
        return len(self.actions.low)

    @property
    def mask_size(self) -> int:
        return int(self.choices.sizes.sum()) if self.choices else self.actions.count

    @property
    def most_parameters(self) -> int:
        """The number of parameters of the action that has most."""
        return max(self.actions.sizes)


@dataclass(slots=True, eq=False)
class Outcome:
    """What the last step led to, one row for each copy of the environment. The next step overwrites it."""

    next_observation: np.ndarray  # float32 [N, D]: the true one, also when the copy has restarted
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    ticks: np.ndarray  # how long the action lasted
    next_mask: Mask = None  # for `next_observation`; it allows everything after a termination
    ended: int = 0  # how many episodes this step ended
