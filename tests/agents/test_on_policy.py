"""The on-policy agents, against hand arithmetic and torch's own distributions, LSTM and Adam."""

import math

import gymnasium
import numpy as np
import pytest
import torch
from helpers import BRIEF, SMALL, make_agent, play, results
from safetensors.numpy import load_file
from torch.distributions import Categorical, Normal

import pamdp
from pamdp.agents.lookup import find_agent
from pamdp.agents.on_policy.base import Coefficients
from pamdp.agents.on_policy.distribution import Hybrid
from pamdp.agents.on_policy.options import Options, choices_of
from pamdp.agents.on_policy.rollout import ADVANTAGE, TARGET, VALUE, Rollout
from pamdp.compiling.compiler import Compiler
from pamdp.parts.networks import Builder
from pamdp.parts.normalising import ObservationScaler, RewardScaler
from pamdp.problem import Outcome, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

NORMALISED = {"normalise_observations": True, "normalise_rewards": True}
UNSCALED = dict.fromkeys(NORMALISED, False)
PLAIN = UNSCALED | {"activation": "tanh", "initial_std": 1}  # as the tests' own arithmetic has it
SHORT = PLAIN | {"layers": (16,), "rollout_steps": 16, "batch_size": 16, "epochs": 2}
LSTM = {"lstm_size": 6, "sequence_length": 4}
FROZEN = {"learning_rate_actor": 0, "learning_rate_critic": 0}
COUNTER, BANDIT, RECALL = "toy_envs:Counter-v0", "toy_envs:Bandit-v0", "memory_envs:Recall-v0"
DOT = "picture_envs:Dot-v0"
GOAL_OWNER = torch.tensor([0, 0, 1, 2])


def gauges(agent):
    return dict(zip(agent.gauges.headings, agent.gauges.take(), strict=True))


def outcome(reward, terminated=False, truncated=False):
    flags = np.array([terminated]), np.array([truncated])
    return Outcome(np.zeros((1, 2), np.float32), np.array([float(reward)]), *flags, np.ones(1))


def weights(agent):
    """Return log σ, then each network's weights."""
    return [state.weights for state in getattr(agent, "learner", agent).train_states]


def perceptron(group, values):
    for layer in range(0, len(group), 2):
        values = (values.tanh() if layer else values) @ group[layer] + group[layer + 1]
    return values


def test_advantages_stop_at_resets_and_only_terminations_lose_their_future():
    value = np.zeros((1, 1), np.float32)
    rollout = Rollout(5, np.zeros((1, 1), np.float32), value, 5, 1)
    steps = [outcome(1), outcome(2, terminated=True), outcome(3), outcome(4, truncated=True), outcome(5)]
    for step, (now, following) in zip(steps, [(1, 0), (4, 0), (2, 0), (6, 8), (3, 10)], strict=True):
        value[:] = now
        assert rollout.add(step) == bool(following)
        value[:] = following or 99
        rollout.bootstrap()
    rollout.estimate(gamma=0.5, gae_lambda=0.5, standardise=False)
    # δ is 1 + 2 − 1, 2 − 4, 3 + 3 − 2, 4 + 4 − 6 and 5 + 5 − 3.
    assert rollout.rows[:, 0, ADVANTAGE].tolist() == [1.5, -2, 4.5, 2, 7]
    assert rollout.rows[:, 0, TARGET].tolist() == [2.5, 2, 6.5, 8, 10]


def test_a_truncation_bootstraps_from_the_true_last_observation():
    agent, envs = make_agent("h-ppo", COUNTER, **SHORT | FROZEN, num_envs=2, gae_lambda=0, gamma=0.9)
    targets = []
    for _ in range(16):
        play(agent, envs, 1)
        following = perceptron(weights(agent)[-1], torch.from_numpy(envs.outcome.next_observation))
        targets.append(envs.outcome.reward + 0.9 * following[:, 0].numpy())
    assert agent.rollout.ended.sum() == 6
    np.testing.assert_allclose(agent.rollout.rows[..., TARGET], targets, atol=1e-5)


def test_an_epoch_takes_each_sequence_once_and_in_order():
    shown = np.zeros((3, 1), np.float32)
    rollout = Rollout(8, shown, np.zeros((3, 1), np.float32), 8, 4)
    rollout.rows[..., 0] = np.arange(8)[:, None] + [0, 100, 200]
    batches = [rollout.sampled[:, 0].tolist() for _ in rollout.batches(np.random.default_rng(0), 1)]
    sequences = sorted(batch[index::2] for batch in batches for index in range(2))
    assert sequences == [list(range(first, first + 4)) for first in (0, 4, 100, 104, 200, 204)]


