"""What a run stores of its environment: how it is read and scaled, and how to know it again."""

from dataclasses import dataclass

# Under rules 1, those of format 1, masks came only from info["action_mask"], every integer Box was a rounded
# parameter, and episodes' seeds had 32 bits.
RULES = 2


@dataclass(frozen=True)
class RewardUnits:
    """Agents learn from (reward − offset) / unit."""

    offset: float = 0.0
    unit: float | None = 1.0  # None if no reward was seen: each seed's first then sets it
    horizon: int | None = None  # the length at which every episode terminated, if they did


@dataclass(frozen=True)
class StoredChoices:
    """The fields of `pamdp.problem.Choices`."""

    sizes: list[int]
    chooser: list[int]
    chosen: list[int]
    entity: list[int]
    role: list[int]
    columns: list[list[int]]


@dataclass(frozen=True)
class Interface:
    observation_size: int
    features: str | None
    scaled_low: list[float]  # these become -1 and 1. With `pictures`, pixels are left out
    scaled_high: list[float]
    parameter_sizes: tuple[int, ...]
    parameter_low: list[float]
    parameter_high: list[float]
    masked: bool = False
    choices: StoredChoices | None = None  # None if the agent has a list of their combinations
    rules: int = 1
    pictures: bool = False  # whether agents are told of them. In earlier runs all but DQN read plain numbers
    reach: float | None = None  # beyond it scaled observations grow logarithmically, or if it is 1, stop
    rewards: RewardUnits = RewardUnits()
    episode_steps: float | None = None  # the mean length of an episode of random actions
    signature: tuple[float, ...] = ()  # sums over some fixed steps, if the environment repeats from a seed
    source: int = 0  # a checksum of the environment's module
