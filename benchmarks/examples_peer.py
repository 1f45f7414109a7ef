"""Stable-Baselines3's PPO on two of the examples, with its defaults and `VecNormalize`.

python -m benchmarks.examples_peer

Run it from the repository's root, with a Python that has stable-baselines3 and scipy. PPO takes no hybrid
actions, so it acts in a flat Box: a score for each value of each choice, and then the parameters.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from examples.microgrid import Microgrid
from examples.offloading import Offloading

CASES = {
    "offloading 10 x 4": (partial(Offloading, users=10, servers=4), 200_000),
    "microgrid, penalty 1,000": (partial(Microgrid, penalty=1000), 100_000),
}
SEEDS, EPISODES = 5, 200


class FlatActions(gymnasium.ActionWrapper):
    """For Tuple(choices of one size, Box). Each choice takes the value with the highest score."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._choices, self._box = env.action_space
        self.action_space = gymnasium.spaces.Box(-1, 1, (gymnasium.spaces.flatdim(env.action_space),))

    def action(self, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, parameters = np.split(action, [-self._box.low.size])
        chosen = scores.reshape(*self._choices.shape, -1).argmax(-1)
        return chosen, self._box.low + (parameters + 1) / 2 * (self._box.high - self._box.low)


def train_and_score(make: Callable[[], gymnasium.Env], steps: int, seed: int) -> float:
    """Return the mean greedy return from reset seeds 0-199, on which the examples' optima are measured."""
    normalised = VecNormalize(DummyVecEnv([lambda: FlatActions(make())]))
    model = PPO("MlpPolicy", normalised, seed=seed).learn(steps)
    env, total = FlatActions(make()), 0.0
    for episode in range(EPISODES):
        observation, ended = env.reset(seed=episode)[0], False
        while not ended:
            action, _ = model.predict(normalised.normalize_obs(observation), deterministic=True)
            observation, reward, *ends, _ = env.step(action)
            total, ended = total + float(reward), any(ends)
    return total / EPISODES


if __name__ == "__main__":
    torch.set_num_threads(1)
    for seed in range(SEEDS):
        for name, (make, steps) in CASES.items():
            began = time.process_time()
            mean_return = train_and_score(make, steps, seed)
            print(
                f"{name}, seed {seed}: {mean_return:.2f} in {time.process_time() - began:.0f} CPU s",
                flush=True,
            )
