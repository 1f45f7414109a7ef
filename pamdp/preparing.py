"""Building a recipe's first agent, which checks its sizes and compiles for all the seeds."""

from collections.abc import Mapping
from typing import Any

from pamdp.agents.base import Agent
from pamdp.errors import InputError, notice
from pamdp.parts.compiler import CompileError, Compiler
from pamdp.parts.memory import tallying
from pamdp.recipe import Recipe
from pamdp.registry import name_of
from pamdp.resolving import resolve
from pamdp.tasks import EnvLike, Task


def prepare(recipe: Recipe, compile: bool) -> None:
    """Build one agent: settings that do not fit fail here, and compiling happens once for all seeds."""
    recipe.compiler = Compiler(compile and recipe.agent_class.compiles)
    with recipe.agent_class.numerics(), tallying() as sizes:
        try:
            agent = recipe.agent(seed=0)
        except CompileError as error:
            notice(f"Updates will run eagerly, which is slower and rounds differently: {error}.")
            recipe.compiler = Compiler()
            sizes.clear()
            agent = recipe.agent(seed=0)
    recipe.memory = sum(sizes)
    _require_fit(agent, recipe.task)


def memory_of_one_seed(
    agent: str | type[Agent],
    env: EnvLike,
    settings: Mapping[str, Any],
    env_args: Mapping[str, Any] | None,
    preset: str | None,
) -> int:
    _, recipe = resolve(agent, env, settings, env_args=env_args, preset=preset)
    prepare(recipe, compile=False)
    return recipe.memory


def _require_fit(agent: Agent, task: Task) -> None:
    if not (hasattr(agent, "saved") and hasattr(agent, "policy_saved")):
        raise InputError(f"{name_of(type(agent))} must define saved and policy_saved.")
    if task.settings.env_processes and (task.is_simulator or agent.num_envs == 1):
        reason = "our simulators need no processes" if task.is_simulator else "the agent has only one copy"
        raise InputError(f"env_processes has no effect, since {reason}.")
    if agent.num_envs < len(task.factories):
        notice(
            f"The agent trains on the first {agent.num_envs} of the vector's copies, and is scored on all."
        )
    if task.indivisible and agent.num_envs != task.vector_size:
        raise InputError(
            f"The agent steps {agent.num_envs} and this vector environment has {task.vector_size} copies. "
            f"Make it with num_envs={agent.num_envs}, or give a factory of single copies."
        )
