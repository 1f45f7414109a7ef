"""The ways in which users hand over an environment."""

import os
from contextlib import closing
from functools import partial
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Sequence, Tuple
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from helpers import BRIEF, results
from layout_envs import Corridor
from numpy.testing import assert_allclose, assert_equal

import pamdp
from pamdp.agents.on_policy.ppo import PPO
from pamdp.environments.batch import EnvBatch
from pamdp.environments.lookup import find_task
from pamdp.environments.observations import ObservationLayout
from pamdp.environments.scaling import Scaling
from pamdp.environments.trial import examine

SHORT = BRIEF | {"evaluations": 1, "evaluation_episodes": 3, "interim_episodes": 1}
ROLLOUTS = {"layers": (8,), "rollout_steps": 8, "batch_size": 8, "epochs": 1}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(env, agent="sarsa", steps=20, **options):
    return pamdp.train(agent, env, steps=steps, **SHORT | options)


def test_discrete_values_are_one_hot_and_boxes_are_scaled():
    class Mixed(gymnasium.Env):
        action_space = Discrete(2)
        observation_space = Dict(a=Box(0, 8), b=Tuple((Discrete(3, start=1), Box(-np.inf, np.inf))))

        def reset(self, *, seed=None, options=None):
            return {"b": (2, [7.0]), "a": [6.0]}, {}

        def step(self, action):
            return self.reset()[0], 0, True, False, {}

    task, findings = examine(find_task(Mixed, typed=True))
    with EnvBatch(task, Scaling.of(findings, None), 1) as envs:
        envs.reset(0)
        assert_equal(envs.observation, [[0.5, 0, 1, 0, 7]])


@pytest.mark.parametrize(
    ("shape", "image_shape", "second_pixel"),
    [
        ((6, 5, 3), (3, 6, 5), 3),
        ((3, 6, 5), (3, 6, 5), 1),
        ((6, 5), (1, 6, 5), 1),
        ((2, 6, 5, 3), (6, 6, 5), 3),
    ],
)
def test_images_go_channels_first(shape, image_shape, second_pixel):
    layout = ObservationLayout(Box(0, 255, shape, np.uint8))
    assert layout.image_shape == image_shape
    assert layout.flatten(np.arange(np.prod(shape)).reshape(shape))[1] == second_pixel


class Witness(PPO):
    """Notes each transition that it is given to store."""

    seen: ClassVar[list] = []

    def act(self, observation, mask):
        self.before = observation.copy()
        return super().act(observation, mask)

    def learn(self, outcome):
        columns = (self.before, outcome.next_observation, outcome.terminated, outcome.truncated)
        self.seen.extend(np.column_stack([*columns, outcome.next_mask[:, 0]]))
        super().learn(outcome)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", ["plain", "wrapped", "processes"])
def test_no_transition_spans_a_reset(kind, mode):
    vector = (AsyncVectorEnv if kind == "processes" else SyncVectorEnv)([Corridor] * 2, autoreset_mode=mode)
    Witness.seen.clear()
    run = train(VectorWrapper(vector) if kind == "wrapped" else vector, Witness, 60, **ROLLOUTS)
    vector.close()
    count, tag, next_count, next_tag, terminated, truncated, first_allowed = np.array(Witness.seen).T
    assert len(count) == 60 and terminated.any() and truncated.any() and run.settings["num_envs"] == 2
    assert_equal([next_count, next_tag], [count + 1, tag])
    assert_equal(truncated, next_count == 4)
    assert_equal(first_allowed, (next_count % 2 == 1) | (terminated == 1))
    assert_equal(run.episodes["length"].to_numpy(), next_count[terminated + truncated > 0])
    assert_equal(run.episodes["success"].to_numpy(), run.episodes["length"].to_numpy() == 3)


def test_a_wrapped_async_vector_is_refused_and_left_unharmed():
    with closing(AsyncVectorEnv([Corridor])) as vector:
        with pytest.raises(pamdp.InputError, match="Give a function"):
            train(VectorWrapper(vector))
        assert vector.reset()[0][0, 0] == 0


def test_a_registered_vector_suits_an_agent_of_one_copy():
    run = train(gymnasium.make_vec("Platform-v0", 4, noise=0.0))
    assert (run.manifest.env, run.manifest.env_args) == ("platform", {"noise": 0.0})
    assert results(run.path, 0) == results(train("platform", env_args={"noise": 0.0}).path, 0)
    assert results(run.path, 0) != results(train("platform").path, 0)


def test_processes_change_no_result_and_resume_exactly():
    options = ROLLOUTS | {"num_envs": 2, "seeds": [0, 1]}
    whole = train("Keyed-v0", "ppo", 40, **options)
    half = train("Keyed-v0", "ppo", 22, env_processes=True, jobs=2, **options)
    resumed = pamdp.resume(half, steps=40, jobs=1, progress=False)
    assert [results(resumed.path, seed) for seed in (0, 1)] == [results(whole.path, seed) for seed in (0, 1)]


def test_each_copy_has_a_process():
    def make():
        return gymnasium.wrappers.TransformReward(Corridor([1]), lambda _: os.getpid())

    pids = set(train(make, "ppo", 4, num_envs=2, env_processes=True, **ROLLOUTS).episodes["return"])
    assert len(pids - {os.getpid()}) == 2


