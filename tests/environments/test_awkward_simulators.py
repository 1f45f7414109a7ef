"""Simulators that cannot be copied freely, that start processes, print, fail, or are slow."""

import json
import socket
import subprocess
import sys
import time
from functools import partial
from itertools import accumulate
from pathlib import Path

import awkward_envs
import gymnasium
import numpy as np
import psutil
import pytest
from awkward_envs import Plain
from helpers import BRIEF, COMMAND, results, shell, tiny

import pamdp
from pamdp.environments import trial

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")
QUIET = {"progress": False, "compile": False}
SHORT = QUIET | {"evaluations": 2, "evaluation_episodes": 4, "interim_episodes": 2}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(awkward_envs.__file__).parent), prepend=":")


@pytest.mark.parametrize("agent", ["auto", "sarsa"])
@pytest.mark.parametrize(
    ("name", "length"), [("GlobalClock", 300), ("OneAtATime", 3), ("OnceOnly", 3), ("SharedEngine", 3)]
)
def test_copies_that_disturb_each_other_train_with_no_flag(name, length, agent):
    run = pamdp.train(agent, f"awkward_envs:{name}", steps=4 * length, jobs=1, **SHORT)
    assert set(run.episodes["length"]) == set(run.evaluations["length"]) == {length}
    assert run.settings.get("num_envs", 1) == (4 if agent == "auto" else 1)
    assert pamdp.evaluate(run)["length"][0] == length
    assert set(pamdp.resume(run, steps=8 * length, progress=False).episodes["length"]) == {length}


def test_one_licence_for_the_machine_serves_every_seed():
    with socket.create_server(("127.0.0.1", 0)) as free:
        arguments = {"port": free.getsockname()[1]}
    for agent in ("auto", "sarsa"):
        run = pamdp.train(
            agent, awkward_envs.Licensed, env_args=arguments, seeds="0-1", jobs=2, steps=60, **SHORT
        )
        assert run.scores["return"].tolist() == pamdp.evaluate(run)["return"].tolist() == [3, 3]
    with pytest.raises(pamdp.InputError, match="Only one copy"):
        pamdp.train("auto", awkward_envs.Licensed, env_args=arguments, num_envs=2, steps=60, **SHORT)


def test_a_licence_with_too_few_seats_gives_one_copy():
    run = pamdp.train("auto", awkward_envs.Seated, steps=30, **SHORT)
    assert run.settings["num_envs"] == 1 and run.scores["return"][0] == 3


def test_an_environment_that_relies_on_a_thread_is_never_forked():
    Path("threaded.py").write_text(
        "import awkward_envs, concurrent.futures, gymnasium\n"
        "POOL = concurrent.futures.ThreadPoolExecutor(1)\n"
        "POOL.submit(int).result()\n"
        "class Env(awkward_envs.Plain):\n"
        "    def draw(self): return POOL.submit(float, 2).result(timeout=5)\n"
        "gymnasium.register('Threaded-v0', Env)\n"
    )
    assert (
        shell("train", "sarsa", "threaded:Threaded-v0", "--steps=9", "--seeds=0-1", "--out=run").returncode
        == 0
    )
    assert pamdp.load("run").scores["return"].tolist() == [6, 6]


def test_a_vector_whose_copies_each_have_a_port_trains_without_interim_evaluations():
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        makers = [partial(awkward_envs.Licensed, free.getsockname()[1]) for free in (one, other)]
    run = pamdp.train("ppo", lambda: gymnasium.vector.SyncVectorEnv(makers), steps=60, **SHORT)
    assert run.settings["num_envs"] == 2 and run.evaluations[["step", "return"]].to_numpy().tolist() == [
        [60, 3]
    ]


