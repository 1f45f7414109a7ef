"""What a run does, whatever its agent: seeds, budget, and when it evaluates and keeps policies."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Literal, Self

from msgspec import Meta

from pamdp.errors import InputError
from pamdp.settings import Count, Natural, Settings, Text, checked, setting

MAX_SEEDS = 10_000
Seeds = int | str | Iterable[int]
Episodes = Annotated[
    Annotated[int, Meta(ge=1, le=10**7)] | None,
    Meta(description="a whole number from 1 to 10,000,000, or none"),
]


@dataclass(frozen=True)
class Budget:
    """How long each seed learns."""

    unit: Literal["steps", "episodes"]
    count: Count

    @classmethod
    def given(cls, steps: int | None = None, episodes: int | None = None) -> Self | None:
        if steps is not None and episodes is not None:
            raise InputError("Give steps or episodes, not both.")
        if steps is not None:
            return cls("steps", checked("steps", steps, Count))
        return None if episodes is None else cls("episodes", checked("episodes", episodes, Count))

    def spent(self, steps: int, episodes: int) -> int:
        return steps if self.unit == "steps" else episodes

    def rough_steps(self, episode_steps: float) -> float:
        return self.count * (1 if self.unit == "steps" else episode_steps)

    def next_mark(self, spent: int, marks: int) -> int:
        """Return the first of `marks` evenly spaced positions that lies beyond `spent`."""
        return -(-(spent * marks // self.count + 1) * self.count // marks)

    def __str__(self) -> str:
        return f"{self.count:,} {self.unit}"


@dataclass(frozen=True, kw_only=True)
class Schedule(Settings):
    evaluation_episodes: Episodes = setting(
        None,
        "Greedy episodes in the final evaluation; none is 1,000, or what your budget affords.",
    )
    evaluations: Natural = setting(20, "Evaluations spread evenly over the budget, the final one included.")
    interim_episodes: Episodes = setting(
        None, "Greedy episodes in each earlier one; none is 200, or likewise."
    )
    diagnostics: Count = setting(100, "Intervals of the budget, each with a row of losses and the like.")
    tensorboard: bool = setting(False, "Also log to TensorBoard, in each seed's folder.")
    wandb: bool = setting(False, "Also log to Weights & Biases, as its WANDB_ variables say.")
    save_freq: Natural = setting(0, "Keep the policy every this many episodes; 0 keeps only the latest.")
    render_freq: Natural = setting(0, "Draw every Nth training episode; 0 draws none.")
    render_to: Literal["gif", "window"] = setting(
        "gif", "Write those episodes to the seed's folder, or show them."
    )

    def check(self) -> None:
        if not self.evaluations and (self.evaluation_episodes or self.interim_episodes):
            raise InputError("evaluation_episodes and interim_episodes have no effect when evaluations is 0.")
        if self.render_to == "window" and not self.render_freq:
            raise InputError("render_to has no effect unless render_freq is above 0.")


@dataclass(frozen=True, kw_only=True)
class EnvSettings(Settings):
    max_episode_steps: Natural = setting(
        0, "Truncate episodes at this length; 0 keeps the environment's limit."
    )
    action_parameters: Text = setting(
        "", "Which Boxes each action reads, where the space leaves it open: shared, or such as a,b+c,none."
    )
    memory: bool = setting(False, "Show the agent a summary of the episode so far, beside each observation.")
    env_processes: bool = setting(False, "Step each of the agent's num_envs copies in a process of its own.")
    evaluation_copies: Natural = setting(0, "Copies that evaluate at once; 0 chooses by the environment.")
    measure_units: bool = setting(
        True,
        "Scale your environment's observations and rewards by a trial, where their sizes are far from 1.",
    )


def parse_seeds(seeds: Seeds) -> tuple[int, ...]:
    """Read one seed, several, or text such as "0-7" or "1,3,5-6"."""
    advice = f"seeds must be distinct whole numbers, 0 or more, such as 0-7 or 1,3,5, not {seeds!r}."
    try:
        if isinstance(seeds, str):
            parts: list[Iterable[int]] = [_seed_range(part) for part in seeds.split(",")]
        else:
            parts = [seeds if isinstance(seeds, Iterable) else [seeds]]
        found = tuple(map(operator.index, islice(chain(*parts), MAX_SEEDS + 1)))
    except (TypeError, ValueError, OverflowError):
        raise InputError(advice) from None
    if len(found) > MAX_SEEDS:
        raise InputError(f"A run has at most {MAX_SEEDS:,} seeds.")
    if not found or not 0 <= min(found) <= max(found) < 2**63 or len(set(found)) < len(found):
        raise InputError(advice)
    return found


def _seed_range(text: str) -> range:
    match = re.fullmatch(r"\s*(\d+)(?:-(\d+))?\s*", text)
    if not match or not (seeds := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise ValueError(text)
    return seeds
