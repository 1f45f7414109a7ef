"""DQN's three replay memories, beside lists and hand arithmetic."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from pamdp import InputError
from pamdp.agents.dqn.agent import REPLAYS, DQNSettings
from pamdp.problem import Outcome, Picture, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

PROBLEM = Problem(-np.ones(1), np.ones(1), ActionLayout.of(ActionSpace({"a": [], "b": []})), masked=True)


def memory(kind, capacity, draws=3000, problem=PROBLEM, **options):
    settings = DQNSettings(replay=kind, batch_size=draws, replay_memory_size=max(draws, 1000), **options)
    object.__setattr__(settings, "replay_memory_size", capacity)  # a batch may then show all of the memory
    return REPLAYS[kind](problem, settings)


def add(replay, state, action=0, reward=0.0, following=0, end=None):
    flags = [np.array([end == name]) for name in ("terminated", "truncated")]
    mask = np.array([[True, np.sum(following) % 2 == 0]])
    outcome = Outcome(np.float32(following).reshape(1, -1), np.array([reward]), *flags, np.ones(1), mask)
    outcome.ended = int(end is not None)
    replay.add(np.float32(state).reshape(1, -1), action, outcome)


def draw(replay):
    replay.sample(np.random.default_rng(0))
    return replay.columns(*replay.sampled)


def shares(values):
    return {value: count / len(values) for value, count in Counter(values.flatten().tolist()).items()}


@pytest.mark.parametrize("kind", REPLAYS)
@pytest.mark.parametrize(("n", "capacity"), [(1, 7), (3, 7), (3, 200), (9, 4), (2, 1)])
def test_returns_stop_at_an_episodes_end_and_bootstrap_from_its_true_last_observation(kind, n, capacity):
    replay = memory(kind, capacity, n_step=n, gamma=0.5, reward_scale=2)
    ends = ["terminated", "truncated", "truncated", "abandoned", "terminated", "terminated"]
    expected, room = {}, []
    for episode, (length, end) in enumerate(zip([5, 4, 1, 3, 1, 12], ends, strict=True)):
        first = 100 * episode
        for now in range(first + 1, first + length + 1):
            ended = end if now == first + length and end != "abandoned" else None
            add(replay, now - 1, now % 2, float(now), now, ended)
            room.append(now - 1)
            for state in range(first, now):
                last = min(state + n, now)
                reward = sum(2 * (state + 1 + i) * 0.5**i for i in range(last - state))
                future = None if last == now and ended == "terminated" else last
                expected[state] = ((state + 1) % 2, reward, 0.5 ** (last - state) if future else 0, future)

            batch, allowed = draw(replay)
            columns = (batch.observation, batch.action, batch.reward, batch.discount, batch.next_observation)
            rows = set(zip(*(column.flatten().tolist() for column in (*columns, allowed[:, 1])), strict=True))
            assert {row[0] for row in rows} == set(room[-capacity:]) - {None}
            for state, action, reward, discount, following, even in rows:
                assert (action, reward, discount, following if discount else None) == expected[state]
                assert not discount or even == (following % 2 == 0)
        if end == "abandoned":
            replay.end_episode(bootstraps=True)
        room += [None] * (end != "terminated")


def test_strata_are_drawn_alike_and_so_are_the_members_of_each():
    replay = memory("stratified", 12)
    for index, pair in enumerate([(5, 0), (5, 0), (2, 0), (1, 1), (1, 1), *[(1, 0)] * 9]):
        add(replay, *pair, reward=float(index), end="terminated")
    expected = {2: 1 / 3, 3: 1 / 6, 4: 1 / 6} | dict.fromkeys(range(5, 14), 1 / 27)
    assert shares(draw(replay)[0].reward) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(("steps", "beta"), [(6, 0.7), (3, 1)])
def test_priorities_set_the_chances_and_importance_undoes_them(steps, beta):
    replay = memory("prioritised", 5, priority_exponent=0.5, importance_steps=steps)
    for state in range(2):
        add(replay, state, following=state + 1)
    replay.errors[:] = draw(replay)[0].observation[:, 0] * -10 + 1
    replay.review()
    add(replay, 2)  # the priorities are √1, √9, and the highest so far
    states = draw(replay)[0].observation[:, 0]
    assert shares(states) == pytest.approx({0: 1 / 7, 1: 3 / 7, 2: 3 / 7}, abs=1e-3)
    np.testing.assert_allclose(replay.importance, np.where(states == 0, 1, 3**-beta), rtol=1e-5)


def test_images_are_kept_once_as_bytes_and_come_back_unchanged():
    problem = Problem(np.zeros(256), np.full(256, 255), PROBLEM.actions, True)
    problem = replace(problem, pictures=(Picture.alone((1, 16, 16)),))
    replay, image = memory("uniform", 10, 2, problem), np.float32((np.arange(256) - 127.5) / 127.5)
    add(replay, image, following=image[::-1], end="truncated")
    batch, _ = draw(replay)
    np.testing.assert_array_equal(batch.observation[0], image)
    np.testing.assert_array_equal(batch.next_observation[0], image[::-1])
    assert replay.observations.nbytes == 11 * 256

    atari = replace(problem, observation_low=np.zeros(4 * 84 * 84), pictures=(Picture.alone((4, 84, 84)),))
    with pytest.raises(InputError, match="1,000,000,000 transitions needs 28,266 GB"):
        memory("uniform", 10**9, 2, atari)