@pytest.mark.parametrize(
    "options", [{"batch_size": 1}, {}, NORMALISED, LSTM, LSTM | {"separate_actors": True}], ids=str
)
def test_the_ratio_is_one_before_the_first_update(options):
    settings = SHORT | FROZEN | {"epochs": 1, "batch_size": 64, "num_envs": 4, "clip_range": 1e-5} | options
    agent, envs = make_agent("h-ppo", "goal", initialisation="pytorch", **settings)
    play(agent, envs, 32)
    assert gauges(agent)["clip_fraction_max"] == 0


@pytest.mark.parametrize(
    ("separate_ratios", "expected"),
    [(False, -(2 * 1.0 + 1.2 - 0.8 - 3) / 4), (True, -(2 * 1.2 + 2 * 0.5 + 1.2 + 1 - 0.8 - 1 - 1.5 - 2) / 4)],
)
def test_the_loss_by_hand(separate_ratios, expected):
    agent, _ = make_agent("h-ppo", BANDIT, separate_ratios=separate_ratios)
    ratios, advantage = torch.tensor([[2, 0.5], [1.5, 1], [0.5, 1], [1.5, 2]]), torch.tensor([2.0, 1, -1, -1])
    old = torch.full((4, 2), -3.0)
    report = agent.actor_loss(old + ratios.log(), old, advantage, Coefficients(*torch.tensor([0, 0, 0.2])))
    assert report["actor_loss"].item() == pytest.approx(expected, rel=1e-5)


def test_only_the_chosen_actions_parameters_count():
    actions = ActionLayout.of(ActionSpace({"a": [(0, 1), (0, 1)], "b": [(0, 1)], "c": []}))
    problem = Problem(-np.ones(2), np.ones(2), actions)
    logits, log_std = torch.tensor([[1.0, 2, 1]] * 3).log(), torch.tensor([1, 2, 0.5]).log()
    policy = Hybrid.of(logits, torch.zeros(3, 3), log_std, Options(choices_of(problem)), None)
    found = policy.log_probabilities(torch.arange(3)[:, None], torch.tensor([[1.0, 4, 1.5]] * 3)).exp()
    bell = 1 / math.sqrt(2 * math.pi)
    expected = [[0.25, bell**2 / 2 * math.exp(-0.5 - 2)], [0.5, 2 * bell * math.exp(-4.5)], [0.25, 1]]
    torch.testing.assert_close(found, torch.tensor(expected))
    assert policy.entropy(torch.arange(3)[:, None])[2].item() == pytest.approx(1.5 * math.log(2))


def test_samples_follow_the_policy_and_are_not_clipped():
    agent, envs = make_agent("h-ppo", "platform", **SHORT | {"initial_std": 2}, num_envs=4000)
    weights(agent)[1][-1].copy_(torch.tensor([0, math.log(3), math.log(6), -1, 0, 1]))
    action, parameters = agent.act(envs.observation, envs.mask)
    np.testing.assert_allclose(np.bincount(action) / 4000, [0.1, 0.3, 0.6], atol=0.03)
    np.testing.assert_allclose([parameters.mean(0), parameters.std(0)], [[-1, 0, 1], [2, 2, 2]], atol=0.12)


@pytest.mark.parametrize("log_std", [-100, -13, 100])
def test_extreme_spreads_stay_finite(log_std):
    agent, envs = make_agent(
        "h-ppo", "goal", **SHORT, clip_grad=0, entropy_weight=0.01, learning_rate_actor=0.01
    )
    weights(agent)[0][0].fill_(log_std)
    play(agent, envs, 64)
    assert all(values.isfinite().all() for group in weights(agent) for values in group)
    assert np.isfinite(list(gauges(agent).values())).all()


def masked_agent(name, **settings):
    """Return an agent that has learnt for a while without action 1, which it would otherwise prefer."""
    actions = ActionLayout.of(ActionSpace({"a": [(0, 1)], "b": [(0, 1), (0, 1)], "c": []}))
    agent_class, rng, mask = find_agent(name), np.random.default_rng(0), np.array([[True, False, True]])
    problem = Problem(-np.ones(2), np.ones(2), actions, masked=True)
    agent = agent_class(problem, agent_class.settings_class(**settings), rng, Compiler())
    weights(agent)[1][-1][{"h-ppo": 1, "actor-critic": 9}.get(name, 2)] = 5
    for _ in range(48):
        observation = rng.random((1, 2), np.float32)
        assert agent.act(observation, mask)[0] != 1
        agent.learn(outcome(rng.random()))
        assert agent.greedy(observation, mask, np.ones(1, bool))[0] != 1
    assert agent.greedy(observation, np.ones((1, 3), bool), np.ones(1, bool))[0] == 1
    return agent


