"""A memory for any agent: a fixed summary of the episode so far, appended to each observation.

Nothing in it is learnt, so the agent trains as it would on a task whose observations are enough.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pamdp.agents.base import Agent, Decision
from pamdp.problem import Choices, Mask, Outcome, Picture, Problem, plain_columns

RATES = np.array([[1], [0.25]], np.float32)  # how much of the newest value a trace takes in
TRACES, SUMMARIES = len(RATES), 4  # the latter are the mean, first, lowest and highest observation
HALF_AGE = 30  # the step at which the column for the episode's age is 0.5


class Memory:
    """For each copy of the environment: views of its observations, traces of its actions, and its age.

    An observation's traces are kept as its lead over them, so that a velocity is a column of its own.
    Of a picture only the previous frame is kept, which follows it as more channels.
    """

    saved = ("frames", "views", "actions", "ages")

    def __init__(self, problem: Problem, copies: int) -> None:
        self._plain, self._shown = plain_columns(problem.observation_size, problem.pictures), _shown(problem)
        sizes, self._chooser, self._chosen = _choices(problem)
        self._first_flags, self._flag_count = sizes.cumsum() - sizes, problem.mask_size
        self.frames = np.zeros((copies, 2, problem.observation_size), np.float32)  # now, and before
        self.views = np.zeros((copies, TRACES + SUMMARIES, len(self._plain)), np.float32)
        self.actions = np.zeros((copies, TRACES, problem.mask_size + problem.parameter_size), np.float32)
        self.ages = np.zeros((copies, 1), np.float32)

    def rows(self) -> np.ndarray:
        """Return what the agent observes. The added columns lie in [-1, 1] if the observations do."""
        frames, *kept = (part.reshape(len(part), -1) for part in (self.frames, self.views, self.actions))
        return np.hstack([frames.take(self._shown, 1), *kept, self.ages / (self.ages + HALF_AGE)])

    def begin(self, observation: np.ndarray, starts: np.ndarray) -> None:
        """Wipe the copies whose episodes start with this observation."""
        if starts.any():
            first = self.frames[starts] = observation[starts, None]
            self.views[starts, TRACES:] = first[..., self._plain]
            self.views[starts, :TRACES] = self.actions[starts] = self.ages[starts] = 0

    def note(self, action: np.ndarray, parameters: np.ndarray) -> None:
        """Take in a decision, as a flag for each value of each choice and the parameters that were read."""
        action = action.reshape(len(action), -1)
        flags = np.zeros((len(action), self._flag_count), np.float32)
        np.put_along_axis(flags, self._first_flags + action, 1, axis=1)
        read = (self._chooser < 0) | (action[:, self._chooser] == self._chosen)
        done = np.hstack([flags, np.where(read, parameters.clip(-1, 1), 0)])
        self.actions += RATES * (done[:, None] - self.actions)

    def see(self, observation: np.ndarray) -> None:
        """Take in the observation that the last decision led to."""
        self.frames[:, 1], self.frames[:, 0] = self.frames[:, 0], observation
        self.ages += 1
        now, before = self.frames[..., self._plain].swapaxes(0, 1)
        leads, (mean, _, lowest, highest) = self.views[:, :TRACES], self.views[:, TRACES:].swapaxes(0, 1)
        leads[:] = (1 - RATES) * leads + (now - before)[:, None] / 2
        mean += (now - mean) / (self.ages + 1)
        np.minimum(lowest, now, out=lowest)
        np.maximum(highest, now, out=highest)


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
        self.memory.begin(observation, self.starts)
        decision = self.agent.act(self.memory.rows(), mask)
        self.memory.note(*decision)
        return decision

    def learn(self, outcome: Outcome) -> None:
        self.memory.see(outcome.next_observation)
        self.starts[:] = outcome.terminated | outcome.truncated
        self.agent.learn(replace(outcome, next_observation=self.memory.rows()))

    def greedy(self, observation: np.ndarray, mask: Mask, starts: np.ndarray) -> Decision:
        if len(observation) != len(self._greedy_memory.ages):
            self._greedy_memory = Memory(self.problem, len(observation))
        memory = self._greedy_memory
        memory.see(observation)
        memory.begin(observation, starts)
        decision = self.agent.greedy(memory.rows(), mask, starts)
        memory.note(*decision)
        return decision

    def warning(self) -> str | None:
        return self.agent.warning()

    def abandon_episode(self) -> None:
        self.starts[:] = True
        self.agent.abandon_episode()


def with_memory(problem: Problem) -> Problem:
    """Return the problem whose observations are a `Memory`'s rows."""
    shown, choices = _shown(problem), problem.choices
    added, places = np.ones(Memory(problem, 1).rows().size - len(shown)), shown.argsort()
    return replace(
        problem,
        observation_low=np.append(problem.observation_low.take(shown, mode="wrap"), -added),
        observation_high=np.append(problem.observation_high.take(shown, mode="wrap"), added),
        image_shape=None,
        pictures=tuple(_two_frames(picture, int(places[picture.start])) for picture in problem.pictures),
        choices=choices and replace(choices, columns=_entity_columns(problem, choices, places)),
        remembered=len(added),
    )


def _shown(problem: Problem) -> np.ndarray:
    """Index an observation and the previous one, end to end, so that each picture's two frames adjoin."""
    size = problem.observation_size
    shown = np.arange(size)
    for picture in reversed(problem.pictures):
        shown = np.insert(shown, picture.columns.stop, size + shown[picture.columns])
    return shown


def _two_frames(picture: Picture, start: int) -> Picture:
    return Picture(picture.label, start, (2, *picture.shape), (0, *(1 + axis for axis in picture.axes)))


def _choices(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `Choices`' sizes, chooser and chosen, also for a problem with one choice."""
    if choices := problem.choices:
        return choices.sizes, choices.chooser, choices.chosen
    return np.array([problem.actions.count]), np.zeros_like(problem.actions.owner), problem.actions.owner


def _entity_columns(problem: Problem, choices: Choices, places: np.ndarray) -> np.ndarray:
    """Return each entity's observations, which are now at `places`, their views, and its actions' traces."""
    if not (count := len(choices.columns)):
        return choices.columns
    memory, plain = Memory(problem, 1), plain_columns(problem.observation_size, problem.pictures)
    views = len(places) + np.arange(memory.views.size).reshape(memory.views.shape[1:])
    traces = len(places) + views.size + np.arange(memory.actions.size).reshape(TRACES, -1)
    widths = np.append(choices.sizes, np.ones(problem.parameter_size, np.int64))
    entity, role = choices.entity.repeat(widths), choices.role.repeat(widths)
    by_role = np.lexsort((role, np.arange(len(role)) >= problem.mask_size, entity))
    own = by_role[entity[by_role] >= 0].reshape(count, -1)
    return np.hstack(
        [places[choices.columns], *views[:, plain.searchsorted(choices.columns)], *traces[:, own]]
    )
