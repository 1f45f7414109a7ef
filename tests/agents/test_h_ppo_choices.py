"""H-PPO with many choices at once, against torch's distributions and tasks with a known best policy."""

import numpy as np
import pytest
import torch
from choosing import Fleet
from helpers import BRIEF, results
from torch.distributions import Categorical, Normal

import pamdp
from pamdp.agents.on_policy.distribution import Hybrid
from pamdp.agents.on_policy.options import Options
from pamdp.agents.on_policy.ppo import HPPO, HPPOSettings
from pamdp.compiling.compiler import Compiler
from pamdp.compiling.fingerprint import fingerprint
from pamdp.problem import Choices, Outcome, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

QUICK = {"layers": (16,), "num_envs": 64, "rollout_steps": 2, "batch_size": 128, "epochs": 4}


@pytest.fixture(autouse=True)
def numerics():
    with HPPO.numerics():
        yield


def unlike(sizes, chooser=(), chosen=()):
    none = np.full(len(sizes) + len(chooser), -1)
    return Choices(
        *(np.array(each, int) for each in (sizes, chooser, chosen)), none, none, np.zeros((0, 0), int)
    )


def users(columns, compiled=False, **settings):
    """Return an agent for users who each have a choice of two, and a parameter."""
    count, none = len(columns), np.full(len(columns), -1)
    entity, role = np.tile(np.arange(count), 2), np.zeros(2 * count, int)
    choices = Choices(np.full(count, 2), none, none, entity, role, columns)
    actions = ActionLayout.of(ActionSpace({"all": [(-1, 1)] * count}))
    problem = Problem(-np.ones(count), np.ones(count), actions, choices=choices)
    return HPPO(problem, HPPOSettings(**QUICK | settings), np.random.default_rng(0), Compiler(compiled))


def learnt(agent, steps, wanted):
    """Pay for each user's choice being `wanted(observation)`. Return the share that is right in the end."""
    rng, shape = np.random.default_rng(1), (agent.num_envs, agent.problem.observation_size)
    ends = np.ones(agent.num_envs, bool)
    for _ in range(steps):
        observation = np.float32(rng.choice([-1, 1], shape))
        right = agent.act(observation, None)[0] == wanted(observation)
        agent.learn(Outcome(observation, right.mean(1) - 0.5, ends, ~ends, np.ones(len(ends))))
    observation = np.float32(rng.choice([-1, 1], shape))
    return (agent.greedy(observation, None, ends)[0] == wanted(observation)).mean()


def test_choices_of_any_sizes_are_masked_categoricals_and_only_read_parameters_count():
    sizes, rng = [3, 9, 1, 2, 4, 13, 3], np.random.default_rng(0)
    logits, mean, normal = (torch.tensor(rng.normal(size=(50, width))) for width in (35, 3, 3))
    exponential, log_std = torch.tensor(rng.exponential(size=(50, 35))), torch.tensor([0.0, 1, -1])
    allowed = torch.tensor(rng.random((50, 35)) < 0.6)
    allowed[:, np.cumsum(sizes) - 1] = True
    policy = Hybrid.of(logits, mean, log_std, Options(unlike(sizes, [4, -1, 0], [3, -1, 2])), allowed)
    action, parameters = policy.sample(exponential, normal)

    each = [Categorical(logits=own) for own in logits.masked_fill(~allowed, -torch.inf).split(sizes, 1)]
    races = zip(each, exponential.split(sizes, 1), strict=True)
    assert action.T.tolist() == [(times / own.probs).argmin(1).tolist() for own, times in races]
    assert policy.likeliest()[0].T.tolist() == [own.mode.tolist() for own in each]
    gaussian = Normal(mean, log_std.exp())
    read = torch.stack([action[:, 4] == 3, torch.ones(50, dtype=bool), action[:, 0] == 2], 1)
    of_choices = sum(own.log_prob(taken) for own, taken in zip(each, action.T, strict=True))
    expected = torch.stack([of_choices, (gaussian.log_prob(parameters) * read).sum(1)], 1)
    torch.testing.assert_close(policy.log_probabilities(action, parameters), expected, atol=1e-5, rtol=0)
    entropy = sum(own.entropy() for own in each) + (gaussian.entropy() * read).sum(1)
    torch.testing.assert_close(policy.entropy(action), entropy, atol=1e-5, rtol=0)


def test_the_work_grows_with_the_sum_of_the_sizes():
    def operations(sizes):
        return len(fingerprint(Options(unlike(sizes)).log_softmax, [torch.zeros(1, sum(sizes))]))

    assert operations([2, 3, 4] * 66) == operations([2, 3, 4] * 2)
    assert sum(table.size for table in Options(unlike([1000, *range(1, 200)]))._tables) < 2 * 20_900


@pytest.mark.parametrize("options", [{}, {"separate_actors": True}, {"shared_network": True}], ids=str)
def test_like_entities_learn_from_each_other(options):
    agent = users(np.arange(200)[:, None], learning_rate_actor=0.003, **options)
    assert learnt(agent, 8, lambda observation: observation > 0) > 0.95


def test_without_columns_that_takes_far_longer():
    agent = users(np.zeros((200, 0), int), learning_rate_actor=0.003)
    assert learnt(agent, 8, lambda observation: observation > 0) < 0.6


def test_wrong_columns_and_unlike_needs_are_overcome():
    agent = users(np.array([[1], [2], [3], [0]]), learning_rate_actor=0.01)
    assert learnt(agent, 60, lambda observation: observation * [1, -1, 1, -1] > 0) > 0.9


def test_compiled_code_learns_as_eager_code_does():
    agents = [users(np.arange(200)[::-1, None].copy(), compiled) for compiled in (False, True)]
    for agent in agents:
        learnt(agent, 2, lambda observation: observation > 0)
    torch.testing.assert_close(*(agent.networks.state_dict() for agent in agents), atol=1e-4, rtol=0)


def test_a_fleet_with_masks_is_learnt_and_resumed(tmp_path):
    options = BRIEF | QUICK | {"num_envs": 4, "rollout_steps": 32, "learning_rate_actor": 0.01}
    options |= {"evaluation_episodes": 2, "interim_episodes": 1, "env_args": {"vans": 4}}
    whole = pamdp.train("h-ppo", Fleet, steps=600, out=tmp_path / "whole", **options)
    part = pamdp.train("h-ppo", Fleet, steps=500, out=tmp_path / "part", **options)
    assert results(pamdp.resume(part, steps=600, progress=False).path, 0) == results(whole.path, 0)
    assert whole.scores["return"][0] == 3.5