@pytest.mark.parametrize("env", ["Corridor-v0", Corridor, "layout_envs:Corridor"])
def test_arguments_reach_the_constructor_and_are_stored(env):
    path = train(env, env_args={"lengths": [7]}).path
    again = {} if env == "Corridor-v0" else {"env": Corridor}
    assert set(pamdp.resume(path, steps=30, progress=False, **again).episodes["length"]) == {7}
    assert pamdp.evaluate(path, **again)["length"][0] == 7
    assert pamdp.evaluate(path, env_args={"lengths": [5]}, **again)["length"][0] == 5


def test_an_environment_is_copied_and_its_run_remembers_it():
    run = train(Corridor([5]))
    assert pamdp.evaluate(run)["length"][0] == 5
    with pytest.raises(pamdp.InputError, match="Give it again"):
        pamdp.evaluate(run.path)


def test_a_step_limit_ends_any_episode():
    run = train("Corridor-v0", env_args={"lengths": [-1]}, max_episode_steps=60)
    assert run.scores["length"][0] == pamdp.evaluate(run.path)["length"][0] == 60
    assert set(train("soccer", max_episode_steps=4).episodes["length"]) == {4}


def changed(reset=None, step=None, **attributes):
    env = gymnasium.Wrapper(Corridor())
    env.reset = partial(lambda real, **options: (reset or tuple)(real(**options)), env.reset)
    env.step = partial(lambda real, action: (step or tuple)(real(action)), env.step)
    for name, value in attributes.items():
        setattr(env, name, value)
    return env


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (lambda: changed(reset=lambda start: start[0]), {}, r"reset must return \(observation, info\)"),
        (lambda: changed(step=lambda step: step[:4]), {}, "step must return"),
        (lambda: changed(reset=lambda start: ([1, 2, 3], {})), {}, "2 finite numbers"),
        (lambda: changed(reset=lambda start: (start[0], {})), {}, "began without an action_mask"),
        (lambda: changed(step=lambda step: (*step[:4], {})), {}, "action_mask is missing"),
        (lambda: changed(reset=lambda start: (start[0], {"action_mask": [0, 0]})), {}, "allows nothing"),
        (lambda: changed(reset=lambda start: (start[0], {"action_mask": [1]})), {}, r"shape \(2,\)"),
        (lambda: changed(observation_space=Sequence(Discrete(2))), {}, "Declare observations"),
        (lambda: changed(possible_agents=["a", "b"]), {}, "as a PettingZoo ParallelEnv"),
        (lambda: 3, {}, "not int"),
        (VectorWrapper(SyncVectorEnv([Corridor] * 2)), {}, "num_envs=1"),
        (VectorWrapper(gymnasium.make_vec("CartPole-v1", 2)), {}, "cannot restart one copy"),
        ("Corridor-v0", {"env_args": {"width": 1}}, "unexpected keyword argument 'width'"),
        ("Corridor-v0", {"env_args": {"lengths": range(3)}}, "JSON values"),
        ("Corridor-v0", {"env_processes": True}, "only one copy"),
    ],
)
def test_a_faulty_environment_gets_one_line_before_training(env, options, message, tmp_path):
    with pytest.raises(pamdp.InputError, match=message) as caught:
        train(env, **options)
    assert "\n" not in str(caught.value) and not any(tmp_path.iterdir())


def test_a_policy_refuses_what_is_not_an_observation_or_a_mask():
    policy = train("Flat-v0").policy()
    for observation in (1, 6, "far"):
        with pytest.raises(pamdp.InputError, match="An observation is"):
            policy(observation)
    with pytest.raises(pamdp.InputError, match="began without an action_mask"):
        policy(2, [1, 0, 1])


def test_an_atari_episode_is_a_whole_game():
    pytest.importorskip("ale_py")
    task, findings = examine(find_task("ALE/Breakout-v5", typed=True), play=False)
    scaling = Scaling.of(findings, None)
    assert scaling.problem.image_shape == (4, 84, 84) and task.limit > 10_000
    with EnvBatch(task, scaling, 1) as envs:
        envs.reset(0)
        assert_allclose(envs.observation.min(), -1)
        while not envs.outcome.ended:
            envs.step(np.ones(1, np.int64), np.zeros((1, 0), np.float32))  # serve, and never move
        assert envs.finished()[0, 2] > 100  # one of the five lives lasts about 25 steps


def test_a_factory_that_returns_one_object_is_refused(tmp_path):
    env = gymnasium.make("CartPole-v1")
    for given in (lambda: env, gymnasium.vector.SyncVectorEnv([lambda: env])):
        with pytest.raises(pamdp.InputError, match="a new environment each time"):
            pamdp.train("dqn", given, steps=10, out=tmp_path)


def test_a_run_is_not_resumed_on_another_factory(tmp_path):
    run = pamdp.train("sarsa", "toy_envs:Counter", max_episode_steps=5, steps=10, out=tmp_path, **BRIEF)
    with pytest.raises(pamdp.InputError, match="cannot be resumed"):
        pamdp.resume(run, steps=20, env="toy_envs:Recount")


@pytest.mark.parametrize("agent", ["mp-dqn", "q-pamdp", "h-ppo", "dqn"])
def test_a_budget_too_short_to_learn_gets_a_notice(agent, tmp_path, caplog):
    pamdp.train(agent, "platform", steps=8, out=tmp_path, **BRIEF)
    assert "ended before learning began" in caplog.text


def test_a_value_that_is_not_finite_in_the_trial_is_bad_input():
    def spoiled():
        return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: np.nan)

    with pytest.raises(pamdp.InputError, match="reward is not finite: nan"):
        examine(find_task(spoiled, typed=True))
