from functools import partial

import gymnasium
import numpy as np
import pytest
from choosing import Fixed, Fleet, Tallier
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, OneOf, Tuple
from helpers import BRIEF, results, tiny

import pamdp
from pamdp.agents.lookup import auto_learner
from pamdp.environments.lookup import find_task
from pamdp.environments.scaling import Scaling
from pamdp.environments.spaces import Spaces
from pamdp.environments.trial import examine

ONE, PAIR = Box(0, 1, (1,)), MultiDiscrete([2, 3])
QUICK = BRIEF | {"evaluation_episodes": 2, "interim_episodes": 2}


def problem_of(*arguments, **keywords):
    _, findings = examine(find_task(partial(Fixed, *arguments, **keywords), typed=True), many_choices=True)
    return Scaling.of(findings, None).problem


def test_two_hundred_choices_are_one_action_with_every_parameter_once():
    problem = problem_of(mask=np.ones((200, 4)))
    assert problem.choices.sizes.tolist() == [4] * 200 and problem.actions.sizes == (200,)
    assert problem.masked and problem.mask_size == 800
    assert auto_learner(problem) == auto_learner(problem_of(PAIR)) == "sequential-q"


@pytest.mark.parametrize(
    ("space", "declared", "actions", "sizes"),
    [
        (Tuple((Discrete(2), Discrete(3), ONE)), "", 1, [2, 3]),
        (Tuple((Discrete(2), Box(0, 1, (2,), np.int8))), "", 1, [2, 2, 2]),
        (Tuple((Discrete(2), Discrete(3), ONE)), "shared", 6, None),
        (Tuple((MultiBinary(20), ONE)), "shared", 1, [2] * 20),
        (Tuple((MultiBinary(2), ONE)), "1,none,none,1", 4, None),
        (MultiDiscrete([5, 1]), "", 5, None),
        (OneOf((PAIR, ONE)), "", 7, None),
        (OneOf((MultiBinary(20), ONE)), "", 1, [2] * 21),
        (Box(0, 1, (5000,), np.int8), "", 1, None),
    ],
)
def test_which_spaces_are_still_listed(space, declared, actions, sizes):
    found = Spaces(Fixed(space), declared, many_choices=True).actions
    assert found.layout.count == actions
    assert (found.sizes.tolist() if hasattr(found, "sizes") else None) == sizes


def test_a_mask_of_combinations_lists_them():
    problem = problem_of(PAIR, np.eye(2, 3))
    assert problem.choices is None and problem.actions.count == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((MultiDiscrete([2, 2]), np.ones((2, 2))), "does not fit"),
        ((PAIR, np.eye(2, 3), "mask"), "looks like an action mask"),
        ((Dict(a=Discrete(2), b=PAIR), {"b": [1, 1, 0, 0, 0]}), r"nothing for the choice at b\.1"),
        ((MultiBinary(10**9),), "limit of 2,000"),
        ((MultiDiscrete([10**6] * 3),), "3,000,000 values"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(pamdp.InputError, match=message):
        problem_of(*arguments)


def test_an_agent_that_lists_combinations_names_those_that_do_not(tmp_path):
    with pytest.raises(pamdp.InputError, match=r"limit is 10,000.* auto or h-ppo.* 200 choices"):
        pamdp.train("mp-dqn", Fixed, out=tmp_path / "run")


def test_a_mask_in_an_entitys_observation_covers_its_own_action():
    env = Fixed(Dict(a=Discrete(2), b=Discrete(2)))
    env.observation_space = Dict({key: Dict(action_mask=MultiBinary(2)) for key in "ab"})
    start = Spaces(env, many_choices=True).start(
        {"a": {"action_mask": [0, 1]}, "b": {"action_mask": [1, 0]}}, {}
    )
    assert start.allowed.tolist() == [False, True, True, False]


def test_a_run_learns_resumes_exactly_and_plays(tmp_path):
    train = partial(pamdp.train, Tallier, Fleet, **QUICK)
    whole = train(steps=600, out=tmp_path / "whole", render_freq=80, render_to="gif")
    assert whole.scores["return"][0] > 3  # of 3.5, where random play has 0
    assert list(whole.path.glob("seed-0/films/*.gif"))
    pamdp.resume(train(steps=50, out=tmp_path / "halves", env_processes=True), steps=600, progress=False)
    assert results(whole.path, 0) == results(tmp_path / "halves", 0)
    assert pamdp.evaluate(whole)["return"][0] == whole.scores["return"][0]
    env = Fleet()
    observation, info = env.reset(seed=0)
    assert env.step(whole.policy()(observation, info["action_mask"]))[1] > 0.4
    pamdp.watch(whole, out=tmp_path / "film.gif", episodes=1)
    with pytest.raises(pamdp.InputError, match=r"12 choices.* 11 choices"):
        pamdp.evaluate(whole, env=partial(Fleet, 11))


def test_a_vector_is_stepped_whole(tmp_path):
    def vector():
        return gymnasium.wrappers.vector.ClipReward(
            gymnasium.vector.SyncVectorEnv([partial(Fleet, 3)] * 2), -9
        )

    assert pamdp.train(Tallier, vector, steps=200, out=tmp_path / "run", **QUICK).scores["return"][0] == 3.5


def test_a_run_keeps_the_list_that_it_was_trained_with(tmp_path, monkeypatch):
    run = pamdp.train("dqn", partial(Fixed, PAIR), steps=20, out=tmp_path / "run", **QUICK, **tiny("dqn"))
    monkeypatch.setattr(pamdp.agents.DQN, "many_choices", True)
    assert pamdp.resume(run, steps=40, progress=False).policy()(0) in PAIR
