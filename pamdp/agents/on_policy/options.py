"""The options of all of a problem's choices, end to end, and arithmetic within each choice."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pamdp.problem import Choices, Problem


def choices_of(problem: Problem) -> Choices:
    """A problem without `choices` has one, whose actions own the parameters."""
    if problem.choices:
        return problem.choices
    owner, none = problem.actions.owner, np.full(1 + problem.parameter_size, -1)
    sizes, columns = np.array([problem.actions.count]), np.zeros((0, 0), np.int64)
    return Choices(sizes, np.zeros_like(owner), owner, none, none, columns)


def picked(values: Tensor, index: np.ndarray) -> Tensor:
    """Return `values[:, index]`. It avoids a needless gather, which would compile to slower code."""
    if np.array_equal(index, np.arange(values.shape[1])):
        return values
    return values.expand(-1, len(index)) if values.shape[1] == 1 else values[:, torch.tensor(index)]


class Options:
    """The K options of C choices. Choices within twice each other's size are padded to one table.

    So there are few tables however many choices there are, and together they have under 2K cells.
    """

    def __init__(self, choices: Choices) -> None:
        self._choices, sizes = choices, choices.sizes
        self.choice = np.repeat(np.arange(len(sizes)), sizes)  # [K], that each option belongs to
        first = sizes.cumsum() - sizes
        self.value = np.arange(sizes.sum()) - first[self.choice]  # [K], within its choice

        band = np.ceil(np.log2(sizes))
        self._tables = []  # of options, with -1 as padding
        for members in (band == each for each in np.unique(band)):
            values = np.arange(sizes[members].max())
            self._tables.append(np.where(values < sizes[members, None], first[members, None] + values, -1))
        cells = np.concatenate([table.ravel() for table in self._tables])
        self._cell_of_option = cells.argsort()[-len(self.choice) :]
        self._row_of_choice = band.argsort(kind="stable").argsort()

    def log_softmax(self, logits: Tensor) -> Tensor:
        return picked(self._by_table(lambda rows: rows.log_softmax(2), logits), self._cell_of_option)

    def best(self, scores: Tensor) -> Tensor:
        """Turn [batch, K] scores into [batch, C] actions."""
        return picked(self._by_table(lambda rows: rows.argmax(2), scores), self._row_of_choice)

    def taken(self, action: Tensor) -> Tensor:
        """Return which options [batch, C] actions take, as bool [batch, K]."""
        return picked(action, self.choice) == torch.tensor(self.value)

    def read(self, action: Tensor) -> Tensor:
        """Return which parameters the environment reads with these actions, as bool [batch, P]."""
        chooser, chosen = self._choices.chooser, self._choices.chosen
        return (picked(action, chooser) == torch.tensor(chosen)) | torch.tensor(chooser < 0)

    def _by_table(self, function: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
        results = []
        for table in self._tables:
            rows = picked(values, table.ravel()).unflatten(1, table.shape)
            results.append(function(rows.masked_fill(torch.tensor(table < 0), -torch.inf)).flatten(1))
        return torch.cat(results, 1)
