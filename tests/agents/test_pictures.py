"""Pictures among other observations: their encoder, their storage, and agents that need them."""

import json

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from helpers import BRIEF, LEARNERS, make_agent, results, tiny
from safetensors.numpy import load_file

import pamdp
from pamdp.agents.lookup import find_agent
from pamdp.environments.observations import ObservationLayout
from pamdp.parts.networks import Builder
from pamdp.parts.normalising import ObservationScaler
from pamdp.parts.replay import Replay
from pamdp.problem import Outcome, Problem
from pamdp_envs.actions import ActionLayout, ActionSpace

DOT = "picture_envs:Dot-v0"
NEURAL = [name for name in LEARNERS if find_agent(name).compiles]


def picture(*shape):
    return Box(0, 255, shape, np.uint8)


def builder(space):
    layout, actions = ObservationLayout(space), ActionLayout.of(ActionSpace({"go": []}))
    problem = Problem(layout.low, layout.high, actions, pictures=layout.pictures)
    return Builder(problem, np.random.default_rng(0))


# Columns 0 and 1 are plain, 2 to 61 a picture, 62 to 64 plain, 65 to 73 a picture, and 74 plain.
MIXED = ObservationLayout(Tuple((Box(0, 1, (2,)), picture(4, 5, 3), Discrete(3), picture(3, 3), Box(0, 1))))
PLAIN = [0, 1, 62, 63, 64, 74]


def mixed_rows(count, seed=0):
    rng = np.random.default_rng(seed)
    rows = np.float32((rng.integers(256, size=(count, MIXED.size)) - 127.5) / 127.5)
    rows[:, PLAIN] = rng.normal(5, 100, (count, len(PLAIN)))
    return rows


def test_other_columns_pass_through_the_encoder():
    encoder, size = builder(MIXED.space).encoder()
    rows = torch.from_numpy(mixed_rows(2))
    rows[1, 2:62], rows[1, 65:74] = rows[0, 2:62], rows[0, 65:74]
    features = encoder(rows)
    assert features.shape == (2, size)
    torch.testing.assert_close(features[:, -6:], rows[:, PLAIN])
    torch.testing.assert_close(features[0, :-6], features[1, :-6])


@pytest.mark.parametrize("shape", [(9, 7), (3, 9, 7), (9, 7, 3), (2, 9, 7, 3)], ids=str)
def test_a_picture_reads_the_same_alone_and_in_a_dict(shape):
    space, features = picture(*shape), []
    pixels = np.random.default_rng(0).uniform(-1, 1, shape)
    for whole, observation in [(space, pixels), (Dict(eye=space), {"eye": pixels})]:
        row = torch.tensor(ObservationLayout(whole).flatten(observation), dtype=torch.float32)
        features.append(builder(whole).encoder()[0](row[None]))
    torch.testing.assert_close(*features)


@pytest.mark.parametrize("shape", [(1, 2), (8, 8), (13, 32), (84, 84), (210, 160)], ids=str)
def test_every_pixel_reaches_a_small_network(shape):
    encoder, _ = builder(picture(*shape)).encoder()
    pixels = torch.rand(8, 1, *shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    encoder.readers[0].layers(pixels)[:, 0].sum().backward()
    assert pixels.grad.abs().sum(0).all()
    assert sum(weight.numel() for weight in encoder.parameters()) < 100_000


def test_brightness_is_not_lost():
    encoder, _ = builder(picture(8, 8)).encoder()
    dark, bright = encoder(torch.tensor([[-0.5], [0.5]]).expand(2, 64))
    assert (bright - dark).max() == pytest.approx(1)


def test_replay_keeps_pixels_as_bytes_and_returns_all_unchanged():
    replay = Replay(10, MIXED.size, 2, 200, MIXED.pictures)
    before, after, actions = mixed_rows(7), mixed_rows(7, seed=1), np.float32(np.arange(14).reshape(7, 2))
    ends = np.zeros(7, bool)
    replay.add(before, actions, Outcome(after, np.arange(7.0), ends, ends, np.ones(7)), 1.0, 0.5)
    replay.sample(np.random.default_rng(0))
    batch = replay.columns(replay.sampled)
    drawn = batch.reward.long()
    assert set(drawn.tolist()) == set(range(7)) and (batch.discount == 0.5).all()
    for found, stored in zip(batch[:3], (before, actions, after), strict=True):
        np.testing.assert_array_equal(found, stored[drawn])
    np.testing.assert_array_equal(replay.aged(np.array([0]))[0, : MIXED.size], before[-1])
    assert replay.rows[0].nbytes == 2 * (72 + 4 * 6) + 4 * 4  # 69 pixels, rounded up to whole floats


def test_only_plain_columns_are_standardised():
    rows, scaler = mixed_rows(50), ObservationScaler(MIXED.size, MIXED.pictures)
    scaler.add(rows)
    scaler.standardise(rows, out := np.zeros_like(rows))
    rows[:, PLAIN] = (rows[:, PLAIN] - rows[:, PLAIN].mean(0)) / rows[:, PLAIN].std(0)
    np.testing.assert_allclose(out, rows, atol=1e-5)


def test_pixels_span_the_unit_range_beside_scaled_values():
    _, envs = make_agent("td3", DOT, **tiny("td3"))
    raw, seen = envs.copies.observation[0], envs.observation[0]
    np.testing.assert_allclose(seen[:193], [raw[0] / 500 - 1, *(raw[1:193] / 127.5 - 1)], atol=1e-6)


@pytest.mark.parametrize("agent", NEURAL)
def test_every_deep_agent_convolves_and_resumes_exactly(agent, tmp_path):
    options = BRIEF | tiny(agent) | {"evaluation_episodes": 2, "interim_episodes": 1}
    whole = pamdp.train(agent, DOT, steps=32, out=tmp_path / "whole", **options)
    pieces = pamdp.train(agent, DOT, steps=24, out=tmp_path / "pieces", **options)
    pamdp.resume(pieces, steps=32, progress=False)
    assert results(whole.path, 0) == results(pieces.path, 0)
    weights = load_file(whole.path / "seed-0/weights.safetensors")
    assert (16, 3, 3, 3) in [weight.shape for weight in weights.values()]
    assert len(json.loads((whole.path / "run.json").read_text())["interface"]["scaled_low"]) == 3


def test_an_answer_that_is_only_in_a_picture_is_learnt(tmp_path):
    options = {"grid_points": 3, "batch_size": 32, "initial_memory_threshold": 200, "update_ratio": 0.5}
    run = pamdp.train("dqn", DOT, steps=1500, out=tmp_path, **BRIEF | options)
    assert run.scores["return"][0] > 0.5
