"""Sequential Q-learning and `auto`, against hand arithmetic and tasks whose best policy is known."""

import gymnasium
import numpy as np
import pytest
import torch
from helpers import BRIEF, make_agent, play, results, shell, tiny
from safetensors.numpy import load_file
from toy_envs import Cliff, Ridge

import pamdp
from pamdp.agents.sequential_q.agent import SequentialQ
from pamdp.agents.sequential_q.critics import Critic, Plan, Sheet
from pamdp.agents.sequential_q.exploration import Exploration, NoiseSettings
from pamdp.agents.sequential_q.network import GREEDY, CurveSettings, QNetwork
from pamdp.agents.sequential_q.replay import ChainSettings, GreedyChains
from pamdp.compiling.compiler import Compiler
from pamdp.compiling.fingerprint import fingerprint
from pamdp.compiling.flattening import flattened
from pamdp.parts.networks import Builder
from pamdp.problem import Outcome, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

SMALL = {"layers": (32, 32), "cosines": 8, "batch_size": 64, "num_envs": 8}


def problem(*sizes, masked=False):
    space = ActionSpace({str(index): [(-1, 1)] * size for index, size in enumerate(sizes)})
    return Problem(-np.ones(1), np.ones(1), ActionLayout.of(space), masked)


def random_output(task, rows):
    rng = np.random.default_rng(0)
    network = QNetwork(Builder(task, rng), CurveSettings(layers=(16,), cosines=6), rows)
    for weight in network.parameters():
        weight.copy_(torch.tensor(rng.normal(size=weight.shape)))
    return network(torch.full((rows, 1), 0.3))


@pytest.mark.parametrize(("action", "size"), [(0, 2), (1, 1), (2, 0)])
def test_an_actions_value_is_the_maximum_over_its_own_parameters(action, size):
    grid = torch.cartesian_prod(*[torch.linspace(-1, 1, 12)] * 2)
    output = random_output(problem(2, 1, 0), len(grid))
    values = output.value(torch.full((len(grid),), action), grid)
    assert values.max() == pytest.approx(output.action_values()[0, action].item(), abs=1e-4)
    spread_by_parameter = [values.view(12, 12).std(axis).max() for axis in (0, 1)]
    assert [bool(spread > 1e-4) for spread in spread_by_parameter] == [size > 0, size > 1]


def test_the_chosen_parameter_lies_between_grid_points():
    settings = CurveSettings(layers=(2,), cosines=8, smoothness=0)
    network = QNetwork(Builder(problem(1), np.random.default_rng(0)), settings, 1)
    for weight in network.parameters():
        weight.zero_()
    network.context.shift[0, 0] = 1
    # With c = cos θ, the curve 1.2 c - cos 2θ is 1 + 1.2 c - 2 c², whose peak is at c = 0.3.
    network.curves[0].weight[0, :2] = torch.tensor([1.2, -1])
    sheet = Sheet(torch.zeros(1, 1), torch.zeros(1, 0), torch.zeros(1, 2))
    plan = Plan(torch.zeros(1), torch.ones(1, 1), torch.zeros(1, 1))
    QNetwork.chooser(Compiler(), [Critic(network, torch.zeros(2))], plan, sheet)()
    best = sheet.choice[0, 1].item()
    assert best == pytest.approx(2 * np.arccos(0.3) / np.pi - 1, abs=0.01)  # the grid's step is 0.13


@pytest.mark.parametrize("capacity", [50, 11])
def test_a_target_stops_at_exploration_an_ending_and_its_length(capacity):
    settings = ChainSettings(gamma=0.5, n_step=3, batch_size=300, replay_memory_size=capacity)
    replay = GreedyChains(problem(1, 1, masked=True), settings, copies=2)
    # The first copy explores at step 2, is cut off after 5, and ends after 7. The second is a distraction.
    for step in range(9):
        outcome = Outcome(
            np.float32([[step + 0.5], [-1]]),
            np.array([2.0**step, 1000]),
            np.array([step == 7, False]),
            np.array([step == 5, False]),
            np.ones(2),
            np.array([[True, step % 2], [True, True]], bool),
        )
        choice = np.float32([[step % 2, step / 10], [0, 0]])
        replay.add_step(
            np.float32([[step], [-1]]), outcome.next_mask, choice, np.array([step == 2, False]), outcome
        )
    replay.sample(np.random.default_rng(0))
    batch = replay.columns(replay.sampled)
    action, parameters, _, allowed = replay.choice(batch)
    last_steps, found = {0: 1, 1: 1, 2: 4, 3: 5, 4: 5, 5: 5, 6: 7, 7: 7, 8: 8}, set()
    for row in np.flatnonzero(batch.observation[:, 0] >= 0):
        first = int(batch.observation[row])
        last = last_steps[first]
        found.add(first)
        assert (action[row], parameters[row, 0]) == (first % 2, pytest.approx(first / 10))
        assert batch.reward[row] == 2**first * (last - first + 1)
        assert batch.discount[row] == (0 if last == 7 else 0.5 ** (last - first + 1))
        assert (batch.next_observation[row], allowed[row, 1]) == (last + 0.5, last % 2)
    assert found == set(range(0 if capacity == 50 else 4, 9))


