"""What the deep agents store, how they explore, where they start, and that they find a known optimum."""

import gymnasium
import numpy as np
import pytest
import torch
from helpers import BRIEF, SMALL, actor_rates, make_agent, play, results, tiny
from safetensors.numpy import load_file
from torch import nn

import pamdp
from pamdp.agents.lookup import find_agent
from pamdp.compiling.matmul import product
from pamdp.parts.networks import Builder
from pamdp_envs.goal import features

COUNTER = "toy_envs:Counter-v0"
DEEP = ["p-dqn", "mp-dqn", "sp-dqn", "pa-ddpg", "hhqn"]
IDLE = {"layers": (16,), "initial_memory_threshold": 5000}  # never updates


def stored(agent):
    return agent.replay.columns(torch.from_numpy(agent.replay.filled))


def test_a_truncation_bootstraps_from_the_true_last_observation():
    agent, envs = make_agent("mp-dqn", COUNTER, gamma=0.5, **IDLE)
    play(agent, envs, 12)
    batch = stored(agent)
    assert batch.observation[:, 0].tolist() == [0, 1, 2, 3, 4] * 2 + [0, 1]
    assert batch.next_observation[:, 0].tolist() == [1, 2, 3, 4, 5] * 2 + [1, 2]
    assert (batch.discount == 0.5).all()


def test_a_termination_does_not_bootstrap_and_rewards_are_scaled():
    agent, envs = make_agent("mp-dqn", "toy_envs:Bandit-v0", reward_scale=4, **IDLE)
    play(agent, envs, 30)
    batch = stored(agent)
    assert not batch.discount.any()
    assert set(batch.reward[batch.action[:, 0] != 1].tolist()) == {-2}


@pytest.mark.parametrize("capacity", [100, 7])
def test_monte_carlo_targets_include_the_first_transition(capacity):
    frozen = {"batch_size": 1, "initial_memory_threshold": 0}
    agent, envs = make_agent(
        "mp-dqn", COUNTER, gamma=0.5, monte_carlo_weight=0.2, replay_memory_size=capacity, **frozen
    )
    play(agent, envs, 5)
    rewards = []
    for _ in range(5):
        play(agent, envs, 1)
        rewards.append(envs.outcome.reward[0])
    returns = [sum(0.5**delay * reward for delay, reward in enumerate(rewards[start:])) for start in range(5)]
    batch, newest = stored(agent), np.arange(5, 10) % capacity
    np.testing.assert_allclose(
        batch.reward[newest], 0.2 * np.array(returns) + 0.8 * np.array(rewards), atol=1e-6
    )
    np.testing.assert_allclose(batch.discount[newest], 0.8 * 0.5)


@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ({}, 85),  # one for each step from the 16th
        ({"update_ratio": 0.75}, 63),
        ({"update_ratio": 0.7}, 59),  # counted from the first step, it would be 60
        ({"update_ratio": 2}, 170),
        ({"update_ratio": 0.6, "update_after": "episode"}, 17 * 2),  # ⌊0.6 · 4⌋ for episodes 4 to 20
    ],
)
def test_number_of_updates(options, updates):
    agent, envs = make_agent("p-dqn", COUNTER, **SMALL, **options)
    play(agent, envs, 100)
    assert agent.critic.steps == updates


def test_replay_samples_the_newest_transitions_uniformly():
    agent, envs = make_agent("p-dqn", COUNTER, replay_memory_size=20, **SMALL)
    seen = []
    for _ in range(33):
        seen.append(envs.observation[0, 1].item())
        play(agent, envs, 1)
    drawn = []
    for _ in range(500):
        agent.draw_batch()
        drawn += agent.replay.sampled[:, 1].tolist()
    values, counts = np.unique(drawn, return_counts=True)
    assert values.tolist() == sorted(seen[-20:])
    assert counts.min() > 320 and counts.max() < 480


