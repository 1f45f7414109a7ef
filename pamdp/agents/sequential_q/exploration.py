"""Exploration by occasional nudges of every size, most of them early in an episode.

Short episodes then try many openings, while long ones keep the greedy runs that their targets are made of.
"""

from dataclasses import dataclass

import numpy as np
import torch

from pamdp.agents.sequential_q.critics import Plan
from pamdp.agents.sequential_q.network import GREEDY
from pamdp.compiling.kernels import kernel
from pamdp.problem import Mask, Problem
from pamdp.settings import Count, Natural, NonNegative, Settings, Share, setting

SMALLEST_NUDGE, LARGEST_NUDGE = 0.01, 0.3  # spreads, where a parameter's range is 2
MANY_ACTIONS, MOST_EXTRA_LEAPS = 256, 5  # with more actions, leaps grow in proportion, up to this factor
LEAST_NOISE, LEVEL_NUDGE, LEVEL_LEAP = 0.1, 0.2, 0.5  # with many choices; see `LevelExploration`
EXPLORING_SHARE = 0.5


@dataclass(frozen=True, kw_only=True)
class NoiseSettings(Settings):
    num_envs: Count = setting(32, "Copies of the environment that step together.")
    nudge_chance: Share = setting(0.07, "The chance that a step's parameters get noise of a random size.")
    opening_chance: Share = setting(0.5, "An episode's ith step adds this over i to that chance.")
    leap_chance: Share = setting(0.04, "The chance that a step redraws about half of what it chooses.")
    random_steps: Natural = setting(3000, "Step t is wholly random with a chance of this over t.")
    jitter: NonNegative = setting(0.005, "The spread of the noise on greedy parameters, whose range is 2.")


class Exploration:
    """Plans how each copy departs from the greedy choice, before the network is asked.

    A copy takes `action` unless that is `GREEDY`, and each parameter becomes `keep` · best + `add`.
    """

    def __init__(self, problem: Problem, settings: NoiseSettings) -> None:
        copies, depth, self._settings = settings.num_envs, problem.most_parameters, settings
        self.action, (self.explores, self.random) = (
            np.zeros(copies, np.float32),
            np.zeros((2, copies), np.bool_),
        )
        self.keep, self.add = np.zeros((2, copies, depth), np.float32)
        self.planned = Plan(*map(torch.from_numpy, (self.action, self.keep, self.add)))
        self._leap_factor = min(max(problem.actions.count / MANY_ACTIONS, 1), MOST_EXTRA_LEAPS)
        self._everything = np.ones((copies, problem.actions.count), np.bool_)
        self._uniform, self._normal = np.zeros((copies, 6 + 2 * depth)), np.zeros((copies, depth))

    def greedy(self, rows: int) -> Plan:
        return Plan(torch.full((rows,), GREEDY), *_unchanged(rows, self.keep.shape[1]))

    def plan(self, rng: np.random.Generator, steps: int, ages: np.ndarray, mask: Mask, myopic: bool) -> None:
        """`ages` are the steps that each copy has taken in its episode. A `myopic` agent has no chains to keep."""
        settings = self._settings
        rng.random(out=self._uniform)
        rng.standard_normal(out=self._normal)
        _plan(
            self._uniform,
            self._normal,
            self._everything if mask is None else mask,
            settings.nudge_chance + myopic + settings.opening_chance / (ages + 1),
            settings.leap_chance * self._leap_factor,
            settings.random_steps / (steps + 1),
            settings.jitter,
            self.action,
            self.keep,
            self.add,
            self.explores,
            self.random,
        )


class LevelExploration:
    """For many choices. An exploring step has noise of one random size on all levels, and redraws a few.

    So each step teaches something about every level. `action` holds Gumbel draws for each choice's values.
    """

    def __init__(self, problem: Problem, settings: NoiseSettings) -> None:
        assert problem.choices
        copies, self._settings, self._count = settings.num_envs, settings, len(problem.choices.sizes)
        self.action = np.zeros((copies, problem.mask_size), np.float32)
        self.keep, self.add = np.zeros((2, copies, len(problem.choices.entity)), np.float32)
        self.explores, self.random = np.zeros((2, copies), np.bool_)
        self.planned = Plan(*map(torch.from_numpy, (self.action, self.keep, self.add)))

    def greedy(self, rows: int) -> Plan:
        return Plan(torch.zeros(rows, self.action.shape[1]), *_unchanged(rows, self.keep.shape[1]))

    def plan(self, rng: np.random.Generator, steps: int, ages: np.ndarray, mask: Mask, myopic: bool) -> None:
        settings, shape, choices = self._settings, self.keep.shape, np.s_[:, : self._count]
        random, explores, size = rng.random((3, len(ages)))
        self.random[:] = random < settings.random_steps / (steps + 1)
        self.explores[:] = self.random | (explores < EXPLORING_SHARE + myopic)
        size = (self.explores * LEAST_NOISE**size)[:, None]
        redrawn = self.random[:, None] | (rng.random(shape) < settings.leap_chance * LEVEL_LEAP * size)
        nudges = np.maximum(LEVEL_NUDGE * size, settings.jitter) * rng.standard_normal(shape)
        self.keep[:], self.add[:] = ~redrawn, np.where(redrawn, rng.uniform(-1, 1, shape), nudges)
        self.add[choices] = np.where(redrawn[choices], 1, size)
        self.action[:] = rng.gumbel(size=self.action.shape)


def _unchanged(rows: int, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ones(rows, levels), torch.zeros(rows, levels)


@kernel
def _plan(
    uniform: np.ndarray,
    normal: np.ndarray,
    allowed: np.ndarray,
    nudge_chances: np.ndarray,
    leap_chance: float,
    random_chance: float,
    jitter: float,
    action: np.ndarray,
    keep: np.ndarray,
    add: np.ndarray,
    explores: np.ndarray,
    is_random: np.ndarray,
) -> None:
    copies, depth = keep.shape
    for copy in range(copies):
        random, leap, nudge, size, redraw, pick = uniform[copy, :6]
        is_random[copy] = random < random_chance
        redraw_chance = 1.0 if is_random[copy] else 0.5 if leap < leap_chance else 0.0
        explores[copy] = redraw_chance > 0 or nudge < nudge_chances[copy]
        spread = SMALLEST_NUDGE * (LARGEST_NUDGE / SMALLEST_NUDGE) ** size if explores[copy] else jitter
        action[copy] = GREEDY
        if redraw < redraw_chance:
            choices = np.flatnonzero(allowed[copy])
            action[copy] = choices[int(pick * len(choices))]
        for level in range(depth):
            redraw, place = uniform[copy, 6 + level], uniform[copy, 6 + depth + level]
            redrawn = redraw < redraw_chance
            keep[copy, level] = not redrawn
            add[copy, level] = 2 * place - 1 if redrawn else spread * normal[copy, level]
