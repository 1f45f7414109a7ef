"""Refusing sizes that cannot fit, before anything is allocated."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise

import psutil

from pamdp.errors import InputError

_required: ContextVar[list[int]] = ContextVar("required")


def require_memory(what: str, size: int) -> None:
    """Raise `InputError` if `size` bytes are more than this machine has."""
    _required.get([]).append(size)
    total = psutil.virtual_memory().total
    if size > total:
        raise InputError(
            f"{what} needs {spelled_bytes(size)} of memory, and this machine has {spelled_bytes(total)}."
        )


def require_training_memory(weights: int, activations: int) -> None:
    require_memory("Training these layers at this batch size", training_bytes(weights, activations))


def training_bytes(weights: int, activations: int) -> int:
    """Each weight has a target, two moments and a gradient. Each of a batch's activations has a gradient."""
    return 4 * (5 * weights + 2 * activations)


def weight_count(sizes: Sequence[int]) -> int:
    """Count the weights between layers of these sizes."""
    return sum(map(math.prod, pairwise(sizes)))


@contextmanager
def tallying() -> Iterator[list[int]]:
    """Yield a list that collects the sizes required meanwhile."""
    token = _required.set([])
    try:
        yield _required.get()
    finally:
        _required.reset(token)


def how_many_fit(size: int) -> int:
    return psutil.virtual_memory().total // max(size, 1)


def spelled_count(count: int) -> str:
    """A basis or a grid may have more digits than anyone can read, or than Python will print."""
    return f"{count:,}" if count < 10**15 else f"about 10^{round(math.log10(count))}"


def spelled_bytes(size: int) -> str:
    if size < 10**9:
        return f"{-(-size // 10**6)} MB"
    return f"{size / 10**9:.1f} GB" if size < 10**11 else f"{spelled_count(size // 10**9)} GB"