@pytest.mark.parametrize(
    ("name", "settings"), [("ppo", SHORT), ("vpg", {"rollout_steps": 16}), ("actor-critic", {})]
)
def test_a_masked_action_is_never_chosen(name, settings):
    masked_agent(name, **settings)


def test_a_masked_action_and_its_parameters_are_out_of_the_loss():
    (log_std,), actor, _ = weights(masked_agent("h-ppo", **SHORT, entropy_weight=0.1))
    assert (log_std != 0).tolist() == [True, False, False]
    assert (actor[-1] != torch.tensor([0, 5, 0, 0, 0, 0])).tolist() == [True, False, True, True, False, False]


def check_updates(name, compiled, **options):
    """Follow an agent's updates on Goal with a plain rendering of its paper."""
    rates = {"learning_rate_actor": 0.02, "learning_rate_critic": 0.01}
    common = {"layers": (16, 16), "num_envs": 4, "rollout_steps": 8, "entropy_weight": 0.05, "clip_grad": 0.3}
    agent, envs = make_agent(name, "goal", compiled, **PLAIN | common | rates | options)
    agent, settings = getattr(learner := agent, "learner", agent), agent.settings
    groups = [[value.clone().requires_grad_() for value in group] for group in weights(agent)]
    each_rate = [
        0.02 * settings.std_rate_factor,
        *[0.02] * (len(groups) - 2),
        0.02 if settings.shared_network else 0.01,
    ]
    adams = [torch.optim.Adam(group, rate, eps=1e-5) for group, rate in zip(groups, each_rate, strict=True)]
    count, owner = (3, GOAL_OWNER) if name == "h-ppo" else (1, torch.zeros(7))

    def assess(state, action, parameters):
        outputs = torch.cat([perceptron(group, state) for group in groups[1:]], 1)
        choice, mean = Categorical(logits=outputs[:, :count]), outputs[:, count:-1]
        gaussian = Normal(mean.tanh() if settings.squash_mean else mean, groups[0][0].exp())
        own = action[:, None] == owner
        log_probability = choice.log_prob(action) + (gaussian.log_prob(parameters) * own).sum(1)
        return log_probability, choice.entropy() + (gaussian.entropy() * own).sum(1), outputs[:, -1]

    for _ in range(2):
        play(learner, envs, 8)
        rows = torch.from_numpy(agent.rollout.rows).flatten(0, 1)
        taken, advantage = (rows[:, :17], rows[:, 18], rows[:, 19 : 19 + len(owner)]), rows[:, ADVANTAGE]
        old, _, value = (part.detach() for part in assess(*taken))
        raw = rows[:, TARGET] - value
        torch.testing.assert_close(advantage, (raw - raw.mean()) / raw.std(correction=0), atol=1e-3, rtol=0)
        for epoch in range(settings.epochs + settings.extra_critic_epochs):
            new, entropy, value = assess(*taken)
            ratio = (new - old).exp()
            gain = (
                new * advantage
                if name == "vpg"
                else torch.min(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
            )
            error = (value - rows[:, TARGET]).square() * (0.5 if settings.shared_network else 1)
            (error - gain - 0.05 * entropy).mean().backward()
            for group, adam in zip(groups, adams, strict=True):
                torch.nn.utils.clip_grad_norm_(group, 0.3)
                if epoch < settings.epochs or group is groups[-1]:
                    adam.step()
                adam.zero_grad()
    torch.testing.assert_close(weights(agent), groups, atol=3e-4, rtol=0)
    assert name == "vpg" or gauges(agent)["clip_fraction_max"] > 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("h-ppo", {}),
        ("h-ppo", {"shared_network": True}),
        (
            "h-ppo",
            {"separate_actors": True, "squash_mean": True, "std_rate_factor": 3, "extra_critic_epochs": 2},
        ),
        ("ppo", NORMALISED),
    ],
    ids=str,
)
def test_ppo_updates(name, options):
    check_updates(name, False, batch_size=32, epochs=3, **options)


def test_compiled_updates_and_decisions():
    check_updates("h-ppo", True, batch_size=32, epochs=3, shared_network=True)


