"""The objects that an environment holds, or that its own code names."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from multiprocessing.process import BaseProcess
from queue import Queue, SimpleQueue
from socket import socket
from subprocess import Popen
from threading import Thread
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

import gymnasium

from pamdp.errors import is_library

MOST_OBJECTS, LONGEST_COLLECTION = 50_000, 2_000  # beyond these lies data
# Of common libraries, only these hold anything of an environment's. The others lead all over the program.
HOLDERS = {"builtins", "collections", "functools", "gym", "gymnasium", "pettingzoo", "scipy", "types"}
_ENDS = frozenset({bool, bytes, float, int, str, type(None), ModuleType, FrameType, TracebackType})
GYMNASIUMS = (gymnasium.Env, gymnasium.Space)
_LIVE = (Thread, Queue, SimpleQueue, Executor, Popen, BaseProcess, socket)


def holds_anything_live(maker: Any) -> bool:
    """Whether it relies on a thread, a process or a connection, which a forked child would not have."""
    return any(issubclass(type(found), _LIVE) for found in reachable(maker))


def reachable(root: Any, avoiding: Iterable[int] = ()) -> Iterator[Any]:
    """Yield what `root` holds, and what its own code names, nearest first."""
    waiting, seen = deque([root]), dict.fromkeys(avoiding) | {id(root): root}
    while waiting and len(seen) < MOST_OBJECTS:
        yield (found := waiting.popleft())
        for other in _neighbours(found):
            if type(other) not in _ENDS and id(other) not in seen:
                seen[id(other)] = other
                waiting.append(other)


def _neighbours(found: Any) -> Iterable[Any]:
    kind = type(found)
    if kind in (list, tuple, dict, set) and len(found) > LONGEST_COLLECTION:
        return ()
    if issubclass(kind, type):
        return () if is_library(found.__module__) else (*vars(found).values(), *found.__bases__)
    if kind is FunctionType:
        return (found.__closure__, found.__defaults__, *_named_by(found))
    if issubclass(kind, GYMNASIUMS):
        return (kind, *(value for name, value in vars(found).items() if name != "_np_random"))
    holds = not is_library(kind.__module__) or kind.__module__.partition(".")[0] in HOLDERS
    return gc.get_referents(found) if holds else ()


def _named_by(function: FunctionType) -> Iterator[Any]:
    """Yield the globals that a function may read, also as attributes of modules."""
    names = [] if is_library(function.__module__) else _names(function.__code__)
    scopes = [function.__globals__]
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            if not issubclass(type(value), ModuleType):
                yield value
            elif not is_library(value.__name__) and all(vars(value) is not other for other in scopes):
                scopes.append(vars(value))


def _names(code: CodeType) -> list[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for names in inner for name in names)]