def test_with_one_copy_no_two_are_ever_alive():
    run = pamdp.train("auto", awkward_envs.Witnessed, env_args={"log": "log"}, num_envs=1, steps=64, **SHORT)
    pamdp.evaluate(pamdp.resume(run, steps=128, progress=False))
    alive = list(accumulate({"+": 1, "-": -1, ".": 0}[mark] for mark in Path("log").read_text()))
    assert (max(alive), alive[-1]) == (1, 0)
    assert run.evaluations["step"].tolist() == [0, 33, 64, 128]  # the first mark, 32, lies within an episode


def test_lending_the_copy_to_evaluations_changes_no_training():
    options = QUIET | tiny("mp-dqn") | {"env_args": {"log": "log"}, "steps": 100, "jobs": 1}
    often = pamdp.train("mp-dqn", awkward_envs.Witnessed, evaluations=9, interim_episodes=2, **options)
    never = pamdp.train("mp-dqn", awkward_envs.Witnessed, evaluations=0, **options)
    assert results(often.path, 0) == results(never.path, 0)
    assert (len(often.evaluations), never.scores["played"].tolist()) == (10, [0])


def test_an_object_that_cannot_be_copied_is_used_itself_and_left_open():
    env = awkward_envs.Uncopyable()
    run = pamdp.train("auto", env, seeds="0-1", steps=30, **SHORT)
    assert run.scores["return"].tolist() == [3, 3] and env.steps > 60 and not env.closed


def assert_gone(log):
    servers, deadline = [int(line) for line in Path(log).read_text().split()], time.monotonic() + 30
    assert servers
    for server in psutil.process_iter(["status"]):
        while server.pid in servers and server.is_running() and server.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_servers_and_children_work_and_are_gone_at_the_end():
    options = SHORT | {"seeds": "0-1", "jobs": 2, "num_envs": 2, "steps": 30}
    run = pamdp.train("auto", awkward_envs.Serving, env_args={"log": "servers"}, **options)
    assert run.scores["return"].tolist() == [3, 3]
    assert_gone("servers")


def test_a_crash_leaves_no_server_and_fails_the_seed():
    with pytest.raises(pamdp.TrainingError, match=r"at step 1\d\d, .* ended abruptly \(status 0\)"):
        arguments = {"log": "servers", "crash_after": 200}
        pamdp.train("sarsa", awkward_envs.Serving, env_args=arguments, steps=900, out="run", **SHORT)
    assert pamdp.load("run").manifest.status == "failed"
    assert_gone("servers")


def test_a_killed_command_leaves_no_server():
    options = ["--env-arg=log=servers", "--steps=1000000000", "--out=run", "--evaluations=1"]
    with subprocess.Popen([*COMMAND, "train", "sarsa", "awkward_envs:Serving", *options]) as command:
        while not Path("run/seed-0/weights.safetensors").exists():
            assert command.poll() is None
            time.sleep(0.05)
        command.kill()
    assert_gone("servers")


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("raise", "ZeroDivisionError: division by zero ("),
        ("exit", "SystemExit ("),
        ("c", "abruptly (status 0)"),
    ],
)
def test_an_environment_that_raises_or_exits_gives_a_failure_with_the_place(how, said):
    def assert_failed(done, stored):
        line = next(line for line in done.stderr.splitlines() if line.startswith("Error: "))
        assert done.returncode == 1 and said in line and "Traceback" not in done.stderr
        if how != "c":
            assert "awkward_envs.py, line " in line and "in draw" in Path(stored).read_text()

    env = ["awkward_envs:Failing", f"--env-arg=how={how}", "--no-progress"]
    assert_failed(shell("train", "sarsa", *env, "--steps=900", "--out=long"), "long/seed-0/failure.txt")
    assert pamdp.load("long").manifest.status == "failed"
    pamdp.train("sarsa", env[0], env_args={"how": how}, steps=9, out="short", **SHORT)
    scored = shell("evaluate", "short", "--env", env[0], "--episodes=99")
    assert_failed(scored, "short/seed-0/evaluation-failure.txt")


