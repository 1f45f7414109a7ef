"""Penalties far beyond the ordinary rewards, which sequential Q learns in a network of their own."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Tuple
from helpers import BRIEF, make_agent, play, results

import pamdp
from examples.crane import Crane
from examples.inventory import Inventory
from examples.microgrid import Microgrid

SMALL = BRIEF | {"layers": (32, 32), "cosines": 16, "batch_size": 64, "compile": False}


class Gamble(gymnasium.Env):
    """Action 1 earns a prize of 0 or 1, and loses 1,000 with a chance that is 0 or else 1 in 20."""

    observation_space = Box(0, 1, (2,), np.float64)
    action_space = Tuple((Discrete(2), Box(-1, 1, (1,), np.float64)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.integers(2, size=2).astype(float)
        return self.state, {}

    def step(self, action):
        (prize, danger), (choice, _) = self.state, action
        loss = 1000 * (self.np_random.random() < danger / 20)
        return self.state, float(prize - loss if choice else 0.5), True, False, {}


@pytest.mark.parametrize(
    ("env", "apart"), [(Microgrid, True), (Crane, True), (Inventory, False), ("goal", False)]
)
def test_only_huge_penalties_are_set_apart(env, apart):
    agent, envs = make_agent("sequential-q", env, layers=(4,), initial_memory_threshold=10**6)
    play(agent, envs, 33)
    assert 0.5 < agent.replay.limit < 10 if apart else agent.replay.limit == 0


def test_each_network_is_given_its_own_part_of_the_rewards():
    agent, envs = make_agent(
        "sequential-q", Gamble, layers=(4,), initial_memory_threshold=10**6, batch_size=4000
    )
    play(agent, envs, 33)
    replay, parts = agent.replay, []
    for penalties in (False, True):
        replay.sample(np.random.default_rng(0), penalties)
        parts.append(set(replay.columns(replay.sampled).reward.tolist()))
    assert replay.limit == 2.5  # five times the lower quartile of 0.5s and 1s
    assert parts == [{0, 0.5, 1}, {0, -1000 + 2.5, -999 + 2.5}]


def test_it_takes_a_safe_prize_and_no_rare_risk(tmp_path):
    run = pamdp.train("auto", Gamble, steps=8000, out=tmp_path, **SMALL)
    policy = run.policy()
    assert [policy(np.array(state, float))[0] for state in [(0, 0), (1, 0), (0, 1), (1, 1)]] == [0, 1, 0, 0]
    assert run.scores["return"].item() >= 0.5


def test_a_run_resumes_exactly_from_before_and_after_the_first_penalty(tmp_path):
    whole = pamdp.train("auto", Gamble, steps=1600, out=tmp_path / "whole", **SMALL)
    parts = pamdp.train("auto", Gamble, steps=640, out=tmp_path / "parts", **SMALL)
    for steps in (1280, 1600):
        pamdp.resume(parts, steps=steps, env=Gamble, progress=False)
    assert results(whole.path, 0) == results(parts.path, 0)
