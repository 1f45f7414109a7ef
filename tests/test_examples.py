"""The examples score what their docstrings say."""

import numpy as np
import pytest

from examples.inventory import Inventory
from examples.microgrid import Microgrid
from examples.offloading import Offloading


def mean_return(env, policy, episodes=200):
    total = 0.0
    for seed in range(episodes):
        observation, ended = env.reset(seed=seed)[0], False
        while not ended:
            action = policy(observation)
            assert seed or env.action_space.contains(action)
            observation, reward, *ends, _ = env.step(action)
            total, ended = total + reward, any(ends)
    return total / episodes


@pytest.mark.parametrize(
    ("env", "digits", "rule", "optimal"),
    [
        (Offloading(), 2, -18.96, -16.98),
        (Offloading(10, 4), 2, -19.51, -16.95),
        (Microgrid(), 2, -26.29, -25.9),
        (Inventory(), 0, -3903, -3718),
    ],
)
def test_the_rule_and_the_optimum(env, digits, rule, optimal):
    assert list(np.round([mean_return(env, env.rule), mean_return(env, env.optimal)], digits)) == [
        rule,
        optimal,
    ]
