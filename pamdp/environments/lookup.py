"""From what a user gives as the environment to a `Task`, which makes copies of it."""

import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any, TypeAlias

import cloudpickle
import gymnasium
from gymnasium.utils import EzPickle
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import CloudpickleWrapper
from gymnasium.wrappers import TimeLimit

import pamdp_envs
from pamdp import user_code
from pamdp.environments import atari
from pamdp.environments.reachable import holds_anything_live
from pamdp.environments.streams import GlobalStreams
from pamdp.environments.team import as_team
from pamdp.errors import InputError, explained, notice, unknown
from pamdp.plan import EnvSettings
from pamdp.processes.children import START_METHOD
from pamdp.registry import TASKS, TaskEntry, name_of
from pamdp.storage.arguments import storable
from pamdp_envs.wrappers import AnyEnv

LEGACY = "legacy:"
IMPORT_SEED = 0
EnvLike: TypeAlias = str | Callable[..., AnyEnv] | AnyEnv
_VECTOR_ARGUMENTS = ("num_envs", "vectorization_mode", "autoreset_mode")


@dataclass(frozen=True)
class Task:
    name: str
    env_id: str  # empty if there are `factories`
    entry: TaskEntry  # what we know about it
    settings: EnvSettings = field(default_factory=EnvSettings)
    arguments: Mapping[str, Any] = field(default_factory=dict)
    factories: tuple[CloudpickleWrapper, ...] = ()  # copy i comes from the ith, cyclically
    vector_size: int = 0  # the number of copies, if the user gave a vector environment
    indivisible: bool = False  # `make` gives that whole vector environment
    asynchronous: bool = False  # it had a process for each copy
    lent: bool = False  # `make` gives the user's own object, which cannot be copied
    portable: bool = True  # another process can make it

    # What a trial has found.
    limit: int | None = None  # the length at which every episode is cut off
    hosted: bool = False  # each copy needs a process of its own
    stateful: bool = False  # its episodes follow from those before, so copies would move in step
    single: bool = False  # a seed can have only one copy
    exclusive: bool = False  # while its copies are alive there can be no others

    @property
    def registered_id(self) -> str:
        """Its id in Gymnasium's registry, if it has one."""
        return "" if self.env_id.startswith(LEGACY) else self.env_id.rpartition(":")[2]

    @property
    def is_simulator(self) -> bool:
        """Whether it is one of `pamdp_envs`, which the loop can step without Gymnasium."""
        return bool(self.registered_id) and _is_simulator(self.registered_id)

    @property
    def forks(self) -> bool:
        """Whether it is best tried in a child process, and can be at little cost."""
        return START_METHOD == "fork" and self.portable and not self.is_simulator

    def configured(self, settings: EnvSettings, arguments: Mapping[str, Any]) -> "Task":
        """Add the user's choices."""
        arguments = storable({**self.arguments, **arguments})
        task = replace(self, entry=self._entry_for(arguments), settings=settings, arguments=arguments)
        if arguments and task.env_id.startswith(LEGACY):
            raise InputError("An old gym environment takes no env_args.")
        if task.indivisible and (settings.max_episode_steps or settings.env_processes):
            raise InputError("max_episode_steps and env_processes need single copies. Give a factory of one.")
        return task

    def as_vector(self) -> "Task":
        """Return the task of a factory that has turned out to make vector environments."""
        with closing(self.make()) as sample:
            task = _of_vector(sample, partial(self.factories[0].fn, **self.arguments))
        return replace(task, name=self.name).configured(self.settings, {})

    def make(self, render_mode: str | None = None, copy: int = 0) -> Any:
        arguments = dict(deepcopy(self.arguments)) | ({"render_mode": render_mode} if render_mode else {})
        limit = self.settings.max_episode_steps
        with explained(f"Cannot make {self.name}"):
            if self.factories:
                env = _as_gymnasium(self.factories[copy % len(self.factories)].fn(**arguments))
            elif self.env_id.startswith(LEGACY):
                env = import_module("pamdp_envs.legacy").make(self.env_id.removeprefix(LEGACY))
            else:
                import_module(self.env_id.rpartition(":")[0] or "gymnasium")  # anew in a spawned worker
                if self.registered_id not in gymnasium.registry:
                    atari.register_games(self.registered_id)
                if not atari.is_game(self.registered_id):
                    return gymnasium.make(self.env_id, disable_env_checker=True, **self._completed(arguments))
                env = atari.make(self.registered_id, disable_env_checker=True, **arguments)
            return TimeLimit(env, limit) if limit and isinstance(env, gymnasium.Env) else env

    def make_simulator(self, count: int) -> Any:
        envs: Any = gymnasium.make_vec(
            self.env_id, count, **self._completed({**self.arguments, "render_mode": None})
        )
        return envs.unwrapped.simulator

    def _entry_for(self, arguments: Mapping[str, Any]) -> TaskEntry:
        """Several short names may share an id. The arguments then say whose presets apply."""
        usual = self.entry.arguments
        chosen = {key: arguments.get(key, value) for key, value in usual.items()}
        if chosen == usual:
            return self.entry
        if self.name in TASKS:
            raise InputError(f"{self.name} stands for {usual}. For {chosen}, name it as {self.env_id}.")
        known = (
            entry for entry in TASKS.values() if (entry.env_id, entry.arguments) == (self.env_id, chosen)
        )
        return next(known, TaskEntry(self.env_id))

    def _completed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        limit, arguments = self.settings.max_episode_steps, self.entry.arguments | arguments
        return arguments | {"max_episode_steps": limit} if limit else arguments


