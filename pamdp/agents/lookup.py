"""From what a user gives as the agent to its class."""

from inspect import getmembers, isfunction
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any

from pamdp.agents.base import Agent
from pamdp.errors import InputError, explained, unknown
from pamdp.problem import Problem
from pamdp.registry import AGENTS, REGISTERED, name_of
from pamdp.user_code import import_named


def auto_learner(problem: Problem) -> str:
    """Return the agent that `auto` stands for. docs/auto.md has the evidence."""
    if problem.choices:
        return "sequential-q"
    if not problem.parameter_size:
        return "dqn" if problem.pictures else "ppo"
    if problem.actions.count > 1:
        return "sequential-q"
    return "ppo" if problem.pictures else "td3"  # whose million transitions might not fit


def find_agent(agent: str | type[Agent], typed: bool = True) -> type[Agent]:
    """Resolve one of our names, `module:Class` or a class. A name is `typed` unless a run stored it."""
    found: Any = agent
    if isinstance(agent, str):
        module, _, name = agent.rpartition(":")
        if not module and agent not in AGENTS:
            raise unknown("agent", agent, AGENTS)
        with explained(f"Cannot find {agent}", "" if typed else " Give the class again, with agent=."):
            home = import_named(module, typed, agent, "--agent") if module else None
            found = attrgetter(name)(home) if home else resolve_name(AGENTS[agent].location)
    if not (isinstance(found, type) and issubclass(found, Agent)):
        raise InputError(f"An agent is a name or a subclass of pamdp.agents.base.Agent, not {agent!r}.")
    missing = [*found.__abstractmethods__, *["settings_class"] * (not hasattr(found, "settings_class"))]
    if missing:
        raise InputError(f"{name_of(found)} must define {', '.join(sorted(missing))}.")
    learner = getattr(found, "learner_class", None)
    for name, method in getmembers(found, isfunction):
        if getattr(learner, name, method) is not method and not hasattr(Agent, name):
            raise InputError(f"{name_of(found)} never calls {name}. Override it in its learner_class.")
    return found


def registered_ancestor(agent_class: type[Agent]) -> str | None:
    """Return the name of the nearest of our agents that a class is, or varies."""
    return next(filter(None, (REGISTERED.get(name_of(base)) for base in agent_class.__mro__)), None)
