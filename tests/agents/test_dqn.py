"""DQN beside torch's own layers, loss and Adam, and on tasks with known answers."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete
from helpers import BRIEF, SMALL, make_agent, play, results
from torch import nn

import pamdp
from pamdp.agents.dqn.agent import REPLAYS, DQNSettings


class Corridor(gymnasium.Env):
    """Action 0 moves on, and pays 1 after the third cell. Action 1 quits for 0.1. Action 2 pays 5 and quits,
    but the mask forbids it after the first cell, where it pays nothing.
    """

    observation_space, action_space = Discrete(4), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {"action_mask": np.ones(3, np.int8)}

    def step(self, action):
        assert action != 2 or self.cell == 0
        self.cell += int(action == 0)
        reward = [float(self.cell == 3), 0.1, 5.0 * (self.cell > 0)][action]
        return self.cell, reward, action > 0 or self.cell == 3, False, {"action_mask": np.int8([1, 1, 0])}


class Spot(gymnasium.Env):
    """One step. The action says which half of a noisy picture is the brighter."""

    action_space = Discrete(2)

    def __init__(self, shape):
        self.observation_space = Box(0, 255, shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.half = self.np_random.integers(2)
        self.picture = self.np_random.integers(100, size=self.observation_space.shape, dtype=np.uint8)
        np.array_split(self.picture, 2)[self.half][:] += 150
        return self.picture, {}

    def step(self, action):
        return self.picture.copy(), float(action == self.half), True, False, {}


gymnasium.register("MaskedCorridor-v0", Corridor)
gymnasium.register("Spot-v0", Spot, kwargs={"shape": (36, 44, 3)})
gymnasium.register("SmallSpot-v0", Spot, kwargs={"shape": (8, 6, 3)})


def torch_network(weights, *convolutions):
    sizes = [matrix.shape for matrix in weights[::2] if matrix.ndim == 2]
    layers = [layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())]
    network = nn.Sequential(*convolutions, *layers[:-1])
    for own, given in zip(network.parameters(), weights, strict=True):
        own.data.copy_(given.T if given.ndim == 2 else given)
    return network


@pytest.mark.parametrize(
    ("compiled", "options"),
    [
        (False, {"double": False}),
        (False, {"double": True, "n_step": 3, "clip_error": 0, "clip_grad": 0}),
        (True, {"double": True, "replay": "prioritised"}),
    ],
    ids=str,
)
def test_updates_follow_the_papers(compiled, options):
    settings = {"layers": (16,), "batch_size": 16, "initial_memory_threshold": 40, "update_ratio": 1}
    settings |= {"learning_rate": 0.05, "adam_epsilon": 1e-3, "clip_grad": 0.1, "clip_error": 0.9}
    agent, envs = make_agent("dqn", "Taxi-v4", compiled, target_update_steps=4, **settings | options)
    settings, replay, critic = agent.settings, agent.learner.replay, agent.learner.critic
    network = torch_network(critic.weights)
    adam = torch.optim.Adam(network.parameters(), 0.05, eps=1e-3)
    play(agent, envs, 39)
    for step in range(40, 47):
        play(agent, envs, 1)
        if step % 4 == 0:
            target_network = copy.deepcopy(network)
        (state, action, following, reward, discount), allowed = replay.columns(*replay.sampled)
        chooser = network if settings.double else target_network
        best = torch.where(allowed, chooser(following), -1e9).argmax(1, keepdim=True)
        target = reward + discount * target_network(following).gather(1, best)[:, 0].detach()
        value = network(state).gather(1, action.long())[:, 0]
        losses = nn.HuberLoss("none", settings.clip_error or 1e9)(value, target)
        adam.zero_grad()
        (loss := (replay.importance * losses).mean()).backward()
        norm = nn.utils.clip_grad_norm_(network.parameters(), settings.clip_grad or 1e9)
        adam.step()
        torch.testing.assert_close(replay.errors, value - target, atol=1e-4, rtol=0)
        assert agent.gauges.take()[:9:3] == pytest.approx(
            [loss.item(), value.mean().item(), norm.item()], abs=1e-4
        )
    torch.testing.assert_close(
        torch_network(critic.weights).state_dict(), network.state_dict(), atol=1e-4, rtol=0
    )


def test_unscaled_observations_are_the_environments_own():
    agent, envs = make_agent("dqn", "CartPole-v1", scale_observations=False)
    critic, raw = agent.learner.critic, torch.tensor(envs.copies.observation, dtype=torch.float32)
    values = agent.learner.values(critic.network, torch.from_numpy(envs.observation))
    torch.testing.assert_close(values, torch_network(critic.weights)(raw))


def test_the_convolutions_can_be_mnihs():
    agent, envs = make_agent("dqn", "Spot-v0", convolutions="mnih", **SMALL)
    layers = [nn.Conv2d(3, 32, 8, 4), nn.Conv2d(32, 64, 4, 2), nn.Conv2d(64, 64, 3, 1)]
    rectified = [part for layer in layers for part in (layer, nn.ReLU())]
    critic, observation = agent.learner.critic, torch.from_numpy(envs.observation)
    expected = torch_network(critic.weights, *rectified, nn.Flatten())(observation.view(1, 3, 36, 44))
    torch.testing.assert_close(agent.learner.values(critic.network, observation), expected)


@pytest.mark.parametrize("env", ["Spot-v0", "SmallSpot-v0"])
def test_it_learns_from_images(env, tmp_path):
    run = pamdp.train("dqn", env, steps=150, out=tmp_path, **BRIEF | SMALL)
    assert run.scores["return"][0] == 1


@pytest.mark.parametrize("replay", REPLAYS)
def test_values_reach_the_discounted_returns_of_allowed_actions(replay):
    options = {"gamma": 0.5, "update_ratio": 1, "target_update_steps": 20, "learning_rate": 0.01}
    agent, envs = make_agent("dqn", "MaskedCorridor-v0", replay=replay, **SMALL | options)
    network, cells = agent.learner.critic.network, torch.eye(4)[:3]
    network.layers[-1].bias[2] = 3  # a bait, which no update corrects in the cells where it is forbidden
    play(agent, envs, 400)
    values = agent.learner.values(network, cells).numpy()
    np.testing.assert_allclose(values[:, :2], [[0.25, 0.1], [0.5, 0.1], [1, 0.1]], atol=0.03)
    assert values[1:, 2].max() > 0.5


@pytest.mark.parametrize("replay", REPLAYS)
@pytest.mark.parametrize("env", ["Taxi-v4", "FrozenLake-v1", "SmallSpot-v0"])
def test_resuming_is_exact_before_and_after_the_memory_fills(replay, env, tmp_path):
    options = BRIEF | SMALL | {"replay": replay, "replay_memory_size": 50, "n_step": 3, "update_every": 7}
    options |= {"target_update_steps": 30, "evaluation_episodes": 1, "interim_episodes": 1}
    whole = pamdp.train("dqn", env, steps=220, out=tmp_path / "whole", **options)
    pieces = pamdp.train("dqn", env, steps=33, out=tmp_path / "pieces", **options)
    for steps in (200, 220):
        pamdp.resume(pieces, steps=steps, progress=False)
    assert results(whole.path, 0) == results(pieces.path, 0)


@pytest.mark.parametrize(
    ("ratio", "every", "expected"),
    [(0.75, 1, [0, 1, 1, 1, 0, 1, 1, 1]), (2.5, 1, [2, 3] * 4), (0.5, 3, [0, 0, 1, 0, 0, 2, 0, 0])],
)
def test_fractions_of_updates_carry_over(ratio, every, expected):
    settings = DQNSettings(update_ratio=ratio, update_every=every, batch_size=1, initial_memory_threshold=0)
    assert [settings.updates_due(steps) for steps in range(1, 9)] == expected


def test_epsilon_falls_with_steps_after_the_random_ones():
    settings = DQNSettings(random_steps=10, epsilon_initial=0.6, epsilon_final=0.2, epsilon_decay_steps=40)
    assert [settings.epsilon(steps) for steps in (9, 10, 30, 99)] == pytest.approx([1, 0.5, 0.3, 0.2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"priority_exponent": 0.5}, "priority_exponent has no effect"),
        ({"grid_points": 5}, "grid_points has no effect"),
        ({"replay_memory_size": 999}, "must be at least"),
        ({"layers": (10**7, 10**7)}, "GB of memory"),
    ],
)
def test_refusals(options, message, tmp_path):
    with pytest.raises(pamdp.InputError, match=message):
        pamdp.train("dqn", "CartPole-v1", out=tmp_path, **options)


@pytest.mark.parametrize("agent", ["dqn", "actor-critic"])
@pytest.mark.parametrize(
    ("points", "message"),
    [(100, "10,200 actions here, which need 14 MB"), (10**6, "1,000,002,000,000 actions .* 1,304,002 GB")],
)
def test_too_large_a_grid_is_refused_with_its_memory(agent, points, message, tmp_path):
    """A point has 4 parameters, 64 weights five times over, and an output with its gradient: 1,304 bytes."""
    with pytest.raises(pamdp.InputError, match=f"{message} of memory or more. The limit is 10,000"):
        pamdp.train(agent, "goal", grid_points=points, out=tmp_path)
    assert not any(tmp_path.iterdir())