def find_task(env: EnvLike, typed: bool) -> Task:
    """Resolve a name, a factory, or an environment to copy. A name is `typed` unless a run stored it."""
    if isinstance(env, str):
        return _of_name(env, typed)
    if isinstance(env, VectorEnv):
        return _of_vector(env, partial(_copy_of, env))
    if callable(env):
        return _of_factories(name_of(env), env)
    return _of_object(_as_gymnasium(env))


def _of_object(env: gymnasium.Env) -> Task:
    if env.spec and _is_simulator(env.spec.id):
        notice(f"An environment object gets no preset or features. For those, name it: {env.spec.id!r}.")
    try:
        _copy_of(env)
    except InputError:
        return replace(_of_factories(_label(env), partial(_itself, env)), lent=True, portable=False)
    return _of_factories(_label(env), partial(_copy_of, env))


def _of_name(name: str, typed: bool) -> Task:
    """Resolve a short name, a Gymnasium id, `module:Id-v0`, `module:factory` or `legacy:module:Id-v0`."""
    for short_name, entry in TASKS.items():
        if name in (short_name, entry.env_id, f"{pamdp_envs.__name__}:{entry.env_id}"):
            shared_id = entry.arguments and name != short_name
            return Task(entry.env_id if shared_id else short_name, entry.env_id, entry)
    if name.startswith(LEGACY):
        original = name.removeprefix(LEGACY)
        user_code.admit(original.rpartition(":")[0], typed, name, "--env")
        known = (entry for entry in TASKS.values() if entry.original == original)
        return Task(name, name, next(known, TaskEntry(name)))

    module, _, env_id = name.rpartition(":")
    with closing(GlobalStreams(IMPORT_SEED)):  # a module may draw its task's layout
        imported = user_code.import_named(module, typed, name, "--env") if module else None
    if env_id not in gymnasium.registry:
        if typed and imported and callable(factory := getattr(imported, env_id, None)):
            return _of_factories(name, factory)
        atari.register_games(env_id)
    if env_id not in gymnasium.registry:
        raise unknown("environment", env_id, [*TASKS, *gymnasium.registry], shown=TASKS)
    if module and any(env_id == entry.env_id for entry in TASKS.values()) and _is_simulator(env_id):
        raise InputError(f"{module} does not register {env_id} with Gymnasium. Did you mean {LEGACY}{name}?")
    entry_point = gymnasium.spec(env_id).entry_point
    maker = getattr(
        sys.modules.get(str(entry_point).partition(":")[0]), str(entry_point).partition(":")[2], entry_point
    )
    return Task(name, name, TaskEntry(name), portable=not holds_anything_live(maker))


def _of_factories(name: str, *factories: Callable[..., Any]) -> Task:
    task = Task(name, "", TaskEntry(name), factories=tuple(map(CloudpickleWrapper, factories)))
    try:
        cloudpickle.dumps(factories)
    except Exception:
        return replace(task, portable=False)
    return replace(task, portable=not holds_anything_live(factories))


def _of_vector(envs: VectorEnv, make_whole: Callable[[], Any]) -> Task:
    """Take a vector apart where that loses nothing: single copies suit every agent, and resume exactly."""
    spec = envs.spec
    registered = gymnasium.registry.get(spec.id) if spec else None
    if isinstance(envs, SyncVectorEnv | AsyncVectorEnv) and type(envs) in (SyncVectorEnv, AsyncVectorEnv):
        task = replace(_of_factories(_label(envs), *envs.env_fns), asynchronous=type(envs) is AsyncVectorEnv)
    elif envs is envs.unwrapped and spec and registered and registered.entry_point:
        usual = registered.kwargs | {"max_episode_steps": registered.max_episode_steps}
        own = {key: value for key, value in spec.kwargs.items() if key not in _VECTOR_ARGUMENTS}
        arguments = {key: value for key, value in own.items() if key not in usual or usual[key] != value}
        task = replace(_of_name(spec.id, typed=True), arguments=arguments)
    else:
        task = replace(_of_factories(_label(envs), make_whole), indivisible=True)
    return replace(task, vector_size=envs.num_envs)


def _itself(env: AnyEnv, **arguments: Any) -> AnyEnv:
    if arguments:
        raise InputError(f"An environment object cannot be given {', '.join(arguments)}. Give a function.")
    return env


def _copy_of(env: AnyEnv, **arguments: Any) -> AnyEnv:
    _itself(env, **arguments)
    if isinstance(env.unwrapped, EzPickle):
        raise InputError("A copy of this environment would lose any change to it. Give its id or a function.")
    if isinstance(env.unwrapped, AsyncVectorEnv):  # a copy would share its pipes, and close them
        raise InputError("A wrapped AsyncVectorEnv cannot be copied. Give a function that makes it.")
    with explained("Cannot copy the environment", " Give a function that makes it."):
        return deepcopy(env)


def _label(env: AnyEnv) -> str:
    return env.spec.id if env.spec else type(env.unwrapped).__name__


def _as_gymnasium(env: Any) -> Any:
    if hasattr(env, "possible_agents") or hasattr(type(env), "max_num_agents"):
        return as_team(env)
    if not isinstance(env, gymnasium.Env | VectorEnv):
        raise InputError(
            "Give the environment as a name such as 'goal' or 'module:Id-v0', a gymnasium.Env, a vector "
            f"environment, a PettingZoo ParallelEnv, or a function that makes one, not {type(env).__name__}."
        )
    return env


def _is_simulator(env_id: str) -> bool:
    spec = gymnasium.registry.get(env_id)
    return spec is not None and str(spec.vector_entry_point).startswith(f"{pamdp_envs.__name__}.")
