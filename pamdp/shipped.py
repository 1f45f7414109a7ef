"""The presets, tables and measured figures in `runs/`. Listing them imports nothing slow."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

RUNS = files("pamdp_runs")


def preset_files() -> dict[str, Traversable]:
    return _by_name("presets", ".toml")


def table_files() -> dict[str, Traversable]:
    return _by_name("tables", ".toml")


def measured_files() -> dict[str, Traversable]:
    return _by_name("measured", ".seeds.csv")


def read(file: Traversable) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))


def summaries(by_name: Mapping[str, Traversable]) -> dict[str, str]:
    return {name: read(file)["summary"] for name, file in by_name.items()}


def _by_name(folder: str, ending: str) -> dict[str, Traversable]:
    found = (file for file in (RUNS / folder).iterdir() if file.name.endswith(ending))
    return dict(sorted((file.name.removesuffix(ending), file) for file in found))
