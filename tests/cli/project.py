"""A user's project in a scratch folder, and ways to run gradcheck on it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from click.testing import CliRunner

from gradcheck.commands import main

ROOT = Path(__file__).parents[2]
QUICK = ("--max-examples", "8")

PRELUDE = """\
import os, sys, time
import numpy as np
from gradcheck import Spec, floats

def square(factor=1.0, first=lambda: None, **options):
    def backward(dy, x):
        first()
        return dy * 2 * x * factor
    return Spec(lambda x: x * x, backward, inputs={"x": floats("n")}, **options)

def nothing_to_see():
    return Spec(lambda x: x, lambda dy, x: dy, inputs={"x": floats("0")})

"""


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def results(self):
        return {r["name"].partition(":")[2]: r for r in json.loads(self.out)["results"]}

    def column(self, field):
        return {name: result[field] for name, result in self.results.items()}

    @property
    def prose(self):
        return " ".join((self.out + self.err).split())


@dataclass
class Project:
    folder: Path

    def __post_init__(self):
        self.write("pyproject.toml", "")

    @property
    def baseline(self):
        return self.folder / "gradcheck-baseline.json"

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def layers(self, text, name="layers.py"):
        return self.write(name, PRELUDE + textwrap.dedent(text))

    def files(self):
        return sorted(p.relative_to(self.folder).as_posix() for p in self.folder.rglob("*"))

    def cli(self, *arguments):
        """In this process, which saves the start-up. Layers still run in workers."""
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return Ran(result.exit_code, result.stdout, result.stderr)

    def audit(self, *arguments):
        return self.cli("audit", *QUICK, "--format", "json", *arguments)

    def gate(self, *arguments):
        return self.cli("gate", *QUICK, "--format", "json", *arguments)

    def start(self, *arguments, env=None, **options):
        env = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.Popen(
            [sys.executable, *arguments], cwd=self.folder, env=env, encoding="utf-8", **options
        )

    def python(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            out, err = process.communicate(timeout=120)
        return Ran(process.returncode, out, err)

    def pytest(self, *arguments):
        """With this plugin alone, whether or not the package is installed."""
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_XDIST_WORKER": ""}
        return self.python("-m", "pytest", "-p", "gradcheck.plugin", *arguments, env=env)