def test_vpg_updates():
    check_updates("vpg", False, extra_critic_epochs=3)


def test_actor_critic_steps_along_the_td_error():
    # So large an ε, with a rate to match, makes Adam's first step one of plain gradient descent.
    rates = {"adam_epsilon": 1e6, "learning_rate_actor": 1e5, "learning_rate_critic": 1e4}
    agent, envs = make_agent("actor-critic", "CartPole-v1", layers=(8,), gamma=0.9, **rates | UNSCALED)
    actor, critic = ([value.clone().requires_grad_() for value in group] for group in weights(agent)[1:])
    state = torch.tensor(envs.observation[0])
    action = agent.act(envs.observation, envs.mask)
    envs.step(*action)
    agent.learn(envs.outcome)
    value = perceptron(critic, state)[0]
    delta = (1 + 0.9 * perceptron(critic, torch.tensor(envs.observation[0]))[0] - value).item()
    (0.1 * delta * perceptron(actor, state).log_softmax(0)[action[0][0]] + 0.02 * delta * value).backward()
    expected = [[value + value.grad for value in group] for group in (actor, critic)]
    torch.testing.assert_close(weights(agent)[1:], expected)


def test_the_lstm_is_torchs_and_forgets_at_a_start():
    network, rng = (
        make_agent("h-ppo", BANDIT, layers=(4,), lstm_size=3, **PLAIN)[0].networks.networks[-1],
        np.random.default_rng(0),
    )
    first, first_bias, gates, bias, last, last_bias = network.parameters()
    cell, order = (
        torch.nn.LSTMCell(4, 3).requires_grad_(False),
        torch.arange(12).view(4, 3)[[1, 0, 3, 2]].flatten(),
    )
    cell.load_state_dict(
        {
            "weight_ih": gates[:4, order].T,
            "weight_hh": gates[4:, order].T,
            "bias_ih": bias[order],
            "bias_hh": 0 * bias,
        }
    )
    inputs, memory = (torch.from_numpy(rng.random(shape, np.float32)) for shape in [(4, 2, 2), (2, 6)])
    starts = torch.tensor([[0.0, 0], [0, 1], [0, 0], [1, 0]])[..., None]
    state, expected = memory.chunk(2, 1), []
    for values, fresh in zip(inputs, starts, strict=True):
        state = cell((values @ first + first_bias).tanh(), [part * (1 - fresh) for part in state])
        expected.append(state[0] @ last + last_bias)
    found = network(inputs.flatten(0, 1), starts.flatten(0, 1), memory)
    torch.testing.assert_close(found, (torch.cat(expected), torch.cat(state, 1)))


def test_the_critic_alone_gives_the_values_that_it_gave_when_acting():
    agent, envs = make_agent("h-ppo", COUNTER, **SHORT | LSTM | FROZEN)
    play(agent, envs, 16)
    rows = agent.rollout.sampled
    values = agent.networks.value(agent.rollout.columns(rows).shown, 4)
    torch.testing.assert_close(values, rows[:, VALUE])


def test_the_first_policy_is_nearly_uniform_and_centred():
    agent, _ = make_agent("h-ppo", "goal", layers=(400,))
    _, (*_, actor, _), (*_, critic, _) = weights(agent)
    assert [actor.std().item(), critic.std().item()] == pytest.approx([0.01 / 20, 1 / 20], rel=0.15)


def test_a_memory_lasts_for_an_episode_and_reaches_the_bootstrap():
    agent, envs = make_agent("h-ppo", COUNTER, **SHORT | LSTM | FROZEN, gae_lambda=0, gamma=1)
    play(agent, envs, 5)
    seen = [envs.observation.copy()]
    for _ in range(5):
        play(agent, envs, 1)
        seen.append(envs.outcome.next_observation.copy())
    play(agent, envs, 6)
    inputs, rows = torch.from_numpy(np.concatenate(seen)), agent.rollout.rows[5:10, 0]
    values, _ = agent.networks.networks[-1](inputs, torch.zeros(6, 1), torch.zeros(1, 12))
    np.testing.assert_allclose(rows[:, VALUE], values[:-1, 0], atol=1e-5)
    np.testing.assert_allclose(rows[:, TARGET] - agent.rollout.rewards[5:10, 0], values[1:, 0], atol=1e-5)


