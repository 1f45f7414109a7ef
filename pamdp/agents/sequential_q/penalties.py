"""Telling penalties from ordinary rewards, so that each can be learnt at its own scale."""

import numpy as np

from pamdp.agents.sequential_q.replay import GreedyChains

FIRST_REVIEW, REVIEWED_STEPS = 1000, 5000
ORDINARY_SIZES = 5  # times the lower quartile of the rewards' sizes


class Penalties:
    """Looks at the newest rewards after each new low, and whenever the number of steps has doubled."""

    saved = ("lowest", "highest", "reviewed")

    def __init__(self, replay: GreedyChains, ratio: float) -> None:
        self._replay, self._ratio = replay, ratio
        self.lowest, self.highest, self.reviewed = 0.0, 0.0, FIRST_REVIEW // 2

    def limit(self, rewards: np.ndarray) -> float:
        """Take in the step that the replay just did. Return the cost beyond which penalties lie, or 0."""
        added, listed = self._replay.added, rewards.tolist()
        lowest, self.highest = min(listed), max(self.highest, *listed)
        if self._replay.limit:  # a prize may yet show that the penalties are nothing special
            return max(self._replay.limit, self.highest)
        is_due = added >= 2 * self.reviewed or (lowest < self.lowest and added >= FIRST_REVIEW)
        self.lowest = min(lowest, self.lowest)
        if is_due:
            self.reviewed = added if added >= 2 * self.reviewed else self.reviewed
            sizes = np.abs(self._replay.newest_rewards(REVIEWED_STEPS))
            if sizes.any():
                limit = max(ORDINARY_SIZES * float(np.quantile(sizes[sizes > 0], 0.25)), self.highest)
                if self.lowest < -self._ratio * limit:
                    return limit
        return 0.0
