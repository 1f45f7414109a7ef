"""Random play of an environment, recorded so that another copy can be compared with it."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from pamdp.environments.spaces import Spaces, Step, require_finite
from pamdp.environments.steppers import Chosen, Stepper

LONGEST_TAPE = 1000
Move = int | tuple[list[Chosen], np.ndarray]  # the seed of a reset, or each copy's choice and parameters


def random_play(stepper: Stepper, spaces: Spaces, seed: int) -> Iterator[tuple[Move, Step]]:
    """Yield each of the first copy's resets and steps. The same seed gives the same moves."""
    rng, seeds = np.random.default_rng(seed), count(seed)
    steps = list(stepper.reset([next(seeds)] * stepper.count))
    actions, layout = spaces.actions, spaces.actions.layout  # which the first mask may have decided
    yield seed, _finite(steps[0])
    while True:
        allowed = np.array(
            [np.ones(actions.mask_size) if step.allowed is None else step.allowed for step in steps]
        )
        choices = actions.best(rng.random(allowed.shape) + allowed).tolist()
        parameters = layout.low + (layout.high - layout.low) * rng.random((stepper.count, len(layout.low)))
        steps = list(stepper.step(choices, parameters))
        yield (choices, parameters), _finite(steps[0])
        for copy, step in enumerate(steps):
            if step.terminated or step.truncated:
                steps[copy] = stepper.restart(copy, episode_seed := next(seeds))
                if copy == 0:
                    yield episode_seed, _finite(steps[0])


@dataclass
class Tape:
    moves: list[Move] = field(default_factory=list)
    marks: list[int] = field(default_factory=list)  # a checksum of what each led to

    def add(self, move: Move, step: Step) -> None:
        if len(self.moves) < LONGEST_TAPE:
            self.moves.append(move)
            self.marks.append(_mark(step))

    def is_followed(
        self, stepper: Stepper, length: int, seed_shift: int = 0, meddle: Callable[[], object] = object
    ) -> bool:
        """Make the first moves again on one copy, calling `meddle` before each."""
        for move, mark in zip(self.moves[:length], self.marks, strict=False):
            meddle()
            (step,) = stepper.reset([move + seed_shift]) if isinstance(move, int) else stepper.step(*move)
            if _mark(step) != mark:
                return False
        return True


def _mark(step: Step) -> int:
    allowed = () if step.allowed is None else step.allowed
    return zlib.crc32(np.concatenate([step.observation, allowed, step[2:5]], dtype=np.float64).data)


def _finite(step: Step) -> Step:
    require_finite(step.observation, step.reward)
    return step
