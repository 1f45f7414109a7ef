"""The examples score what their docstrings say."""

import numpy as np
import pytest

from examples.channels import Channels
from examples.courier import Courier
from examples.crane import Crane
from examples.granary import Granary
from examples.inventory import Inventory
from examples.microgrid import Microgrid
from examples.mooring import Mooring
from examples.offloading import Offloading


def mean_return(env, policy, episodes=200):
    """The policy is given all the episode's observations so far."""
    total = 0.0
    for seed in range(episodes):
        seen, ended = [env.reset(seed=seed)[0]], False
        while not ended:
            action = policy(seen)
            assert seed or env.action_space.contains(action)
            observation, reward, *ends, _ = env.step(action)
            seen.append(observation)
            total, ended = total + reward, any(ends)
    return total / episodes


@pytest.mark.parametrize(
    ("env", "digits", "rule", "optimal"),
    [
        (Offloading(), 2, -18.96, -16.98),
        (Offloading(10, 4), 2, -19.51, -16.95),
        (Channels(), 1, 2.2, 19.7),
        (Microgrid(), 2, -26.29, -25.9),
        (Inventory(), 0, -3903, -3718),
    ],
)
def test_the_rule_and_the_optimum(env, digits, rule, optimal):
    assert round(mean_return(env, lambda seen: env.rule(seen[-1])), digits) == rule
    assert round(mean_return(env, lambda seen: env.optimal(seen[-1])), digits) == optimal


@pytest.mark.parametrize(("env", "optimum", "error"), [(Crane(), 13.33, 0.15), (Granary(), 1.25, 0.3)])
def test_an_optimum_that_is_known_in_closed_form(env, optimum, error):
    assert mean_return(env, lambda seen: env.optimal(seen[-1])) == pytest.approx(optimum, abs=error)


def test_mooring():
    env = Mooring()
    assert round(mean_return(env, lambda _: (0, np.zeros(1))), 1) == -26.9
    assert round(mean_return(env, env.optimal), 2) == -3.14


def test_the_courier():
    def recall(seen):
        order = np.max(seen, 0)
        return order[:3].argmax(), order[3:4]

    assert mean_return(Courier(), recall, 20) == 1
    assert mean_return(Courier(5), lambda _: (0, np.array([0.5])), 1000) == pytest.approx(0.25, abs=0.03)
