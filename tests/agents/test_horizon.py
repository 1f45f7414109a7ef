"""The discount that sequential Q finds, on tasks where it is known what actions can affect."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from helpers import make_agent, play

from examples.channels import Channels
from examples.granary import Granary
from examples.inventory import Inventory
from pamdp.agents.sequential_q.horizon import dependence


class Weather(gymnasium.Env):
    """The weather drifts by itself, and an episode ends by chance. Only `effect` gives an action a future."""

    observation_space = Box(-5, 5, (2,), np.float64)
    action_space = Tuple((Discrete(2), Box(-1, 1, (1,), np.float64)))

    def __init__(self, effect):
        self.effect = effect

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.owed = self.np_random.normal(size=2), 0.0
        return self.state, {}

    def step(self, action):
        choice, (amount,) = action
        push = {"state": amount, "size": amount**2 - 1 / 3, "signed": amount * np.sign(self.state[1])}
        reward = -((amount - self.state[0] / 3) ** 2) + self.owed
        self.owed = choice * (self.effect == "hidden")
        self.state = (
            0.9 * self.state + self.np_random.normal(0, 0.4, 2) + np.array([push.get(self.effect, 0), 0]) / 2
        )
        chance = 0.1 * choice if self.effect == "ending" else 0.05
        return self.state, reward, bool(self.np_random.random() < chance), False, {}


def found(env, steps, **settings):
    agent, envs = make_agent("sequential-q", env, layers=(4,), initial_memory_threshold=10**6, **settings)
    play(agent, envs, steps // agent.num_envs)
    return agent.replay.gamma


@pytest.mark.parametrize("env", [lambda: Weather(None), lambda: Channels(3, 4)])
def test_actions_without_a_future_get_no_discounted_future(env):
    assert found(env, 2100) == 0


@pytest.mark.parametrize("effect", ["state", "size", "signed", "hidden", "ending"])
def test_any_kind_of_effect_keeps_the_usual_horizon(effect):
    assert found(lambda: Weather(effect), 2100) == 0.99


@pytest.mark.parametrize("task", ["goal", "platform", "hard-move-10", "catch-point"])
def test_the_benchmarks_keep_it(task):
    assert found(task, 1100) == 0.99


@pytest.mark.parametrize(("env", "length", "kept"), [(Granary, 160, 0.99), (Inventory, 100, 0.9)])
def test_the_end_of_a_timed_episode_keeps_most_of_its_worth(env, length, kept):
    assert found(env, 8 * length + 8, num_envs=8) ** length == pytest.approx(kept, abs=0.005)


def test_a_chosen_discount_stays():
    assert found(lambda: Weather(None), 2100, gamma=0.9) == 0.9


def test_independent_effects_are_seldom_called_dependent():
    rng, chances = np.random.default_rng(0), []
    for _ in range(200):
        actions = rng.choice(np.float32([-1, 1]), (200, 2))
        chances.append(dependence(actions @ actions.T, rng.exponential(size=(200, 3)))[0])
    assert 0.005 <= np.mean(np.array(chances) < 0.05) <= 0.09
