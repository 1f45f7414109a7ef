"""The memory that any agent can be given."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from choosing import Fleet, Tallier
from helpers import BRIEF, LEARNERS, results, tiny
from memory_envs import Recall

import pamdp
from pamdp.agents.memory import Memory, with_memory
from pamdp.problem import Choices, Picture, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

YES, NO = np.array([True]), np.array([False])


def problem_of(size, actions=None, **parts):
    layout = ActionLayout.of(ActionSpace(actions or {"go": [(0, 1)], "turn": [(0, 1)]}))
    return Problem(np.zeros(size), np.ones(size), layout, **parts)


def after(problem, first, *steps):
    memory = Memory(problem, 1)
    memory.begin(np.float32([first]), YES)
    for action, parameters, observation in steps:
        memory.note(np.array([action]), np.float32([parameters]))
        memory.see(np.float32([observation]))
    return memory


def test_a_row_by_hand_and_its_wiping():
    memory = after(problem_of(1), [0.2], (0, [0.4, 0.9], [1.0]), (1, [0.9, -0.8], [-0.6]))
    trace = 0.2 + 0.25 * (1.0 - 0.2)
    leads, summaries = [(-0.6 - 1.0) / 2, (-0.6 - trace) / 2], [0.2, 0.2, -0.6, 1.0]
    last, earlier = np.array([0, 1, 0, -0.8]), np.array([1, 0, 0.4, 0])
    row = [-0.6, *leads, *summaries, *last, *(0.25 * last + 0.75 * 0.25 * earlier), 2 / 32]
    memory.begin(np.float32([[-0.6]]), NO)
    assert memory.rows()[0] == pytest.approx(row) and with_memory(problem_of(1)).remembered == len(row) - 1
    memory.begin(np.float32([[0.5]]), YES)
    assert memory.rows()[0].tolist() == [0.5, 0, 0, *[0.5] * 4, *[0] * 9]


def test_a_picture_gains_its_previous_frame_as_channels():
    problem = problem_of(6, pictures=(Picture("camera", 1, (2, 2), (0, 1)),))
    row = after(problem, range(6), (0, [0, 0], range(10, 16))).rows()[0]
    (picture,) = with_memory(problem).pictures
    assert row[:12].tolist() == [10, 11, 12, 13, 14, 1, 2, 3, 4, 15, 5, 5]
    assert (picture.columns, picture.channels_first) == (slice(1, 9), (2, 2, 2))


def test_like_entities_remember_alike():
    """Two users, whose parameters are in the other order, a choice that is neither's, and a picture."""
    parts = [2, 3, 2], [2, 0], [1, 1], [0, -1, 1, 1, 0], [0, 1, 0, 0, 0], [[0], [6]]
    problem = problem_of(7, {"all": [(0, 1)] * 2}, choices=Choices(*map(np.array, parts)))
    problem = replace(problem, pictures=(Picture("camera", 1, (2, 2), (0, 1)),))
    step = [1, 2, 0], [0.3, 0.7], [0.5, 9, 9, 9, 9, 9, -0.5]
    row = after(problem, [0.1, 9, 9, 9, 9, 9, -0.1], step).rows()[0]
    first, second = row[with_memory(problem).choices.columns]
    seen = np.array([0.5, 0.2, 0.2, 0.3, 0.1, 0.1, 0.5])
    assert first == pytest.approx([*seen, 0, 1, 0.7, 0, 0.25, 0.175])
    assert second == pytest.approx([*-seen[[0, 1, 2, 3, 4, 6, 5]], 1, 0, 0, 0.25, 0, 0])


@pytest.mark.parametrize(
    ("agent", "env"),
    [
        *((agent, "toy_envs:Counter-v0") for agent in LEARNERS),
        ("sequential-q", "goal"),
        ("mp-dqn", "goal"),
        ("sequential-q", "picture_envs:Dot-v0"),
        (Tallier, Fleet),
    ],
)
def test_it_resumes_and_evaluates_exactly(agent, env, tmp_path):
    train = partial(pamdp.train, agent, env, memory=True, **BRIEF, **tiny(agent))
    whole, halves = train(out=tmp_path / "whole", steps=60), train(out=tmp_path / "halves", steps=33)
    halves = pamdp.resume(halves, steps=60, progress=False)
    assert results(whole.path, 0) == results(halves.path, 0)
    assert pamdp.evaluate(whole)["return"][0] == pytest.approx(whole.scores["return"][0])


def test_a_stored_policy_recalls_a_cue(tmp_path):
    settings = {"layers": (16,), "batch_size": 32, "initial_memory_threshold": 100, "random_steps": 300}
    pamdp.train(
        "sequential-q", "memory_envs:Recall-v0", memory=True, steps=2000, out=tmp_path, **BRIEF, **settings
    )
    env, policy = Recall(), pamdp.load(tmp_path).policy()
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        for _ in range(6):
            observation, reward, *_ = env.step(policy(observation))
        assert reward == 1
