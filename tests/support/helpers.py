import os
import subprocess
import sys

from pamdp.agents.lookup import find_agent
from pamdp.compiling.compiler import Compiler
from pamdp.environments.batch import EnvBatch
from pamdp.environments.lookup import find_task
from pamdp.environments.scaling import Scaling
from pamdp.environments.trial import examine
from pamdp.policies.setup import Setup
from pamdp.registry import AGENTS, AUTO

BRIEF = {"evaluations": 2, "evaluation_episodes": 20, "interim_episodes": 5, "jobs": 1, "progress": False}
SMALL = {"layers": (16,), "batch_size": 16, "initial_memory_threshold": 16}
TINY = {"layers": (8,), "batch_size": 8, "initial_memory_threshold": 18, "random_steps": 4}
TINY |= {"replay_memory_size": 64, "rollout_steps": 8, "epochs": 1, "extra_critic_epochs": 1}
TINY |= {"initial_episodes": 3, "parameter_rollouts": 2, "relearn_episodes": 1}
TINY |= {"pretraining_updates": 2, "vae_layers": (8, 8), "vae_batch_size": 8, "bounds_samples": 16}
# Compiling is slow, so all tests of a compiled MP-DQN use these settings on Goal, and share its code.
COMPILED = {"layers": (64, 32), "batch_size": 32, "weighting": "random-weighted", "initialise_params": False}
LEARNERS = [name for name in AGENTS if name != AUTO]  # `auto` stands for one of these
COMMAND = [sys.executable, "-m", "pamdp"]


def tiny(agent):
    names = find_agent(agent).settings_class.names()
    own = {"num_envs": 1, "update_ratio": 0.5} if "cosines" in names else {}
    return {name: value for name, value in TINY.items() if name in names} | own


def as_options(settings):
    flags = {name.replace("_", "-"): value for name, value in settings.items()}
    return [f"--no-{name}" if value is False else f"--{name}={value}" for name, value in flags.items()]


def shell(*arguments, cwd=None, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    )


def actor_rates(agent, **rates):
    """The P-DQN family names its actor's settings as the original scripts do."""
    suffix = "_actor_param" if "tau_actor_param" in find_agent(agent).settings_class.names() else "_actor"
    return {name + suffix: value for name, value in rates.items()}


def make_agent(name, env, compiled=False, **settings):
    """Return an agent with its class's defaults, and an envs that is ready for it."""
    agent_class, task = find_agent(name), find_task(env, typed=False)
    task, findings = examine(task, play=not task.is_simulator, many_choices=agent_class.many_choices)
    scaling = Scaling.of(findings, task.entry.features)
    settings = agent_class.settings_class(**settings)
    agent = Setup(agent_class, settings, task, scaling, findings, Compiler(compiled)).agent(0)
    envs = EnvBatch(task, scaling, agent.num_envs)
    envs.reset(0)
    return agent, envs


def play(agent, envs, steps):
    for _ in range(steps):
        envs.step(*agent.act(envs.observation, envs.mask))
        agent.learn(envs.outcome)


def results(path, seed):
    """The bytes that a repeated or resumed run must reproduce."""
    return [(path / f"seed-{seed}" / name).read_bytes() for name in ("episodes.csv", "weights.safetensors")]
