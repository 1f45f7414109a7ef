"""The CPU time and peak memory of whole commands."""

import json
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import click

import pamdp

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Cost(NamedTuple):
    cpu_seconds: float  # with all child processes
    megabytes: float  # of the largest process
    steps: int = 0


def measure(command: list[str], cwd: Path) -> Cost:
    """Run the command from a small process, since Linux counts a parent's peak memory as its child's too."""
    environment = os.environ | ONE_THREAD | {"SDL_VIDEODRIVER": "dummy"}
    done = subprocess.run(
        [sys.executable, __file__, *command], cwd=cwd, env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{done.stderr}")
    return Cost(*json.loads(done.stdout))


def measure_training(arguments: list[str], budget: str, seeds: int, folder: Path) -> tuple[Cost, "pamdp.Run"]:
    """Time `pamdp train`, after a short run that fills the caches."""
    train = [sys.executable, "-m", "pamdp", "train", *arguments, "--no-progress"]
    brief = ["--steps=5000", "--evaluations=1", "--evaluation-episodes=1", "--interim-episodes=1"]
    measure([*train, *brief, f"--out=warm-up-{seeds}"], folder)
    cost = measure([*train, f"--seeds=0-{seeds - 1}", budget, f"--out={seeds}"], folder)
    run = pamdp.load(folder / str(seeds))
    return cost._replace(steps=int(run.scores["step"].sum())), run


if __name__ == "__main__":
    status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print([usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024])
    sys.exit(status)
