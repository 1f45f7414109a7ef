"""Numba's `njit`, with a disk cache wherever there is a folder to keep one in, and what kernels share."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a function as `@kernel`, or as `@kernel(...)` with Numba's options."""
    if function is None:
        return partial(kernel, **options)
    with suppress(RuntimeError):  # raised when neither the install nor the user's cache folder is writable
        return numba.njit(cache=True, **options)(function)
    return numba.njit(**options)(function)


@kernel(inline="always")
def copy_row(source: np.ndarray, destination: np.ndarray) -> None:
    """Numba's assignment to a slice is several times slower than this."""
    for column in range(len(source)):
        destination[column] = source[column]