def test_nothing_of_an_abandoned_episode_reaches_the_next():
    agent, envs = make_agent("h-ppo", COUNTER, **SHORT | LSTM | FROZEN)
    play(agent, envs, 3)
    first = agent.rollout.filled[0, 0, VALUE]
    agent.abandon_episode()
    _, envs = make_agent("h-ppo", COUNTER)
    play(agent, envs, 1)
    assert agent.rollout.filled[:, 0, VALUE].tolist() == [first]


def test_the_hyar_preset_trains(tmp_path):
    run = pamdp.train("h-ppo", "platform", preset="hyar2022", steps=60, out=tmp_path, **BRIEF)
    assert run.diagnostics["kl_max"].max() > 0


def test_scalers_agree_with_numpy():
    values = np.random.default_rng(0).normal([5, -300], [2, 40], (50, 2)).astype(np.float32)
    observations, out = ObservationScaler(2), np.zeros_like(values)
    for part in np.split(values, 10):
        observations.add(part)
    observations.standardise(values, out)
    np.testing.assert_allclose(out, (values - values.mean(0)) / values.std(0), atol=1e-5)

    rewards = np.array([[2.0], [4], [6], [2]])
    RewardScaler(1, gamma=0.5).scale(rewards, np.array([[0.0], [1], [0], [0]]))
    np.testing.assert_allclose(rewards[:, 0], np.array([2, 4, 6, 2]) / np.std([2, 5, 6, 5]))


@pytest.mark.parametrize(
    ("name", "env", "options"),
    [
        ("h-ppo", "platform", SHORT | NORMALISED | LSTM | {"num_envs": 3}),
        ("ppo", "Pendulum-v1", SHORT | NORMALISED),
        ("vpg", COUNTER, {"rollout_steps": 16, "extra_critic_epochs": 2}),
    ],
)
def test_resuming_mid_rollout_and_evaluating_change_nothing(name, env, options, tmp_path):
    options = BRIEF | options | {"evaluation_episodes": 2, "interim_episodes": 1}
    whole = pamdp.train(name, env, steps=120, out=tmp_path / "whole", **options)
    part = pamdp.train(name, env, steps=69, out=tmp_path / "part", **options | {"evaluations": 4})
    assert results(pamdp.resume(part, steps=120, progress=False).path, 0) == results(whole.path, 0)
    assert pamdp.evaluate(whole.path)["return"][0] == pytest.approx(whole.scores["return"][0])


class Encoder(torch.nn.Sequential):
    def __init__(self, problem):
        super().__init__(torch.nn.Linear(problem.observation_size, 5), torch.nn.Tanh())


class EncodedHPPO(find_agent("h-ppo")):
    encoder = Encoder


class EncodedVPG(find_agent("vpg")):
    encoder = Encoder


class EncodedActorCritic(find_agent("actor-critic")):
    encoder = Encoder


class EncodedDQN(find_agent("dqn")):
    encoder = Encoder


@pytest.mark.parametrize(
    ("agent_class", "options", "count"),
    [
        (EncodedHPPO, SHORT | LSTM | {"separate_actors": True}, 3),
        (EncodedVPG, {"rollout_steps": 16, "extra_critic_epochs": 2}, 2),
        (EncodedActorCritic, {"shared_network": True}, 1),
        (EncodedDQN, SMALL, 1),
    ],
)
def test_each_networks_encoder_is_trained_saved_and_resumed(agent_class, options, count, tmp_path):
    def encoders(run):
        return [values for key, values in load_file(run.weights(0)).items() if ".encoder." in key]

    options = BRIEF | options | {"evaluation_episodes": 2, "interim_episodes": 1}
    whole = pamdp.train(agent_class, "platform", steps=70, out=tmp_path / "whole", **options)
    part = pamdp.train(agent_class, "platform", steps=37, out=tmp_path / "part", **options)
    early, late = encoders(part), encoders(whole)
    assert [(first != last).any() for first, last in zip(early, late, strict=True)] == [True] * 2 * count
    pamdp.resume(part, steps=70, agent=agent_class, progress=False)
    assert results(part.path, 0) == results(whole.path, 0)


@pytest.mark.parametrize("options", [SHORT, SHORT | LSTM])
def test_a_norm_added_to_the_builder_is_trained(options, monkeypatch):
    hidden = Builder.hidden
    monkeypatch.setattr(
        Builder, "hidden", lambda self, sizes: [*hidden(self, sizes), *map(torch.nn.LayerNorm, sizes[1:])]
    )
    agent, envs = make_agent("h-ppo", "goal", **options)
    play(agent, envs, 16)
    norms = [layer for layer in agent.networks.modules() if isinstance(layer, torch.nn.LayerNorm)]
    assert [bool(norm.bias.any()) for norm in norms] == [True, True]


