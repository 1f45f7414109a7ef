"""The guides' examples, run as a reader would run them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from click.testing import CliRunner
from PIL import Image

from pamdp.cli import main

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("guide", ["own-environment.md", "own-agent.md"])
def test_a_guide_runs(guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (DOCS / guide).read_text(), re.DOTALL)
    modules = {code: named[1] for _, code in blocks if (named := re.match(r"# (\w+)\.py\n", code))}
    assert modules and len(blocks) > len(modules)

    def forget_modules():
        for module in modules.values():
            sys.modules.pop(module, None)
        gymnasium.registry.pop("Thermostat-v0", None)

    for language, code in blocks:
        if code in modules:
            Path(f"{modules[code]}.py").write_text(code)
        elif language == "python":
            exec(code, {"__name__": "reader"})
        else:
            for line in code.splitlines():
                forget_modules()  # each command is a new process to the reader
                result = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
                assert result.exit_code == 0, result.stderr
    forget_modules()


def test_the_environments_examples_need_neither_torch_nor_a_compiler(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "environments.md").read_text("utf-8"), re.DOTALL)
    without_torch = "import sys; sys.modules['torch'] = None\n"
    for code in ("".join(blocks[:-1]), blocks[-1]):  # the last, which plays soccer, stands alone
        command = [sys.executable, "-c", without_torch + code]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": ""}, check=True)
    with Image.open(tmp_path / "random.gif") as film:
        assert film.n_frames > 5