@pytest.mark.parametrize(("share", "oldest"), [(1, 0), (0.6, 40_000), (0.01, 80_000)])
def test_only_the_recent_share_of_steps_is_replayed(share, oldest):
    replay = GreedyChains(problem(0), ChainSettings(recent_share=share, batch_size=5000), copies=1)
    replay.added = 100_000
    replay.rows[:100_000, 0] = np.arange(100_000)
    replay.sample(np.random.default_rng(0))
    steps = replay.sampled[:, 0]
    assert oldest <= steps.min() < oldest + 200 and 99_800 < steps.max() < 100_000


@pytest.mark.parametrize(("age", "steps", "chance"), [(0, 10**9, 0.57), (9, 10**9, 0.12), (9, 6000, 0.56)])
def test_exploration_has_its_stated_chance_and_obeys_the_mask(age, steps, chance):
    copies = 20_000
    exploration = Exploration(problem(1, 1, 1, masked=True), NoiseSettings(num_envs=copies))
    mask = np.tile([True, False, True], (copies, 1))
    exploration.plan(np.random.default_rng(0), steps, np.full(copies, age), mask, False)
    assert exploration.explores.mean() == pytest.approx(1 - (1 - chance) * 0.96, abs=0.01)
    assert set(exploration.action) == {GREEDY, 0, 2}
    calm = ~exploration.explores
    assert (exploration.action[calm] == GREEDY).all() and exploration.keep[calm].all()
    assert exploration.add[calm].std() == pytest.approx(0.005, rel=0.05)


@pytest.mark.parametrize(("count", "chance"), [(256, 0.02), (1024, 0.08), (4096, 0.1)])
def test_many_actions_are_tried_more_often(count, chance):
    exploration = Exploration(problem(*[1] * count), NoiseSettings(num_envs=10_000))
    exploration.plan(np.random.default_rng(0), 10**9, np.zeros(10_000, int), None, False)
    assert (exploration.action != GREEDY).mean() == pytest.approx(chance, abs=0.008)


def test_it_climbs_a_ridge_along_which_parameters_interact(tmp_path):
    options = {"steps": 24_000, "compile": False, "update_ratio": 0.125, "random_steps": 500}
    run = pamdp.train("auto", Ridge, out=tmp_path, **BRIEF | SMALL | options)
    assert (run.manifest.agent, run.manifest.learner) == ("auto", "sequential-q")
    for context in (-0.8, 0.7):
        action, parameters = run.policy()(np.array([context]))
        assert action == 1
        np.testing.assert_allclose(parameters[1], Ridge.best(context), atol=0.12)


def test_a_huge_penalty_does_not_hide_the_other_rewards(tmp_path):
    options = {"steps": 16_000, "compile": False, "update_ratio": 0.125, "cosines": 32, "random_steps": 500}
    run = pamdp.train("auto", Cliff, out=tmp_path, **BRIEF | SMALL | options)
    assert run.scores["return"].item() > 0.95


def test_the_reward_scale_changes_nothing():
    def weights(scale):
        with SequentialQ.numerics():
            agent, envs = make_agent("sequential-q", "platform", **tiny("sequential-q"))
            for _ in range(60):
                envs.step(*agent.act(envs.observation, envs.mask))
                envs.outcome.reward *= scale
                agent.learn(envs.outcome)
        assert agent.learner.critic.steps > 10
        return torch.cat([value.ravel() for value in agent.learner.average.parameters()])

    assert torch.equal(weights(2.0**-30), weights(2.0**30))


def test_a_target_ignores_forbidden_actions():
    agent, envs = make_agent("sequential-q", "layout_envs:Nested-v0", gamma=1, **tiny("sequential-q"))
    target = agent.learner.critic.target
    target.embeddings["weight"][:, 0], target.query.bias[1] = -1, 1000
    target.embeddings["weight"][0, 0] = 1  # action 0 is worth the highest value, and the others the lowest
    batch = agent.replay.columns(agent.replay.sampled)
    for allowed, highest in ((0, 1), (1, 1.5)):
        agent.learner.bounds[:] = torch.tensor([-1, 1])
        agent.replay.sampled[:] = 0
        batch.reward[:], batch.discount[:] = 0.5, 1
        batch.action[:, -envs.mask.shape[1] :] = 1
        batch.action[:, -envs.mask.shape[1]] = allowed
        agent._calls().updates[0]()
        assert agent.learner.bounds.tolist() == [-1, highest]


