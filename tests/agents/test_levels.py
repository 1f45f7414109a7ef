"""Sequential Q with many choices at once, against enumeration and tasks whose best policy is known."""

from itertools import product

import numpy as np
import pytest
import torch
from choosing import Fixed, Fleet
from gymnasium.spaces import Dict, Discrete, MultiBinary, Tuple
from helpers import BRIEF, make_agent, play, results

import pamdp
from examples.channels import Channels
from pamdp.agents.sequential_q.agent import SequentialQ
from pamdp.agents.sequential_q.critics import Critic, Sheet
from pamdp.agents.sequential_q.levels import LevelNetwork
from pamdp.compiling.compiler import Compiler
from pamdp.compiling.flattening import flattened
from pamdp_envs.actions import ActionSpace

SMALL = {"layers": (16,), "batch_size": 16, "num_envs": 2, "initial_memory_threshold": 20}
LIKE = Dict({f"van_{van}": ActionSpace({"drive": [(0, 1)], "wait": []}) for van in range(2)})
MIXED = Tuple((Discrete(3), LIKE, MultiBinary(1)))


def scrambled(space, seed=0):
    agent, envs = make_agent("sequential-q", lambda: Fixed(space), cosines=9, **SMALL)
    rng = np.random.default_rng(seed)
    for weight in agent.learner.average.parameters():
        weight.copy_(torch.tensor(rng.normal(0, 0.4, weight.shape)))
    return agent, torch.from_numpy(envs.observation[:1])


def every_decision(problem):
    grids = [range(size) for size in problem.choices.sizes] + [np.linspace(-1, 1, 6)] * problem.parameter_size
    return torch.tensor(list(product(*grids)), dtype=torch.float32)


def values(network, observation, decisions, count):
    output = network(observation.expand(len(decisions), -1))
    return output.terms(decisions[:, :count], decisions[:, count:])[1][0], output.best[0]


def choose(agent, critics, observation):
    choice = torch.zeros(1, len(agent.problem.choices.entity))
    sheet = Sheet(observation, torch.zeros(1, 0), choice)
    LevelNetwork.chooser(Compiler(), critics, agent.exploration.greedy(1), sheet)()
    return choice


@pytest.mark.parametrize("space", [LIKE, MIXED, Tuple((Discrete(2), Discrete(5), Discrete(1)))])
@pytest.mark.parametrize("seed", range(2))
def test_choosing_level_by_level_finds_the_best_of_all_combinations(space, seed):
    agent, observation = scrambled(space, seed)
    network, count = agent.learner.average, len(agent.problem.choices.sizes)
    decisions = every_decision(agent.problem)
    each, best = values(network, observation, decisions, count)
    assert each.max() == pytest.approx(best.item(), abs=1e-5) and each.min() < best - 0.01
    choice = choose(agent, [Critic(network, torch.zeros(2))], observation)
    assert choice[0, 0] == decisions[each.argmax(), 0]
    assert values(network, observation, choice, count)[0] > best - 1e-3


def test_a_parameter_that_is_not_read_has_no_effect():
    agent, observation = scrambled(LIKE)
    decisions = torch.tensor([[1, 0, -0.5, 0.2], [1, 0, 0.9, 0.2], [1, 0, 0.9, -0.7]])
    first, second, third = values(agent.learner.average, observation, decisions, 2)[0].tolist()
    assert first == pytest.approx(second, abs=1e-6) and abs(third - second) > 1e-4


def test_the_critic_with_the_wider_range_decides():
    (agent, observation), (other, _) = scrambled(MIXED, 0), scrambled(MIXED, 1)
    networks = agent.learner.average, other.learner.average
    networks[1].load_state_dict(networks[0].state_dict())
    for weight in (networks[1].stages[0].output, networks[1].stages[0].direct):
        weight.neg_()  # so it likes best what the other likes least
    alone = [choose(agent, [Critic(network, torch.zeros(2))], observation)[0, :4] for network in networks]
    assert not torch.equal(*alone)
    for ranges, expected in (((1e4, 1e-4), alone[0]), ((1e-4, 1e4), alone[1])):
        critics = [Critic(own, torch.tensor([-size, 0])) for own, size in zip(networks, ranges, strict=True)]
        assert torch.equal(choose(agent, critics, observation)[0, :4], expected)


def test_like_entities_add_only_their_identities_and_columns():
    few, many = (
        sum(
            map(
                torch.numel,
                make_agent("sequential-q", lambda n=n: Fleet(n), **SMALL)[0].learner.critic.weights,
            )
        )
        for n in (10, 200)
    )
    assert many - few == 190 * (8 + (2 + 3) * 16)  # and the trunk's weights for 2 numbers and 3 flags


def test_radios_learn_to_keep_apart(tmp_path):
    options = {"layers": (48,), "cosines": 24, "batch_size": 64, "update_ratio": 0.125, "random_steps": 1000}
    arguments = {"radios": 3, "channels": 4}
    run = pamdp.train(
        "auto", Channels, env_args=arguments, steps=10_000, compile=False, out=tmp_path, **BRIEF | options
    )
    env, policy, earned = Channels(**arguments), run.policy(), np.zeros(3)
    for seed in range(150):
        for index, act in enumerate((lambda seen: policy(seen, info["action_mask"]), env.rule, env.optimal)):  # noqa: B023
            observation, info = env.reset(seed=seed)
            earned[index] += env.step(act(observation))[1]
    ours, rule, best = earned
    assert ours > rule + 0.7 * (best - rule)


def test_masks_are_obeyed_and_a_run_resumes_exactly(tmp_path):
    def train(name, steps):
        return pamdp.train("auto", Fleet, env_args={"vans": 3}, steps=steps, out=tmp_path / name, **options)

    options = BRIEF | SMALL | {"evaluation_episodes": 2, "interim_episodes": 1, "random_steps": 10}
    whole, half = train("whole", 80), train("halves", 46)
    pamdp.resume(half, steps=80, env=Fleet, progress=False)
    assert results(whole.path, 0) == results(half.path, 0)


def test_compiled_code_agrees_with_eager_code():
    def trained(compiled):
        with SequentialQ.numerics():
            settings = SMALL | {"random_steps": 300, "update_ratio": 0.5}
            agent, envs = make_agent("sequential-q", lambda: Fleet(3), compiled, **settings)
            play(agent, envs, 17)
            agent.replay.added = 10**6
            assert agent.learner.critic.steps == 8
            return flattened(agent.update, agent.learner)[1], agent.act(envs.observation, envs.mask)

    (eager, decision), (compiled, compiled_decision) = trained(False), trained(True)
    torch.testing.assert_close(compiled, eager, rtol=1e-2, atol=5e-4)
    np.testing.assert_array_equal(compiled_decision[0], decision[0])
    np.testing.assert_allclose(compiled_decision[1], decision[1], atol=2e-2)