def test_epsilon_falls_by_episode():
    settings = make_agent("p-dqn", COUNTER, epsilon_decay_episodes=1000, epsilon_final=0.2)[0].settings
    assert [settings.epsilon(episodes) for episodes in (0, 500, 1000, 9999)] == pytest.approx(
        [1, 0.6, 0.2, 0.2]
    )


@pytest.mark.parametrize(("limit", "epsilon"), [(0, 0.91), (50, 0.0), (100, 0.5), (10_000, 0.91)])
def test_epsilon_falls_by_steps_where_that_is_sooner(limit, epsilon):
    falling = {"epsilon_decay_episodes": 100, "epsilon_decay_steps": limit, "epsilon_final": 0}
    agent, envs = make_agent("p-dqn", COUNTER, **falling, **IDLE)
    play(agent, envs, 50)  # to the end of the tenth episode
    reported = dict(zip(agent.gauges.headings, agent.gauges.take(), strict=True))
    assert reported["epsilon_min"] == pytest.approx(epsilon)


def test_random_actions_have_uniform_parameters_without_noise():
    agent, envs = make_agent("mp-dqn", "goal", epsilon_final=1, **IDLE)
    play(agent, envs, 3000)
    action = stored(agent).action.numpy()
    np.testing.assert_allclose(np.bincount(action[:, 0].astype(int)), 1000, atol=100)
    np.testing.assert_allclose(
        np.quantile(action[:, 4:], [0, 0.25, 0.75, 1], axis=0).T, [[-1, -0.5, 0.5, 1]] * 4, atol=0.06
    )


def test_noise_is_correlated_and_only_on_the_chosen_parameters():
    noisy = {"use_ornstein_noise": True, "noise_sigma": 0.1, "noise_theta": 0.15, "actor_output_std": 0}
    agent, envs = make_agent("mp-dqn", "platform", epsilon_final=1, **noisy, **IDLE)
    play(agent, envs, 4900)
    action = stored(agent).action.numpy()
    chosen, parameters = np.eye(3, dtype=bool)[action[:, 0].astype(int)], action[:, 4:]
    assert not parameters[~chosen].any()
    assert parameters[chosen].std() == pytest.approx(0.1 / np.sqrt(1 - 0.85**2), rel=0.08)
    twice = chosen[1:] & chosen[:-1]
    assert np.corrcoef(parameters[1:][twice], parameters[:-1][twice])[0, 1] == pytest.approx(0.85, abs=0.03)


def test_noise_everywhere_reaches_the_scores_and_falls():
    noisy = {"use_ornstein_noise": True, "noise_everywhere": True, "noise_theta": 1, "noise_sigma": 0.01}
    falling = {
        "noise_sigma_initial": 5,
        "epsilon_initial": 0,
        "epsilon_final": 0,
        "epsilon_decay_episodes": 100,
    }
    agent, envs = make_agent("pa-ddpg", COUNTER, actor_output_std=0, **noisy, **falling, **IDLE)
    play(agent, envs, 1500)
    outputs = stored(agent).action.numpy()[:, 1:]
    assert np.abs(outputs[:50]).max(0).tolist() == [1] * 5
    np.testing.assert_allclose(outputs[500:].std(0), 0.01, rtol=0.1)


@pytest.mark.parametrize("agent", DEEP)
@pytest.mark.parametrize("options", [{}, {"scale_actions": False}, {"bounding": "squash"}], ids=str)
def test_goal_starts_from_the_hand_set_parameters(agent, options, tmp_path):
    start = {"initialise_params": True, "actor_output_std": 0}
    run = pamdp.train(agent, "goal", steps=1, out=tmp_path, **BRIEF, **start, **options)
    observation, _ = gymnasium.make("Goal-v0").reset(seed=3)
    s = features(observation)
    expected = [2.5 + s[10] + 1.25 * s[14], 5 / 6 * s[11] + 5 / 3 * s[15], 6.01, -6.01]
    np.testing.assert_allclose(np.concatenate(run.policy()(observation)[1]), expected, atol=1e-4)