def test_the_greedy_policy_uses_the_averaged_weights():
    agent, envs = make_agent("sequential-q", "goal", **tiny("sequential-q"))
    for action in range(3):
        agent.learner.average.query.bias[1] = 1
        agent.learner.average.embeddings["weight"][:, 0] = torch.eye(3)[action]
        assert agent.greedy(envs.observation, None, np.ones(1, bool))[0] == action


class Encoder(torch.nn.Linear):
    def __init__(self, problem):
        super().__init__(problem.observation_size, 5)


class Encoded(SequentialQ):
    encoder = Encoder


def test_an_encoder_is_trained_saved_and_resumed(tmp_path):
    def train(name, steps):
        return pamdp.train(
            Encoded, "platform", steps=steps, out=tmp_path / name, **BRIEF | tiny("sequential-q")
        )

    def encoder(run):
        return load_file(run.path / "seed-0/weights.safetensors")["learner.average.trunk.encoder.weight"]

    whole, half = train("whole", 40), train("halves", 24)
    assert encoder(whole).shape == (5, 9) and (encoder(whole) != encoder(half)).any()
    pamdp.resume(half, steps=40, agent=Encoded, progress=False)
    assert results(whole.path, 0) == results(half.path, 0)


@pytest.mark.parametrize("setting", [{"cosines": 4}, {"smoothness": 2}, {"jitter": 0.1}])
def test_settings_of_parameters_are_refused_without_any_but_a_stored_run_opens(
    setting, tmp_path, monkeypatch
):
    def train():
        return pamdp.train("sequential-q", "CartPole-v1", steps=32, out=tmp_path, **BRIEF | setting)

    with pytest.raises(pamdp.InputError, match=f"{next(iter(setting))} has no effect"):
        train()
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(SequentialQ, "unused_settings", classmethod(lambda cls, problem: {}))
        train()
    assert pamdp.resume(tmp_path, steps=64, progress=False).policy()(np.zeros(4)) in (0, 1)


def test_compiled_code_agrees_with_eager_code():
    def trained(compiled):
        with SequentialQ.numerics():
            # Random steps keep the two on the same data, whatever the rounding.
            settings = SMALL | {"initial_memory_threshold": 200, "random_steps": 300, "update_ratio": 0.125}
            agent, envs = make_agent("sequential-q", "layout_envs:Nested-v0", compiled, **settings)
            play(agent, envs, 36)
            agent.replay.added = 10**6
            assert agent.learner.critic.steps == 12
            return flattened(agent.update, agent.learner)[1], agent.act(envs.observation, envs.mask)

    (eager, decision), (compiled, compiled_decision) = trained(False), trained(True)
    torch.testing.assert_close(compiled, eager, rtol=1e-2, atol=2e-4)
    np.testing.assert_array_equal(compiled_decision[0], decision[0])
    np.testing.assert_allclose(compiled_decision[1], decision[1], atol=1e-2)


def test_a_fingerprint_follows_operations_and_constants_but_not_arguments():
    def of(operation, constant, argument):
        factor = torch.tensor([constant])
        return repr(
            fingerprint(lambda values: values.copy_(operation(values, factor)), [torch.tensor([argument])])
        )

    assert of(torch.sub, 2.0, 5.0) == of(torch.sub, 2.0, 7.0)
    others = [of(torch.sub, 3.0, 5.0), of(torch.add, 2.0, 5.0), of(lambda a, b: b - a, 2.0, 5.0)]
    assert len({of(torch.sub, 2.0, 5.0), *others}) == 4


def pictures():
    space = gymnasium.spaces.Box(0, 255, (5, 5, 1), np.uint8)
    blank = np.zeros(space.shape, np.uint8)
    return gymnasium.wrappers.TransformObservation(gymnasium.make("CartPole-v1"), lambda _: blank, space)


@pytest.mark.parametrize(
    ("env", "learner"),
    [("hard-move-10", "sequential-q"), ("CartPole-v1", "ppo"), ("Pendulum-v1", "td3"), (pictures, "dqn")],
)
def test_auto_chooses_by_the_spaces(env, learner, tmp_path):
    run = pamdp.train("auto", env, steps=32, out=tmp_path, **BRIEF | {"evaluation_episodes": 2})
    assert pamdp.resume(run, steps=64, progress=False).manifest.learner == learner


def test_auto_names_the_agent_that_lacks_a_setting():
    result = shell("train", "auto", "CartPole-v1", "--cosines", 4)
    assert result.stderr == "Error: Here ppo runs in place of auto, and that has no cosines.\n"
