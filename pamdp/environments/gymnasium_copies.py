"""Any Gymnasium environment behind the interface of `pamdp_envs.simulator.Simulator`, with masks."""

from array import array
from typing import Any

import numpy as np

from pamdp.compiling.kernels import kernel
from pamdp.environments.scaling import Scaling
from pamdp.environments.spaces import Step, require_finite
from pamdp.environments.steppers import Stepper
from pamdp.seeding import SEED_LIMIT, copy_seed


class GymnasiumCopies:
    """Steps its copies, and restarts each as it finishes.

    An environment's insides cannot be saved. But each episode has its own seed, so playing its actions again
    brings any repeatable environment back to the same point.
    """

    def __init__(self, stepper: Stepper, scaling: Scaling) -> None:
        self.stepper, self._scaling, self._seed, count = stepper, scaling, 0, stepper.count
        self.observation, self.next_observation = np.zeros((2, count, scaling.observations.size))
        self.reward, self.success = np.zeros((2, count))
        self.terminated, self.truncated = np.zeros((2, count), np.bool_)
        self.ticks, self.episodes = np.ones(count, np.int64), np.zeros(count, np.int64)
        self.mask, self.next_mask = np.ones((2, count, scaling.problem.mask_size), np.bool_)
        self.histories = [array("d") for _ in range(count)]
        self._masked = scaling.problem.masked
        self.saved = ("observation", "episodes", "histories", *["mask"] * self._masked)

    def reset(self, seed: int) -> None:
        self._seed = seed
        self.episodes += 1
        starts = self.stepper.reset([self.episode_seed(copy) for copy in range(self.stepper.count)])
        for copy, start in enumerate(starts):
            self._begin(copy, start)

    def advance(self, action: np.ndarray, parameters: np.ndarray) -> None:
        if not _finite(parameters):
            raise ValueError(f"The action's parameters are not finite: {parameters}.")
        choices, ended = action.tolist(), []
        record: Any = array.append if action.ndim == 1 else array.extend
        for copy, step in enumerate(self.stepper.step(choices, parameters)):
            history = self.histories[copy]
            record(history, choices[copy])
            history.frombytes(parameters[copy].tobytes())
            self.next_observation[copy], allowed, self.reward[copy], terminated, truncated, ticks, success = (
                step
            )
            self.terminated[copy], self.truncated[copy], self.ticks[copy] = terminated, truncated, ticks
            if self._masked:
                self.mask[copy] = self.next_mask[copy] = True if allowed is None else allowed
            if terminated or truncated:
                self.success[copy] = success
                ended.append(copy)
        if not _keep_if_finite(self.next_observation, self.reward, self.observation):
            require_finite(self.next_observation, self.reward)
        for copy in ended:
            self.episodes[copy] += 1
            self._begin(copy, self.stepper.restart(copy, self.episode_seed(copy)))

    def catch_up(self) -> bool:
        """Replay the episodes in progress. If any goes otherwise, restart all and say no."""
        if all(self._replays(copy) for copy in range(self.stepper.count)):
            return True
        self.reset(self._seed)
        return False

    def episode_seed(self, copy: int) -> int:
        seed = copy_seed(self._seed, copy, self.episodes[copy])
        return seed % SEED_LIMIT if self._scaling.interface.rules > 1 else seed

    def _replays(self, copy: int) -> bool:
        width = self._scaling.actions.starts.size + self._scaling.problem.parameter_size
        moves = np.array(self.histories[copy]).reshape(-1, width)
        reached = self.stepper.replay(copy, self.episode_seed(copy), moves)
        if reached is None or not np.array_equal(reached.observation, self.observation[copy]):
            return False
        return reached.allowed is None or np.array_equal(reached.allowed, self.mask[copy])

    def _begin(self, copy: int, start: Step) -> None:
        del self.histories[copy][:]
        self.observation[copy] = start.observation
        require_finite(start.observation, start.reward)
        if self._masked:
            self.mask[copy] = start.allowed


@kernel
def _finite(values: np.ndarray) -> bool:
    finite = True
    for value in values.flat:
        finite &= np.isfinite(value)
    return finite


@kernel
def _keep_if_finite(observation: np.ndarray, reward: np.ndarray, out: np.ndarray) -> bool:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = observation[row, column]
    return _finite(observation) and _finite(reward)