def test_what_an_environment_prints_stays_out_of_the_results():
    trained = shell("train", "sarsa", "awkward_envs:Chatty", "--steps=30", "--out=run")
    scored = shell("evaluate", "run", "--env=awkward_envs:Chatty", "--json")
    assert "from" not in trained.stdout and json.loads(scored.stdout)["return"] == 3
    assert "from C" in scored.stderr and "from Python" in scored.stderr


@pytest.mark.parametrize(("agent", "length"), [("sarsa", 1), ("sarsa", 100), ("auto", 20)])
def test_default_evaluations_and_the_trial_cost_about_a_quarter_of_the_steps(agent, length):
    options = {"initial_memory_threshold": 10**6} if agent == "auto" else {}
    arguments = {"log": "log", "length": length}
    run = pamdp.train(agent, awkward_envs.Witnessed, env_args=arguments, steps=5000, **QUIET | options)
    assert 5500 < Path("log").read_text().count(".") < 6350
    assert run.scores["played"][0] == 600 // length and len(run.evaluations) > 3
    columns = ["return", "played"]
    assert pamdp.evaluate(run)[columns].to_numpy() == pytest.approx(run.scores[columns].to_numpy())


def test_evaluations_do_not_depend_on_interruptions(monkeypatch):
    options = QUIET | {"env_args": {"log": "log", "length": 7}, "steps": 900, "jobs": 1}
    whole = pamdp.train("sarsa", awkward_envs.Witnessed, **options)
    monkeypatch.setattr(pamdp.training.loop, "SLICE_SECONDS", 1e-4)
    assert pamdp.train("sarsa", awkward_envs.Witnessed, **options).evaluations.equals(whole.evaluations)


def test_an_endless_environment_is_refused_before_anything_is_written(monkeypatch, tmp_path):
    monkeypatch.setattr(trial, "ENDLESS", 300)
    with pytest.raises(pamdp.InputError, match=r"still going after .*--max-episode-steps"):
        pamdp.train("sarsa", Plain, env_args={"length": -1}, steps=9, **SHORT)
    assert not any(tmp_path.iterdir())


def test_a_factorys_own_long_limit_holds():
    def make():
        return gymnasium.wrappers.TimeLimit(Plain(-1), 10_005)

    run = pamdp.train("sarsa", make, steps=9, evaluations=1, progress=False)
    assert run.scores["length"][0] == 10_005


def test_our_simulator_without_its_limit_does_not_evaluate_for_ever(monkeypatch):
    monkeypatch.setattr(pamdp.policies.evaluation, "ENDLESS", 300)
    with pytest.raises(pamdp.TrainingError, match="still going"):
        pamdp.train("sarsa", "hard-move-4", env_args={"max_episode_steps": -1}, steps=9, **BRIEF)


@pytest.mark.parametrize("place", ["info", "method", "attribute", "observation"])
@pytest.mark.parametrize("agent", ["auto", "mp-dqn", "h-ppo"])
def test_a_mask_holds_wherever_it_is_given(agent, place):
    run = pamdp.train(agent, awkward_envs.Masked, env_args={"place": place}, steps=60, **SHORT | tiny(agent))
    policy, env = run.policy(), awkward_envs.Masked(place)
    for seed in range(6):
        observation, _ = env.reset(seed=seed)
        assert policy(observation, None if place == "observation" else env.mask())[0] == env.allowed
    if place != "observation":
        with pytest.raises(pamdp.InputError, match="action_mask is missing"):
            policy(observation)


def test_a_method_gives_masks_through_a_vector():
    def make():
        copies = gymnasium.vector.SyncVectorEnv([lambda: awkward_envs.Masked("method", strict=False)] * 2)
        return gymnasium.vector.VectorWrapper(copies)

    assert pamdp.train("h-ppo", make, steps=60, **SHORT).manifest.interface.masked


