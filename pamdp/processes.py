"""A pool of processes in which a death costs one item of work. In the standard one, it ends them all."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, Generic, NamedTuple, TypeVar

from pamdp.errors import InputError, TrainingError
from pamdp.settings import Count, checked

Item = TypeVar("Item")
POLL_SECONDS = 0.2
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Forked workers inherit what has been imported, which saves each some seconds. Only Linux forks safely.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class Failure(NamedTuple):
    summary: str
    details: str = ""
    passing: bool = False  # the machine's doing, so that resuming can get past it


def job_count(jobs: int | None) -> int:
    """Return the number of processes: the user's choice, or one for each core."""
    if jobs is not None:
        return checked("jobs", jobs, Count)
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def attempt(call: Callable[[], object]) -> Failure | None:
    try:
        call()
    except Exception as error:
        summary = str(error) if isinstance(error, InputError | TrainingError | OSError) else repr(error)
        passing = isinstance(error.__cause__ or error, OSError | MemoryError)
        return Failure(" ".join(summary.split()), traceback.format_exc(), passing)
    return None


class _Worker:
    """A process that takes one item at a time."""

    def __init__(self, context: Any, *assignment: Any) -> None:
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_work, args=(far_end, *assignment))
        with far_end:
            self.process.start()

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has died, which `result` will say
            self.pipe.send(message)

    def has_answered(self) -> bool:
        return self.pipe.poll() or not self.process.is_alive()  # its own children may hold the pipe open

    def result(self) -> Failure | None:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.process.join()
        code = self.process.exitcode
        if code == -9:
            return Failure("its process was killed, perhaps for lack of memory", passing=True)
        ending = signal.strsignal(-code) if code < 0 else f"status {code}"
        return Failure(f"its process ended abruptly ({ending})", passing=True)


class Processes(Generic[Item]):
    def __init__(self, size: int, start: Callable[[], _Worker]) -> None:
        self.size, self._start = size, start
        self.busy: dict[_Worker, Item] = {}
        self.idle: list[_Worker] = []

    def send(self, item: Item, /) -> None:
        self.idle = [worker for worker in self.idle if worker.process.is_alive()]
        worker = self.idle.pop() if self.idle else self._start()
        self.busy[worker] = item
        worker.send(item)

    def answers(self) -> list[tuple[Item, Failure | None]]:
        """Wait a moment, and return the items that have ended."""
        wait([worker.pipe for worker in self.busy], POLL_SECONDS)
        ended = [worker for worker in self.busy if worker.has_answered()]
        self.idle += ended
        return [(self.busy.pop(worker), worker.result()) for worker in ended]


@contextmanager
def processes(size: int, work: Callable[[Item], object]) -> Iterator[Processes[Item]]:
    """Yield a pool that calls `work` on each item sent to it. The caller keeps to `size` items at once."""
    context = multiprocessing.get_context(START_METHOD)
    watched, held = context.Pipe(duplex=False)
    with watched, held:  # closing it ends any worker that is left
        pool: Processes[Item] = Processes(size, partial(_Worker, context, work, watched, held))
        yield pool
        for worker in pool.idle:
            worker.send(None)
        for worker in pool.idle:
            worker.process.join()


def _work(pipe: Connection, work: Callable[[Any], object], watched: Connection, held: Connection) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # the parent passes the word on
    held.close()
    threading.Thread(target=_die_with_parent, args=(watched,), daemon=True).start()
    with suppress(EOFError, BrokenPipeError):
        while (item := pipe.recv()) is not None:
            pipe.send(attempt(partial(work, item)))


def _die_with_parent(watched: Connection) -> None:
    """The pipe closes when the parent gives up or is killed."""
    watched.poll(None)
    os._exit(1)
