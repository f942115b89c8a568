import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gradcheck import Report, audit
from gradcheck.api import Defaults, defaults
from gradcheck.bench import checking
from gradcheck.commands import main

LAYERS = """
from gradcheck import Spec, floats

print("noise")
double = Spec(lambda x: 2 * x, lambda dy, x: (2 * dy,), inputs={"x": floats("3")})
broken = Spec(lambda x: 2 * x, lambda dy, x: 1 / 0, inputs={"x": floats("3")})
"""


@pytest.fixture
def project(tmp_path):
    """A folder whose pytest configuration would stop any session that read it."""
    folder = tmp_path / "my project"
    folder.mkdir()
    (folder / "layers.py").write_text(LAYERS)
    (folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (folder / "conftest.py").write_text("raise SystemExit('conftest was read')\n")
    return folder


def bench(folder, *arguments):
    hostile = {"PYTEST_ADDOPTS": "--benchmark-skip", "PYTEST_PLUGINS": "no_such_plugin"}
    command = [sys.executable, "-m", "gradcheck", "bench", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | hostile, capture_output=True, text=True, timeout=200
    )


def test_a_hot_loop_is_timed_against_its_target(project):
    before = sorted(project.rglob("*"))
    done = bench(project, "-k", "HELP start", "--format", "json")
    (result,) = json.loads(done.stdout)["results"]
    assert done.returncode == 0
    assert result["met"] == (result["speedup"]["import click"] >= result["target"]["speedup"])
    assert sorted(project.rglob("*")) == before


def test_layers_are_timed_and_a_broken_one_is_named(project):
    before = sorted(project.rglob("*"))
    done = bench(project, "layers.py", "--format", "json")
    document = json.loads(done.stdout)
    assert done.returncode == 1
    assert [(r["name"], r["sizes"]) for r in document["results"]] == [("layers:double", [3])]
    assert "ZeroDivisionError" in document["failures"]["layers:broken"]
    assert sorted(project.rglob("*")) == before


def test_a_slowdown_fails_against_a_saved_run(project):
    path = project / "saved.json"
    assert bench(project, "layers.py:double", "--save", path).returncode == 0
    document = json.loads(path.read_text())
    document["results"][0].update(forward=[1e3], backward=[1e-15])
    path.write_text(json.dumps(document))
    done = bench(project, "layers.py:double", "--compare", path, "--fail-slower", "30")
    assert done.returncode == 1
    assert [line.split()[1] for line in done.stdout.splitlines() if "SLOWER" in line] == [
        "backward"
    ]


def test_a_comparison_with_nothing_in_common_does_not_pass(project):
    (project / "saved.json").write_text('{"results": [], "yardstick": 1}')
    done = bench(project, "layers.py:double", "--compare", "saved.json")
    assert (done.returncode, "holds none of these" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--fail-slower", "30"], 2, "Add --compare"),
        (["--compare", "a.json", "--fail-slower", "nan"], 2, "above 0"),
        (["--compare", "missing.json"], 2, "Make it with --save"),
        (["--plot", "speed.txt"], 2, ".png or .svg"),
        (["layers.py:missing"], 2, "missing"),
        (["-k", "nothing"], 3, "Nothing was timed"),
    ],
)
def test_a_bad_request_gets_a_remedy(project, arguments, code, message):
    done = bench(project, *arguments)
    assert done.returncode == code
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_seed_and_the_budget_reach_the_audit_jobs(monkeypatch):
    seen = set()
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(checking, "peer", lambda framework: Idle())
    monkeypatch.setattr(checking, "audit", lambda spec: seen.add(effort(audit(spec))))
    arguments = ["bench", "-k", "audit numpy dense", "--seed", "3", "--max-examples", "4"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert seen == {(3, 4)}
    assert defaults == Defaults()


class Idle:
    """A peer that does no work."""

    def __getattr__(self, name):
        return lambda *arguments: lambda: sum(range(10_000))


def test_a_job_that_fails_is_named_and_costs_no_other(monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setattr(checking, "check", lambda **arguments: Report("dense", "pass"))
    arguments = ["bench", "-k", "catch dense", "-k", "mpmath dense", "--format", "json"]
    done = CliRunner().invoke(main, arguments)
    document = json.loads(done.stdout)
    assert done.exit_code == 1
    assert [result["name"] for result in document["results"]] == ["oracle mpmath dense 1e3"]
    assert "planted error got pass" in document["failures"]["catch 1e-10 dense 1e4"]


def effort(report):
    return report.seed, report.judged + report.set_aside
