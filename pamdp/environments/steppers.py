"""Ways to step several copies of a Gymnasium environment, which all give each copy's own `Step`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from pamdp.environments.copies import Copy
from pamdp.environments.lookup import Task
from pamdp.environments.spaces import Spaces, Step
from pamdp.errors import InputError
from pamdp.processes.hosts import Host

Chosen = int | list[int]  # an action, or the value of each of several choices


class Stepper(ABC):
    count: int

    def reset(self, seeds: Sequence[int]) -> Iterable[Step]:
        return (self.restart(copy, seed) for copy, seed in enumerate(seeds))

    @abstractmethod
    def restart(self, copy: int, seed: int) -> Step:
        """Begin a copy's next episode."""

    @abstractmethod
    def step(self, choices: Sequence[Chosen], parameters: np.ndarray) -> Iterable[Step]:
        """Step every copy. Use each result before taking the next, which may overwrite it."""

    def replay(self, copy: int, seed: int, moves: np.ndarray) -> Step | None:
        """Return what rows of choices and parameters lead to from the seed, or None if they cannot."""
        return None

    @abstractmethod
    def close(self) -> None: ...


def open_stepper(task: Task, spaces: Spaces, seeds: Mapping[int, int]) -> Stepper:
    """Make the copies of these indices. Each one's constructor draws from its seed."""
    if task.indivisible:
        return VectorStepper(Copy(task, 0, seeds[0]), spaces)
    if task.hosted or (len(seeds) > 1 and (task.settings.env_processes or task.asynchronous)):
        return ProcessStepper(task, spaces, seeds)
    with ExitStack() as stack:
        copies = [stack.enter_context(closing(Copy(task, *each))) for each in seeds.items()]
        stack.pop_all()
    return SerialStepper(copies, spaces)


class SerialStepper(Stepper):
    def __init__(self, copies: Sequence[Copy], spaces: Spaces) -> None:
        self._copies, self._spaces, self.count = copies, spaces, len(copies)

    def restart(self, copy: int, seed: int) -> Step:
        return self._spaces.start(*self._copies[copy].reset(seed))

    def step(self, choices: Sequence[Chosen], parameters: np.ndarray) -> Iterator[Step]:
        return map(self.step_one, range(self.count), choices, parameters)

    def step_one(self, copy: int, choice: Chosen, parameters: np.ndarray) -> Step:
        return self._spaces.step(*self._copies[copy].step(self._spaces.actions.pack(choice, parameters)))

    def replay(self, copy: int, seed: int, moves: np.ndarray) -> Step | None:
        step, starts = self.restart(copy, seed), self._spaces.actions.starts
        choices = moves[:, : starts.size].astype(int).reshape(len(moves), *starts.shape)
        for choice, parameters in zip(choices.tolist(), moves[:, starts.size :], strict=True):
            if step.allowed is not None and not step.allowed[starts + choice].all():
                return None
            if (step := self.step_one(copy, choice, parameters)).terminated or step.truncated:
                return None
        return step

    def close(self) -> None:
        for copy in reversed(self._copies):
            copy.close()


class ProcessStepper(Stepper):
    """A process for each copy, with the results of `SerialStepper`."""

    def __init__(self, task: Task, spaces: Spaces, seeds: Mapping[int, int]) -> None:
        self.count = len(seeds)
        with ExitStack() as stack:
            self._hosts = [
                stack.enter_context(closing(Host(partial(_alone, task, spaces, *each))))
                for each in seeds.items()
            ]
            for host in self._hosts:
                stack.callback(host.dismiss)  # so that they all close at once
            self._stack = stack.pop_all()

    def reset(self, seeds: Sequence[int]) -> list[Step]:
        return self._all("restart", seeds)

    def restart(self, copy: int, seed: int) -> Step:
        return self._hosts[copy].call("restart", 0, seed)

    def step(self, choices: Sequence[Chosen], parameters: np.ndarray) -> list[Step]:
        return self._all("step_one", choices, parameters)

    def replay(self, copy: int, seed: int, moves: np.ndarray) -> Step | None:
        return self._hosts[copy].call("replay", 0, seed, moves)

    def close(self) -> None:
        self._stack.close()

    def _all(self, method: str, *columns: Iterable[Any]) -> list[Step]:
        for host, *arguments in zip(self._hosts, *columns, strict=True):
            host.send(method, 0, *arguments)
        return [host.receive() for host in self._hosts]


def _alone(task: Task, spaces: Spaces, index: int, seed: int) -> SerialStepper:
    return SerialStepper([Copy(task, index, seed)], spaces)


class VectorStepper(Stepper):
    """A vector environment in any autoreset mode. Only a reset of all its copies is seeded."""

    def __init__(self, vector: Copy, spaces: Spaces) -> None:
        self._vector, self._spaces, envs = vector, spaces, vector.env
        self.count, inner = envs.num_envs, envs.unwrapped
        # Gymnasium's two keep their mode in metadata that all vectors of one environment share.
        declared = envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(inner, "autoreset_mode", declared))
        # Without shared memory, an async copy that has been reset resets again in its next step.
        singly = isinstance(inner, SyncVectorEnv) or (
            isinstance(inner, AsyncVectorEnv) and inner.shared_memory
        )
        if self._mode is AutoresetMode.NEXT_STEP and self.count > 1 and not singly:
            vector.close()
            raise InputError(
                f"This {type(inner).__name__} cannot restart one copy without stepping the others. "
                "Make it with num_envs=1 or another autoreset mode, or give a factory of single copies."
            )

    def reset(self, seeds: Sequence[int]) -> list[Step]:
        return [self._spaces.start(*own) for own in self._each(*self._vector.reset(seeds[0]))]

    def restart(self, copy: int, seed: int) -> Step:
        if self._mode is AutoresetMode.NEXT_STEP and self.count == 1:
            observations, *_, infos = self._vector.step(self._batch)
            self._latest = self._each(observations, infos)
        elif self._mode is not AutoresetMode.SAME_STEP:
            options = {"reset_mask": np.arange(self.count) == copy} if self.count > 1 else None
            self._latest = self._each(*self._vector.reset(options=options))
        return self._spaces.start(*self._latest[copy])

    def step(self, choices: Sequence[Chosen], parameters: np.ndarray) -> Iterator[Step]:
        space = self._spaces.actions.space
        empty: Any = create_empty_array(space, self.count)
        self._batch = concatenate(space, list(map(self._spaces.actions.pack, choices, parameters)), empty)
        observations, rewards, terminated, truncated, infos = self._vector.step(self._batch)
        self._latest = self._each(observations, infos)
        for copy, (observation, info) in enumerate(self._latest):
            if self._mode is AutoresetMode.SAME_STEP and (terminated[copy] or truncated[copy]):
                observation, info = info["final_obs"], info.get("final_info", {})
            yield self._spaces.step(observation, rewards[copy], terminated[copy], truncated[copy], info)

    def close(self) -> None:
        self._vector.close()

    def _each(self, observations: Any, infos: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        singles = iterate(self._vector.env.observation_space, observations)
        return [(observation, _own_info(infos, copy)) for copy, observation in enumerate(singles)]


def _own_info(infos: dict[str, Any], copy: int) -> dict[str, Any]:
    """Gymnasium batches each key's values, and marks under `_key` the copies that gave one."""
    return {
        key: _own_info(values, copy) if isinstance(values, dict) else values[copy]
        for key, values in infos.items()
        if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][copy])
    }
