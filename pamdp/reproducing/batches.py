"""Training a table on a device that takes one cell at a time, with all its seeds together."""

from collections.abc import Sequence
from typing import Any

from pamdp.errors import InputError, TrainingError
from pamdp.experiment import resume, train
from pamdp.reproducing.dispatch import Faults
from pamdp.reproducing.targets import Target
from pamdp.store import locked, write_manifest


def train_batches(targets: Sequence[Target], progress: bool) -> tuple[Faults, bool]:
    """Train what is left of the cells. Return their faults, and whether a signal stopped the work."""
    faults: Faults = {}
    for target in targets:
        cell, wanted = target.cell, target.manifest
        settings: dict[str, Any] = {**cell.settings, wanted.budget.unit: wanted.budget.count}
        try:
            if target.stored():
                with locked(target.path):
                    write_manifest(target.path, target.manifest_after(target.stored()))
                agent = cell.agent if ":" in cell.agent else None
                resume(target.path, env=cell.env, agent=agent, progress=progress)
            else:
                train(
                    cell.agent,
                    cell.env,
                    env_args=cell.env_args,
                    preset=cell.preset,
                    seeds=wanted.seeds,
                    out=target.path,
                    device=wanted.device,
                    compile=wanted.compiled,
                    progress=progress,
                    **settings,
                )
        except (InputError, TrainingError, OSError) as error:
            faults[cell.name] = [f"{target.path} failed: {error}"]
        except KeyboardInterrupt:
            return faults, True
    return faults, False
