"""Turn a function of tensors into native code, and keep the result for later processes.

The function is traced once and compiled ahead of time with Inductor. Unlike `torch.compile`, the result has
no guards to check on each call and loads in milliseconds, which matters when a call takes microseconds.
"""

import hashlib
import inspect
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from pamdp.errors import notice
from pamdp.files import replacing

USUAL_COMPILERS = ("g++", "clang++", "cl")


class CompileError(RuntimeError):
    """This machine cannot build native code."""


class Compiler:
    """Binds an agent's functions to its tensors. One instance serves all the seeds of one run."""

    def __init__(self, enabled: bool = False) -> None:
        self.enabled, self._announced = enabled, False
        self._packages: dict[str, Path] = {}

    def bind(self, function: Callable[..., None], *arguments: Any) -> Callable[[], object]:
        """Return `function(*arguments)` as a call without arguments.

        The arguments are tensors, or lists and tuples of them. They must include everything that changes, or
        that differs between seeds, and the function gives its results by writing into them.
        """
        if not self.enabled:
            return partial(function, *arguments)

        # Imported here, since some agents need no torch.
        import torch
        from torch.utils._pytree import tree_flatten, tree_unflatten

        tensors, structure = tree_flatten(arguments)
        name = f"{function.__qualname__}{[tensor.shape for tensor in tensors]}"
        if name not in self._packages:
            self._packages[name] = self._package(
                lambda *flat: function(*tree_unflatten(flat, structure)), [x.clone() for x in tensors]
            )
        # The public loader wraps this one, and flattens the arguments again on every call.
        loader = torch._C._aoti.AOTIModelPackageLoader(str(self._packages[name]), "model", True, 1, -1)
        return partial(loader.run, tensors)

    def without_native_code(self) -> "Compiler":
        """Return what binds a function that would take too long to compile."""
        return Compiler()

    def _package(self, function: Callable[..., None], examples: Sequence[Any]) -> Path:
        import torch

        from pamdp.parts import inductor, products
        from pamdp.parts.fingerprint import fingerprint

        if not any(map(shutil.which, [os.environ["CXX"]] if "CXX" in os.environ else USUAL_COMPILERS)):
            raise CompileError("no C++ compiler was found")
        facts = (
            fingerprint(function, examples),
            (inspect.getsource(inductor), inspect.getsource(products), sys.platform),
            torch.__version__,
            torch.backends.cpu.get_cpu_capability(),
            sorted(torch.cpu.get_capabilities().items()),  # clusters share one cache between processors
        )
        path = user_cache_path("pamdp") / f"{hashlib.sha256(repr(facts).encode()).hexdigest()[:32]}.pt2"
        if not path.exists():
            if not self._announced:
                notice("Compiling for these network sizes. Later runs reuse the result.")
                self._announced = True
            from torch.fx.experimental.proxy_tensor import make_fx

            graph = make_fx(function, products.decompositions())(*examples)
            _build(partial(inductor.build, graph, examples), path)
        return path


def _build(write: Callable[[Path], None], path: Path) -> None:
    with building():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                with replacing(path) as draft:
                    write(draft)


@contextmanager
def building() -> Iterator[None]:
    """Let Inductor work, and turn its failure into a short `CompileError`."""
    from unittest.mock import patch  # slow to import

    try:
        # Inductor starts `python -c`, which would import from the current folder: a run's, perhaps.
        with patch.dict(os.environ, PYTHONSAFEPATH="1"):
            yield
    except Exception as error:  # such as missing Python headers, or a cache that cannot be written
        lines = str(error).strip().splitlines() or [type(error).__name__]
        cause = next((line for line in lines if "error:" in line), lines[0])
        raise CompileError(f"compiling failed ({cause.strip()})") from error


def notice_eager(error: CompileError) -> None:
    notice(f"Updates will run eagerly, which is slower and rounds differently: {error}.")
