"""The interface between the training loop and an agent."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np

from pamdp.compiling.compiler import Compiler
from pamdp.parts.gauges import Gauges
from pamdp.problem import Mask, Outcome, Problem
from pamdp.settings import Settings

# int64 [N] actions ([N, C] with `Choices`), and float32 [N, P] parameters of all actions, scaled to [-1, 1].
Decision = tuple[np.ndarray, np.ndarray]


class Agent(ABC):
    """One seed's learner. The loop calls `act`, steps the environments, calls `learn`, and repeats.

    Anything else that learning needs, such as unchosen parameters or a phase, the agent remembers itself.
    """

    settings_class: ClassVar[type[Settings]]
    compiles: ClassVar[bool] = False  # whether it uses its `Compiler`
    convolves: ClassVar[bool] = False  # whether it reads `problem.pictures` as pictures
    many_choices: ClassVar[bool] = False  # whether it takes `problem.choices`, and not their product
    reach: ClassVar[float | None] = 10.0  # the largest scaled observation that it copes with; see `Interface`

    # Attribute names for checkpoints: all that changes in training, and the part that `greedy` reads.
    saved: tuple[str, ...]
    policy_saved: tuple[str, ...]

    num_envs = 1

    def __init__(self, problem: Problem, settings: Any, rng: np.random.Generator, compiler: Compiler) -> None:
        """All randomness must come from `rng`. Raise `InputError` for settings that do not fit the task."""
        self.problem, self.settings, self.rng, self.compiler = problem, settings, rng, compiler
        self.gauges = Gauges()  # replace it to report diagnostics; the loop saves it

    @staticmethod
    def numerics() -> AbstractContextManager[None]:
        """Return the context in which the agent is built and called."""
        return nullcontext()

    @classmethod
    def unused_settings(cls, problem: Problem) -> dict[str, str]:
        """Return the settings that a task leaves without effect, and why. Only a new run refuses them."""
        return {}

    @abstractmethod
    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        """Choose, exploring, for float32 [num_envs, D] observations. Copy them to keep them."""

    @abstractmethod
    def learn(self, outcome: Outcome) -> None:
        """Take in the result of the last `act`."""

    @abstractmethod
    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        """Choose without exploring, for any number of environments, and leave training as it was.

        Row i is the same environment from call to call, and `starts[i]` is true at its episode's first step.
        Only a policy with a memory needs that.
        """

    def warning(self) -> str | None:
        """If a budget that ends here has not let learning begin, say why."""
        return None

    @abstractmethod
    def abandon_episode(self) -> None:
        """Forget the episode in progress: the environment could not be put back where it was."""


def of_parameters(problem: Problem, *names: str) -> dict[str, str]:
    """For `unused_settings`: these have an effect only if some action has parameters."""
    return {} if problem.parameter_size else dict.fromkeys(names, "the task's actions have no parameters")


def best_allowed(scores: np.ndarray, mask: Mask) -> np.ndarray:
    """Return the index of each row's highest score, among the actions that the mask allows."""
    return (scores if mask is None else np.where(mask, scores, -np.inf)).argmax(1)