def test_platform_starts_from_the_hand_set_parameters(tmp_path):
    run = pamdp.train(
        "mp-dqn", "platform", preset="bester2019", steps=1, out=tmp_path, actor_output_std=0, **BRIEF
    )
    observation, _ = gymnasium.make("Platform-v0").reset(seed=0)
    np.testing.assert_allclose(np.concatenate(run.policy()(observation)[1]), [3, 10, 400], atol=1e-3)


@pytest.mark.parametrize(("agent", "bounding"), [*((name, "invert") for name in DEEP), ("pa-ddpg", "zero")])
def test_a_parameter_at_its_bound_returns_to_the_optimum(agent, bounding, tmp_path):
    at_bound = {"initialise_params": True, "hand_set_bias": (0, 0, 10), "bounding": bounding}
    learning = {"layers": (32,), "batch_size": 64, "learning_rate_critic": 0.01}
    learning |= actor_rates(agent, learning_rate=0.001)
    run = pamdp.train(agent, "toy_envs:Bandit-v0", steps=1200, out=tmp_path, **at_bound, **learning, **BRIEF)
    choice, parameters = run.policy()(np.array([0.2, -0.3]))
    assert choice == 1
    assert parameters[1][0] == pytest.approx(6.5, abs=1)


class Encoder(nn.Sequential):
    def __init__(self, problem):
        super().__init__(nn.Linear(problem.observation_size, 5), nn.Tanh())


@pytest.mark.parametrize(
    ("name", "count"), [*((name, 2) for name in DEEP[:4]), ("hhqn", 3), ("td3", 3), ("hyar", 5)]
)
def test_each_network_trains_saves_and_resumes_its_own_encoder(name, count, tmp_path):
    agent = type("Mine", (find_agent(name),), {"encoder": Encoder})
    options = (
        BRIEF | tiny(name) | ({"vae_delay_episodes": 0, "vae_interval_episodes": 1} if name == "hyar" else {})
    )
    runs = [
        pamdp.train(agent, "platform", steps=steps, out=tmp_path / str(steps), **options)
        for steps in (30, 60)
    ]
    early, late = (load_file(run.path / "seed-0/checkpoint.safetensors") for run in runs)
    keys = [key for key in late if ".network." in key and key.endswith("encoder.0.weight")]
    assert len({late[key].tobytes() for key in keys}) == count
    assert not any(np.array_equal(early[key], late[key]) for key in keys)
    resumed = pamdp.resume(runs[0], steps=60, agent=agent, jobs=1, progress=False)
    assert results(resumed.path, 0) == results(runs[1].path, 0)


@pytest.mark.parametrize("name", [*DEEP, "td3", "hyar"])
def test_a_norm_added_to_the_hidden_layers_is_trained(name, monkeypatch):
    hidden, norms = Builder.hidden, []

    def with_norms(builder, sizes):
        layers = hidden(builder, sizes)
        for place in reversed(range(0, len(layers), 2)):
            norms.append(nn.LayerNorm(len(layers[place].bias)))
            layers.insert(place + 1, norms[-1])
        return layers

    monkeypatch.setattr(Builder, "hidden", with_norms)
    play(*make_agent(name, "platform", **tiny(name) | {"layers": (8, 6)}), 40)
    assert len(norms) >= 4 and all(norm.bias.any() for norm in norms)


@pytest.mark.parametrize("m", [1, 3, 17, 32, 59])
@pytest.mark.parametrize("k", [2, 21])
@pytest.mark.parametrize("n", [1, 4, 20, 48, 128])
def test_rewritten_products_equal_matmul(m, k, n):
    generator = torch.Generator().manual_seed(0)
    left, right = torch.randn(m, k, generator=generator), torch.randn(k, n, generator=generator)
    for a in (left, left.T.contiguous().T, torch.cat([left, left], 1)[:, k:]):
        for b in (right, right.T.contiguous().T, torch.cat([right, right])[k:]):
            result = product(a, b)
            if result is NotImplemented:
                assert n % 16
            else:
                torch.testing.assert_close(result, left @ right, atol=1e-5, rtol=1e-5)
