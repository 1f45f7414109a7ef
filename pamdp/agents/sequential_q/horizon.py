"""Finding how far ahead to look, from the lengths of episodes and from the steps that were wholly random.

Those steps are a randomised trial: whatever follows them and depends on their actions was caused by them.
"""

import math

import numpy as np
import torch

from pamdp.agents.sequential_q.replay import GreedyChains
from pamdp.problem import USUAL_GAMMA, Outcome, Problem

USUAL_HORIZON = 100  # 1 / (1 − USUAL_GAMMA)
EPISODES_AHEAD = (10, 100)  # the more only if they are long and terminate, or values would grow as much
REVIEW_STEPS, TRIAL_STEPS = 1000, 2000  # random steps between tests, and the most in one
MOST_COLUMNS = 5000  # beyond them, actions are taken to matter
LEAST_EVENTS = 30  # a column that changes less often is too quiet to tell
DOUBT, CERTAINTY = 1e-3, 1e-12  # p-values


class Horizon:
    """Where a clock ends all episodes, haste gains nothing, so the discount can be slight."""

    saved = ("shortest", "longest", "terminates", "myopic", "settled", "count", "places", "masks")

    def __init__(self, problem: Problem, replay: GreedyChains) -> None:
        self._problem, self._replay = problem, replay
        self.shortest = self.longest = 0  # of the episodes that have ended
        self.terminates = False
        self.myopic = False  # whether actions seem to affect only their own reward
        self.settled = bool(problem.pictures) or problem.observation_size + problem.mask_size > MOST_COLUMNS
        self.count, kept = 0, TRIAL_STEPS * (not self.settled)  # of random steps
        self.places = np.zeros(kept, np.int64)  # in the replay
        self.masks = np.ones((kept, problem.mask_size * problem.masked), np.bool_)

    def note(self, random: np.ndarray, mask: np.ndarray, outcome: Outcome) -> None:
        """Take in a step, before the replay does."""
        replay = self._replay
        if outcome.ended and not (self.shortest < self.longest and self.shortest <= USUAL_HORIZON):
            lengths = replay.ages[outcome.terminated | outcome.truncated] + 1
            self.shortest = int(lengths.min(initial=self.shortest or lengths[0]))
            self.longest = int(lengths.max(initial=self.longest))
            self.terminates |= bool(outcome.terminated.any())
        if not self.settled:
            copies, before = np.flatnonzero(random), self.count
            self.count += len(copies)
            slots = np.arange(before, self.count) % TRIAL_STEPS
            self.places[slots] = replay.added + copies
            self.masks[slots] = mask[copies]
            if self.count // REVIEW_STEPS > before // REVIEW_STEPS:
                self._review()

    @property
    def timed(self) -> bool:
        return 0 < self.shortest == self.longest

    @property
    def gamma(self) -> float:
        is_long = self.shortest > USUAL_HORIZON
        ahead = EPISODES_AHEAD[is_long and self.terminates] * self.shortest * (is_long or self.timed)
        return 0.0 if self.myopic else 1 - 1 / ahead if ahead > USUAL_HORIZON else USUAL_GAMMA

    @property
    def needs_chains(self) -> bool:
        """In a short episode that nothing can end early, a chain adds more noise than news."""
        return not self.timed or self.shortest > USUAL_HORIZON

    def _review(self) -> None:
        problem, replay = self._problem, self._replay
        places = self.places[: self.count]
        known = np.flatnonzero((places < replay.added) & (places >= replay.added - len(replay.rows)))
        if len(known) < REVIEW_STEPS // 2:
            return
        batch, later = replay.steps(places[known])
        taken, present = replay.choice(batch), problem.observation_size - problem.remembered
        seen, following = batch.observation[:, :present].numpy(), batch.next_observation[:, :present].numpy()
        ended = batch.discount.numpy() == 0
        moved = np.where((following - seen).std(0) < following.std(0), following - seen, following)
        effects = [moved, later, *([ended] if self.shortest < self.longest else [])]
        effects += [] if taken.next_allowed is None else [taken.next_allowed.numpy()]
        likeness = _likeness(problem, taken.action.numpy(), taken.parameters.numpy(), self.masks[known], seen)
        chance, events = dependence(likeness, np.column_stack(effects))
        # If rewards come only at the end, they may be owed to any earlier action.
        paid_meanwhile = batch.reward.numpy()[~ended].any() or ended.all()
        self.myopic = bool(chance > DOUBT and events >= LEAST_EVENTS and paid_meanwhile)
        self.settled = bool(chance < CERTAINTY)


def dependence(likeness: np.ndarray, effects: np.ndarray) -> tuple[float, float]:
    """Test whether like actions had like [n, E] effects, for each column and for all at once.

    This is HSIC on a centred [n, n] kernel. Return a p-value, and the fewest rows that
    in effect make up a column's variance.
    """
    effects = effects[:, np.ptp(effects, axis=0) > 1e-5 * abs(effects).max(0)]
    if not effects.size:
        return 1.0, math.inf
    effects = ((effects - effects.mean(0)) / effects.std(0)).astype(np.float32)
    freedom = float(np.trace(likeness) ** 2 / np.square(likeness).sum())
    pairs = torch.from_numpy(likeness).clone().fill_diagonal_(0)
    each = torch.from_numpy(effects)
    together = pairs * (each @ each.T)
    sums = torch.cat([(each * (pairs @ each)).sum(0), together.sum()[None]])
    variances = 2 * torch.cat([(each**2 * (pairs**2 @ each**2)).sum(0), together.square().sum()[None]])
    score = float((sums / variances.clamp(min=1e-20).sqrt()).max())
    # Under independence a score is about a standardised χ².
    half = torch.tensor([freedom, max(freedom + score * math.sqrt(2 * freedom), 0)], dtype=torch.float64) / 2
    return len(sums) * float(torch.special.gammaincc(*half)), float(len(effects) / (effects**4).mean(0).max())


def _likeness(
    problem: Problem, action: np.ndarray, parameters: np.ndarray, masks: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Return a kernel on random actions, with a mean of 0 in any state. Pairs in like states count more."""
    sizes = problem.choices.sizes if problem.choices else np.array([problem.actions.count])
    starts, flags = sizes.cumsum() - sizes, torch.zeros(len(seen), problem.mask_size)
    flags.scatter_(1, torch.from_numpy(starts + action.reshape(len(seen), -1).astype(int)), 1)
    allowed = masks if problem.masked else np.ones((1, problem.mask_size), bool)
    chances = allowed / np.add.reduceat(allowed, starts, 1, dtype=np.float32).repeat(sizes, 1)
    centred = flags - torch.from_numpy(chances)
    amounts = torch.from_numpy(np.hstack([parameters, parameters**2 - 1 / 3]))
    likeness = centred @ centred.T + (flags @ flags.T) / len(sizes) * (amounts @ amounts.T)
    states = torch.from_numpy((seen - seen.mean(0)) / (seen.std(0) + 1e-6))
    return (likeness * (0.1 + (-torch.cdist(states, states).square() / max(seen.shape[1], 1)).exp())).numpy()