def test_only_the_lstm_recalls_a_cue(tmp_path):
    options = {"layers": (16,), "num_envs": 16, "rollout_steps": 12, "batch_size": 96, "epochs": 4}
    options |= BRIEF | {
        "steps": 5000,
        "compile": False,
        "evaluation_episodes": 200,
        "learning_rate_actor": 0.01,
    }
    plain = pamdp.train("ppo", RECALL, out=tmp_path / "plain", **options)
    lstm = pamdp.train("ppo", RECALL, out=tmp_path / "lstm", lstm_size=16, sequence_length=6, **options)
    assert plain.scores["success"][0] < 0.6
    assert lstm.scores["success"][0] == 1

    env, policy = gymnasium.make(RECALL), lstm.policy()
    for seed in range(8):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(6):
            observation, reward, *_ = env.step(policy(observation))
        assert reward == 1


def test_h_ppo_finds_the_best_action_and_its_parameter(tmp_path):
    options = {"layers": (16,), "num_envs": 16, "rollout_steps": 8, "batch_size": 128, "epochs": 4}
    run = pamdp.train("h-ppo", BANDIT, steps=4000, learning_rate_actor=0.01, out=tmp_path, **options | BRIEF)
    action, parameters = run.policy()(np.zeros(2))
    assert (action, parameters[1][0]) == (1, pytest.approx(6.5, abs=0.7))


def test_a_rollout_keeps_pixels_as_bytes_and_gives_back_what_was_shown():
    agent, envs = make_agent("h-ppo", DOT, **SHORT | NORMALISED | LSTM | FROZEN, clip_range=1e-5)
    seen = []
    for _ in range(16):
        seen.append(envs.observation[0, 1:193].copy())
        play(agent, envs, 1)
    pixels = agent.rollout.sampled[:, 1:193].numpy()
    np.testing.assert_allclose(np.unique(pixels, axis=0), np.unique(seen, axis=0), atol=1e-6)
    assert agent.rollout.rows[0, 0].nbytes == 192 + 4 * (agent.rollout.sampled.shape[1] - 192)
    assert gauges(agent)["clip_fraction_max"] == 0


def test_h_ppo_learns_from_a_picture(tmp_path):
    options = {"num_envs": 16, "rollout_steps": 8, "batch_size": 64, "learning_rate_actor": 1e-3}
    run = pamdp.train("h-ppo", DOT, steps=3000, out=tmp_path, **options | BRIEF)
    assert run.scores["return"][0] > 0.2  # under 0 without the picture


def test_h_ppo_beats_chance_on_platform(tmp_path):
    options = {
        "num_envs": 32,
        "rollout_steps": 16,
        "batch_size": 256,
        "epochs": 4,
        "learning_rate_actor": 3e-3,
    }
    run = pamdp.train("h-ppo", "platform", steps=15_000, compile=False, out=tmp_path, **options | BRIEF)
    returns = run.episodes["return"]
    assert returns.tail(300).mean() > 2 * returns.head(100).mean()


@pytest.mark.parametrize(
    ("name", "env", "options", "message"),
    [
        ("ppo", "CartPole-v1", {"initial_std": 0.3}, "have no parameters"),
        ("h-ppo", "Pendulum-v1", {"separate_ratios": True}, "not hybrid"),
        ("h-ppo", "goal", {"separate_actors": True, "shared_network": True}, "not both"),
        ("ppo", "goal", {"value_weight": 2}, "shared_network is false"),
        ("vpg", "goal", {"shared_network": True, "extra_critic_epochs": 3}, "shared_network is true"),
        ("ppo", "goal", {"sequence_length": 4}, "lstm_size is 0"),
        ("ppo", "goal", {"lstm_size": 4, "sequence_length": 7}, "must divide"),
        ("ppo", "goal", {"rollout_steps": 8, "batch_size": 9}, "at most rollout_steps"),
        ("vpg", "goal", {"rollout_steps": 1}, "more than one step"),
        ("ppo", "goal", {"rollout_steps": 10**13}, "GB of memory"),
        ("ppo", "goal", {"lstm_size": 10**7}, "GB of memory"),
        ("actor-critic", "goal", {"gae_lambda": 0.5}, "Unknown setting"),
    ],
)
def test_refusals(name, env, options, message, tmp_path):
    with pytest.raises(pamdp.InputError, match=message):
        pamdp.train(name, env, steps=10, out=tmp_path, **options)
