"""PettingZoo environments, as one agent."""

from functools import partial

import numpy as np
import pytest
from choosing import Tallier
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import BRIEF, results, tiny
from pettingzoo.utils import parallel_to_aec
from team_envs import Shifts

import pamdp
from pamdp.environments.team import Team
from pamdp.errors import InputError
from pamdp_envs.translation import ActionTranslator


def presence(observation):
    return [int(present[0]) for present, _ in observation.values()]


@pytest.mark.parametrize("masks", ["info", "observation"])
def test_the_absent_show_zeros_and_have_one_choice(masks):
    team = Team(Shifts(masks))
    observation, info = team.reset(seed=0)
    assert observation in team.observation_space and presence(observation) == [1, 1, 0]
    blank = observation["late"][1]
    assert not np.any(blank["job"] if masks == "observation" else blank)
    assert info["action_mask"]["early"].tolist() == [0, 1, 1]
    assert info["action_mask"]["late"][0].tolist() == [1, 0, 0]


@pytest.mark.parametrize("cut_off", [False, True])
def test_an_episode_pays_the_sum_until_no_one_is_left(cut_off):
    team = Team(Shifts(cut_off=cut_off))
    observation, steps = team.reset(seed=0)[0], []
    for _ in range(4):
        action = {agent: (1 + int(job[0] > 0), np.float32([0])) for agent, (_, job) in observation.items()}
        observation, *results, _ = team.step(action)
        steps.append((presence(observation), *results))
    assert steps == [
        ([1, 1, 1], 2, False, False),
        ([0, 1, 1], 3, False, False),
        ([0, 1, 1], 2, False, False),
        ([0, cut_off, cut_off], 2, not cut_off, cut_off),
    ]


def test_the_observations_before_stand_in_where_the_last_step_shows_none():
    class Silent(Shifts):
        def step(self, actions):
            observations, *results = super().step(actions)
            return observations if self.agents else {}, *results

    team = Team(Silent(cut_off=True))
    steps = [team.reset(seed=0)]
    for _ in range(4):
        steps.append(team.step(dict.fromkeys(steps[0][0], (1, np.float32([0])))))
    assert steps[-1][3] and np.array_equal(steps[-1][0]["late"][1], steps[-2][0]["late"][1])


def test_the_absent_fit_any_space():
    env, steps = Shifts(None), MultiDiscrete([[2, 3]], start=[[1, 1]])
    space = Dict(a=Discrete(2, start=5), b=Tuple((steps, MultiBinary(2), Box(3, 4, (2,)))))
    env.observation_space = env.action_space = lambda agent: space
    roster = Team(env).observation_space
    observation, info = roster.joined({}, {})
    assert observation in roster
    for _ in range(10):
        action = roster.actions.sample(info["action_mask"])["late"]
        assert (action["a"], action["b"][0].tolist(), action["b"][1].tolist()) == (5, [[1, 1]], [0, 0])


@pytest.mark.parametrize(
    "env", ["team_envs:Shifts", Shifts(cut_off=True), partial(Shifts, "observation"), partial(Shifts, None)]
)
def test_a_team_resumes_and_evaluates_exactly(env, tmp_path):
    train = partial(pamdp.train, "sequential-q", env, **BRIEF, **tiny("sequential-q"))
    whole, halves = train(out=tmp_path / "whole", steps=50), train(out=tmp_path / "halves", steps=27)
    halves = pamdp.resume(halves, steps=50, progress=False)
    assert results(whole.path, 0) == results(halves.path, 0)
    assert pamdp.evaluate(whole)["return"][0] == pytest.approx(whole.scores["return"][0])
    assert whole.scores["length"][0] == 4


@pytest.mark.parametrize("masks", ["info", "observation"])
def test_a_policy_speaks_pettingzoo(masks, tmp_path):
    env = Shifts(masks)
    policy = pamdp.train(
        "sequential-q", env, steps=20, out=tmp_path, **BRIEF, **tiny("sequential-q")
    ).policy()
    observations, infos = env.reset(seed=0)
    while env.agents:
        actions = policy({agent: observations[agent] for agent in env.agents}, infos)
        assert all(actions[agent] in env.action_space(agent) for agent in env.agents)
        observations, *_, infos = env.step(actions)  # it refuses any that is forbidden or for the absent
    with pytest.raises(InputError, match="dict with keys among"):
        policy({"stranger": 0})


@pytest.mark.parametrize("other", [Tuple((Box(0, 1), Box(0, 1))), Tuple((Discrete(3), Box(0, 1)))])
def test_no_agent_selects_among_the_parts_of_another(other):
    env = Shifts(None)
    env.possible_agents, env.action_space = ["a", "b"], {"a": Discrete(2), "b": other}.get
    sizes = ActionTranslator(Team(env).action_space).layout.sizes
    assert sizes == ((1,) * 6 if isinstance(other[0], Discrete) else (2, 2))


def test_like_agents_are_like_entities(tmp_path):
    choices = pamdp.train(Tallier, Shifts, steps=20, out=tmp_path, **BRIEF).manifest.interface.choices
    assert list(choices.entity) == [0, 1, 2] * 2
    assert np.array_equal(choices.columns, [[0, 1], [2, 3], [4, 5]])


def test_agents_that_take_turns_are_told_of_the_conversion(tmp_path):
    with pytest.raises(InputError, match="aec_to_parallel"):
        pamdp.train("auto", parallel_to_aec(Shifts()), out=tmp_path)