@pytest.mark.parametrize(("place", "key"), [("observation", "mask"), ("info", "legal_actions")])
def test_what_only_looks_like_a_mask_is_refused(place, key):
    with pytest.raises(pamdp.InputError, match=rf"{place}\['{key}'\] looks like an action mask"):
        pamdp.train("sarsa", awkward_envs.Masked, env_args={"place": place, "key": key}, steps=9, **SHORT)


def test_wrapped_numbers_are_read_as_numbers():
    class Wrapped(Plain):
        def step(self, action):
            observation, _, ended, _, _ = super().step(action)
            return observation, [0.5], np.array([ended]), [0], {"is_success": np.array([0.5])}

    run = pamdp.train("sarsa", Wrapped, steps=9, **SHORT)
    for table in (run.episodes, run.scores, pamdp.evaluate(run)):
        assert table[["return", "length", "success"]].to_numpy()[0].tolist() == [1.5, 3, 1]


def test_seeds_without_a_success_count_alike_everywhere():
    class Rare(Plain):
        def step(self, action):
            return *super().step(action)[:4], {"is_success": True} if self.np_random.random() < 0.04 else {}

    run = pamdp.train("sarsa", Rare, seeds="0-5", steps=3, jobs=1, **SHORT | {"evaluation_episodes": 10})
    scored = pamdp.evaluate(run)["success"]
    assert scored.min() == 0 < scored.mean() == pytest.approx(pamdp.table(run)["success"][0])


def test_a_run_is_not_resumed_on_a_task_that_plays_otherwise():
    run = pamdp.train("sarsa", lambda: Plain(3), steps=9, **SHORT)
    for other in (
        lambda: Plain(4),
        Plain(4),
        lambda: gymnasium.wrappers.TransformReward(Plain(3), np.negative),
    ):
        with pytest.raises(pamdp.InputError, match="other results"):
            pamdp.resume(run, steps=18, env=other)
    assert len(pamdp.resume(run, steps=18, env=Plain(3), progress=False).episodes) == 6


def test_an_edited_module_stops_resuming_only_if_it_plays_otherwise():
    def resumed_after(text, **environment):
        Path("shop.py").write_text(f"import os, awkward_envs\nclass Shop(awkward_envs.Plain):\n    {text}\n")
        verb = ["resume", "run", "--env"] if Path("run").exists() else ["train", "sarsa", "--out=run"]
        return shell(*verb, "shop:Shop", "--steps=9", PYTHONDONTWRITEBYTECODE="1", **environment)

    varying = "draw = lambda _: float(os.environ['PRICE'])"
    assert resumed_after(varying, PRICE="1").returncode == resumed_after(varying, PRICE="2").returncode == 0
    assert resumed_after("draw = lambda _: 1.0").returncode == 0
    assert "not the task that this run began on" in resumed_after("draw = lambda _: 2.0").stderr


def test_an_async_vector_without_shared_memory_gains_no_step():
    def make(copies):
        vector = gymnasium.vector.AsyncVectorEnv([Plain] * copies, shared_memory=False)
        return gymnasium.wrappers.vector.RecordEpisodeStatistics(vector)

    run = pamdp.train("sarsa", lambda: make(1), steps=30, **SHORT)
    assert set(run.episodes["length"]) == set(run.evaluations["length"]) == {3}
    with pytest.raises(pamdp.InputError, match="cannot restart one copy"):
        pamdp.train("ppo", lambda: make(2), steps=30, **SHORT)


def test_a_picture_that_is_read_flat_is_named(caplog):
    def camera(side):
        space = gymnasium.spaces.Dict(eye=gymnasium.spaces.Box(0, 255, (3, side, side), np.uint8))
        return gymnasium.wrappers.TransformObservation(Plain(), lambda _: {"eye": space["eye"].low}, space)

    pamdp.train("sarsa", lambda: camera(2), steps=3, **SHORT)
    assert "reads the picture in 'eye' as separate numbers" in caplog.text
    with pytest.raises(pamdp.InputError, match="at most 250,000"):
        pamdp.train("sarsa", lambda: camera(720), steps=3, **SHORT)
