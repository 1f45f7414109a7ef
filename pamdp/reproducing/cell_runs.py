"""The run that a cell asks for, and how the run in its folder compares."""

from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import msgspec

from pamdp.errors import InputError
from pamdp.gpu.devices import CPU
from pamdp.plan import Budget
from pamdp.policies.setup import Setup, has_changed
from pamdp.reproducing.cells import Cell
from pamdp.reproducing.definition import blaming
from pamdp.run import Run
from pamdp.storage.arguments import encoded
from pamdp.storage.manifest import MANIFEST, Manifest, SeedFiles, chosen_folder, require_vacant
from pamdp.training.resolving import move_to, resolve

DECLARED = ("observation_size", "features", "parameter_sizes", "parameter_low", "parameter_high", "masked")


class OtherRunError(InputError):
    """A cell's folder holds a run that is not the cell's."""


class DamagedRunError(InputError):
    """A cell's files do not tell what is done."""


@dataclass(frozen=True)
class CellRun:
    cell: Cell
    path: Path
    manifest: Manifest  # as a new run would begin
    setup: Setup
    full_budget: Budget  # before any fraction

    @classmethod
    def of(
        cls,
        cell: Cell,
        out: Path,
        seeds: tuple[int, ...] | None = None,
        fraction: float = 1,
        device: str = CPU,
        processes: int = 1,
    ) -> Self:
        def resolved(budget: Budget | None, device: str) -> tuple[Manifest, Setup]:
            return resolve(
                cell.agent,
                cell.env,
                cell.settings,
                env_args=cell.env_args,
                preset=cell.preset,
                seeds=seeds or cell.seeds,
                budget=budget,
                device=device,
                compile=cell.compile,
                processes=processes,
            )

        with blaming_cell(cell):
            manifest, setup = resolved(cell.budget, CPU)
            full = manifest.budget
            if (fraction, device) != (1, CPU):
                budget = replace(full, count=max(1, round(full.count * fraction)))
                manifest, setup = resolved(budget, device if setup.agent_class.compiles else CPU)
        return cls(cell, out / cell.name, manifest, setup, full)

    def stored(self, any_budget: bool = False) -> Run | None:
        """Return the cell's run, if it has begun. Any other run in its folder is an error."""
        if not (self.path / MANIFEST).exists():
            require_vacant(chosen_folder(self.path))
            return None
        run = _opened(self.path)
        found, wanted = self._choices(run.manifest), self._choices(self.manifest)
        for name in wanted | found:
            if found.get(name) != wanted.get(name) and not (any_budget and name == "budget"):
                raise OtherRunError(
                    f"{self.path} was made with {name} {found.get(name)}, and the table asks for "
                    f"{wanted.get(name)}. Move that folder away, or choose another --out."
                )
        if has_changed(run.manifest, self.setup):
            raise OtherRunError(
                f"{self.path} was made when {self.cell.env} gave other results for the same actions. Move "
                "that folder away, or choose another --out."
            )
        return run

    def missing_seeds(self, run: Run | None) -> list[int]:
        done = finished_seeds(run)
        return [seed for seed in self.manifest.seeds if seed not in done]

    def manifest_after(self, run: Run | None) -> tuple[Manifest, bool]:
        """Return the manifest under which the missing seeds join the folder's, and whether it may go eager.

        A run that has begun on this device keeps its compiled or eager updates.
        """
        wanted = self.manifest
        if run is None:
            return replace(wanted, started=datetime.now(UTC)), True
        manifest = replace(run.manifest, seeds=tuple(dict.fromkeys([*run.seeds, *wanted.seeds])))
        moving = manifest.device != wanted.device
        move_to(wanted.device, manifest, self.setup, (wanted if moving else manifest).compiled)
        return manifest, moving

    def _choices(self, manifest: Manifest) -> dict[str, Any]:
        """Return all that decides a run's figures. Settings added since it was made take former values."""
        choices: dict[str, Any] = {
            "agent": manifest.agent,
            "learner": manifest.learner,
            "env": manifest.env,
            "env_args": encoded(manifest.env_args),
            "budget": str(manifest.budget),
        }
        choices |= {entry.name: entry.default for entry in fields(self.setup.settings)}
        choices |= {**self.setup.settings.formerly, **manifest.settings}
        for part in (manifest.env_settings, manifest.schedule):
            choices |= asdict(part)
        # A trial's measurements may vary, and the stored ones then hold for all the cell's seeds.
        declared = DECLARED + ("scaled_low", "scaled_high") * (self.manifest.interface.episode_steps is None)
        choices |= {f"the task's {name}": getattr(manifest.interface, name) for name in declared}
        return msgspec.json.decode(msgspec.json.encode(choices))  # as stored, where a tuple is a list


def finished_seeds(run: Run | None) -> set[int]:
    return set(run.scores["seed"]) if run else set()


def _opened(path: Path) -> Run:
    try:
        run = Run(path)
        moved = any(not SeedFiles(path, seed).folder.exists() for seed in run.seeds)
        if moved and run.manifest.status == "finished":  # those seeds start again
            run.manifest.status = "interrupted"
        _ = run.scores
    except InputError as error:
        raise DamagedRunError(error) from None
    return run


def blaming_cell(cell: Cell) -> AbstractContextManager[None]:
    return blaming(f"{cell.origin}, {cell.agent} on {cell.env}")
