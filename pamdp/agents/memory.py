"""A memory for any agent: a fixed summary of the episode so far, appended to each observation.

Nothing in it is learnt, so the agent trains as it would on any task whose observations are enough.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pamdp.agents.base import Agent, Decision
from pamdp.problem import Choices, Mask, Outcome, Problem

# How much of the newest value a trace takes in. At 1 it is that value alone.
OBSERVATION_RATES, ACTION_RATES = np.float32([[1], [0.25]]), np.float32([[1], [0.25]])
SUMMARIES = 4  # the mean, first, lowest and highest observation
VIEWS = 1 + len(OBSERVATION_RATES) + SUMMARIES  # of each observed number, itself included
HALF_AGE = 30  # the step at which the column for the episode's age is midway


class Memory:
    """A row for each copy of the environment: views of its observations, traces of its actions, and its age.

    The traces of observations are given as distances from the present, so a velocity is a column of its own.
    """

    saved = ("rows", "ages")

    def __init__(self, problem: Problem, copies: int) -> None:
        sizes, self._chooser, self._chosen = _choices(problem)
        self._first_flags, self._flags = np.cumsum(sizes) - sizes, problem.mask_size
        seen, done = VIEWS * problem.observation_size, len(ACTION_RATES) * _action_size(problem)
        self.rows, self.ages = np.zeros((copies, seen + done + 1), np.float32), np.zeros(copies, np.int64)
        self._views = self.rows[:, :seen].reshape(copies, VIEWS, -1)
        self._actions = self.rows[:, seen:-1].reshape(copies, len(ACTION_RATES), -1)

    def begin(self, observation: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Wipe the rows whose episodes start with this observation."""
        if starts.any():
            self.rows[starts], self.ages[starts] = 0, 0
            self._views[starts, 0] = observation[starts]
            self._views[starts, -SUMMARIES:] = observation[starts, None]
        return self.rows

    def note(self, action: np.ndarray, parameters: np.ndarray) -> None:
        """Take in a decision, as a flag for each value of each choice and the parameters that were read."""
        action = action.reshape(len(action), -1)
        flags = np.zeros((len(action), self._flags), np.float32)
        np.put_along_axis(flags, self._first_flags + action, 1, axis=1)
        read = (self._chooser < 0) | (action[:, self._chooser] == self._chosen)
        done = np.hstack([flags, np.where(read, parameters.clip(-1, 1), 0)])
        self._actions += ACTION_RATES * (done[:, None] - self._actions)

    def see(self, observation: np.ndarray) -> np.ndarray:
        """Take in the observation that the last decision led to."""
        present, *_, mean, _, lowest, highest = self._views.swapaxes(0, 1)
        distances = self._views[:, 1:-SUMMARIES]
        self.ages += 1
        distances[:] = (1 - OBSERVATION_RATES) * distances + (observation - present)[:, None] / 2
        mean += (observation - mean) / (self.ages[:, None] + 1)
        np.minimum(lowest, observation, out=lowest)
        np.maximum(highest, observation, out=highest)
        present[:], self.rows[:, -1] = observation, self.ages / (self.ages + HALF_AGE)
        return self.rows


class Remembering(Agent):
    """Stands between the loop and an agent, which meets a problem with more observations."""

    saved = ("agent", "memory", "starts")

    def __init__(self, problem: Problem, make_agent: Callable[[Problem], Agent]) -> None:
        self.agent = agent = make_agent(with_memory(problem))
        super().__init__(problem, agent.settings, agent.rng, agent.compiler)
        self.num_envs, self.gauges = agent.num_envs, agent.gauges
        self.numerics = agent.numerics  # type: ignore[method-assign]
        self.policy_saved = tuple(f"agent.{name}" for name in agent.policy_saved)
        self.memory, self.starts = Memory(problem, self.num_envs), np.ones(self.num_envs, np.bool_)
        self._greedy_memory = Memory(problem, 1)

    def act(self, observation: np.ndarray, mask: Mask) -> Decision:
        decision = self.agent.act(self.memory.begin(observation, self.starts).copy(), mask)
        self.memory.note(*decision)
        return decision

    def learn(self, outcome: Outcome) -> None:
        self.starts[:] = outcome.terminated | outcome.truncated
        self.agent.learn(replace(outcome, next_observation=self.memory.see(outcome.next_observation)))

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        if len(observation) != len(self._greedy_memory.rows):
            self._greedy_memory = Memory(self.problem, len(observation))
        memory = self._greedy_memory
        memory.see(observation)
        decision = self.agent.greedy(memory.begin(observation, starts), mask, starts)
        memory.note(*decision)
        return decision

    def warning(self) -> str | None:
        return self.agent.warning()

    def abandon_episode(self) -> None:
        self.starts[:] = True
        self.agent.abandon_episode()


def with_memory(problem: Problem) -> Problem:
    """Return the problem whose observations are a `Memory`'s rows."""
    added = np.ones(Memory(problem, 1).rows.size - problem.observation_size)
    choices = problem.choices and replace(problem.choices, columns=_entity_columns(problem, problem.choices))
    return replace(
        problem,
        observation_low=np.append(problem.observation_low, -added),
        observation_high=np.append(problem.observation_high, added),
        choices=choices,
        remembered=len(added),
    )


def _choices(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `Choices`' sizes, chooser and chosen, also for a problem with one choice."""
    if choices := problem.choices:
        return choices.sizes, choices.chooser, choices.chosen
    return np.array([problem.actions.count]), np.zeros_like(problem.actions.owner), problem.actions.owner


def _action_size(problem: Problem) -> int:
    return problem.mask_size + problem.parameter_size


def _entity_columns(problem: Problem, choices: Choices) -> np.ndarray:
    """Return, for each entity, every view of its observations and every trace of its actions."""
    size, columns = problem.observation_size, choices.columns
    if not len(columns):
        return columns
    widths = np.append(choices.sizes, np.ones(problem.parameter_size, np.int64))
    entity, role = choices.entity.repeat(widths), choices.role.repeat(widths)
    by_role = np.lexsort((role, np.arange(len(role)) >= problem.mask_size, entity))
    own = VIEWS * size + by_role[entity[by_role] >= 0].reshape(len(columns), -1)
    views = [columns + view * size for view in range(VIEWS)]
    return np.hstack(views + [own + trace * len(role) for trace in range(len(ACTION_RATES))])
