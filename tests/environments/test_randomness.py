"""Whatever an environment draws from follows from the seed and the copy."""

import os
import random
import sys

import numpy as np
import pytest
import torch
from awkward_envs import SOURCES, Calendar, Careless, Signed
from helpers import BRIEF, results, shell, tiny

import pamdp
from pamdp.environments.streams import GlobalStreams

SHORT = BRIEF | tiny("ppo") | {"num_envs": 2, "evaluation_episodes": 4, "interim_episodes": 2}


def train(out, source, **options):
    return pamdp.train("ppo", Careless, env_args={"source": source}, out=out, **SHORT | options)


@pytest.mark.parametrize("source", SOURCES)
def test_no_episode_repeats_another_and_resuming_is_exact(source, tmp_path):
    whole = train(tmp_path / "whole", source, seeds="0-1", steps=48)
    returns = [*whole.episodes["return"], *whole.scores["return"]]
    assert len(set(returns)) == len(returns) == 34
    assert pamdp.evaluate(whole)["return"].tolist() == pytest.approx(whole.scores["return"].tolist())
    half = train(tmp_path / "half", source, seeds=1, steps=20)
    assert results(pamdp.resume(half, steps=48, progress=False).path, 1) == results(whole.path, 1)


@pytest.mark.parametrize("source", ["numpy", "python", "torch"])
def test_processes_change_nothing(source, tmp_path):
    here = train(tmp_path / "here", source, seeds="0-1", steps=30)
    apart = train(tmp_path / "apart", source, seeds="0-1", steps=30, jobs=2, env_processes=True)
    assert [results(here.path, seed) for seed in (0, 1)] == [results(apart.path, seed) for seed in (0, 1)]


def test_the_callers_streams_are_left_as_they_were(tmp_path):
    for streams in list(GlobalStreams._open):  # of copies that other tests left open
        streams.close()

    def draws(meanwhile):
        np.random.seed(1), random.seed(1), torch.manual_seed(1)  # noqa: NPY002
        SOURCES["numpy"](None), SOURCES["python"](None)  # each keeps a spare normal draw
        meanwhile()
        return [SOURCES[source](None) for source in ("numpy", "python", "torch")]

    assert draws(lambda: train(tmp_path, "numpy", steps=12)) == draws(lambda: None)
    assert len({(random.seed(1), SOURCES["unseeded"](None)) for _ in range(2)}) == 2


def test_streams_that_take_turns_draw_as_each_would_alone():
    streams, alone = [GlobalStreams(seed) for seed in (1, 2)], [random.Random(seed) for seed in (1, 2)]
    try:
        for turn in range(2000):  # past the 624 words after which the generator refills
            streams[turn % 2].enter()
            for _ in range(turn % 3):
                assert random.random() == alone[turn % 2].random()
    finally:
        for each in streams:
            each.close()


def test_a_fixed_generator_is_named(tmp_path, caplog):
    train(tmp_path / "own", "own", steps=4)
    assert "generator of its own (self.rng)" in caplog.text
    caplog.clear()
    train(tmp_path / "global", "numpy", steps=4)
    assert "generator of its own" not in caplog.text


def test_copies_that_would_be_replicas_become_one(tmp_path, caplog):
    run = pamdp.train("auto", Calendar, steps=64, out=tmp_path, **BRIEF)
    assert "all seeds meet the same episodes" in caplog.text and run.settings["num_envs"] == 1
    assert run.episodes["return"].is_unique
    assert run.scores["return"][0] == pamdp.evaluate(run)["return"][0] == 3 * np.mean(range(1, 21))


def test_a_counter_beside_seeded_noise_is_scored_on_one_copy(tmp_path):
    class Noisy(Calendar):
        def draw(self):
            return self.day + 1e-9 * self.np_random.random()

    run = pamdp.train("auto", Noisy, steps=64, out=tmp_path, **BRIEF)
    assert run.scores["return"][0] == pytest.approx(3 * np.mean(range(1, 21)))


@pytest.mark.parametrize("source", ["own", "numpy"])
def test_a_layout_drawn_once_from_a_fixed_seed_is_the_same_in_every_copy(source, tmp_path):
    class Laid(Careless):
        goal = None

        def reset(self, *, seed=None, options=None):
            self.goal = self.goal or super().draw()
            return super().reset()

        def draw(self):
            return self.goal

    run = pamdp.train("ppo", Laid, env_args={"source": source}, seeds="0-1", steps=12, out=tmp_path, **SHORT)
    goal = np.random.default_rng(0).random() if source == "own" else np.random.RandomState(0).normal()
    assert [*run.episodes["return"], *run.scores["return"]] == pytest.approx([3 * goal] * 10)


def test_seeds_fit_a_signed_integer(tmp_path):
    assert len(pamdp.train("ppo", Signed, steps=120, out=tmp_path, **SHORT).episodes) == 40


def test_what_a_module_draws_on_import_is_the_same_in_every_command(tmp_path):
    (tmp_path / "town.py").write_text(
        "import numpy as np, awkward_envs\n"
        "class Town(awkward_envs.Plain):\n"
        "    size = np.random.rand()\n"
        "    def draw(self): return self.size\n"
    )
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    trained = shell("train", "sarsa", "town:Town", "--steps=30", "--out=run", cwd=tmp_path, **path)
    scored = shell("evaluate", "run", "--env=town:Town", cwd=tmp_path, **path)
    assert scored.stdout.splitlines()[-1] == trained.stdout.splitlines()[-1]
