"""What other platforms do differently, acted out on this one."""

import ntpath
import os
import re
import runpy

import pytest

from gradcheck import GradientError
from gradcheck.discover import load_config, modules
from gradcheck.render import github
from gradcheck.report import Report
from gradcheck.report.results import Result, Run


@pytest.fixture
def other_drive(project, tmp_path, monkeypatch):
    """A folder that lies on D:, while the project is on C:."""
    drive, relpath = tmp_path / "D", os.path.relpath
    drive.mkdir()

    def between_drives(path, start=os.curdir):
        places = (os.path.abspath(place) for place in (path, start))
        ntpath.relpath(*("D:/" if place.startswith(str(drive)) else "C:/" for place in places))
        return relpath(path, start)

    monkeypatch.setattr(os.path, "relpath", between_drives)
    with pytest.raises(ValueError, match="mount"):
        os.path.relpath(drive)
    return drive


def test_a_layer_on_another_drive_is_audited_annotated_and_saved(project, other_drive):
    layers = project.layers("halved = square(0.5)", other_drive / "far_layers.py")
    ran = project.cli("audit", str(layers), "--format", "github", "--save-tests", "tests")
    assert ran.code == 1
    assert f"::error file={layers.as_posix()}," in ran.out
    saved = runpy.run_path(str(project.folder / "tests/test_far_layers_halved.py"))
    with pytest.raises(GradientError, match="dx is off by 50%"):
        saved["test_far_layers_halved"]()


def test_settings_on_another_drive_apply(project, other_drive):
    project.write(other_drive / "pyproject.toml", "tool.gradcheck.targets = ['far.py']")
    far = project.write(other_drive / "far.py", "")
    config = load_config(other_drive)
    assert config.targets == (str(far),)
    assert not config.excludes(*modules(str(project.write("near.py", ""))))


@pytest.mark.parametrize("count", [10, 11, 25])
def test_github_is_given_no_annotation_that_it_would_drop(count):
    kinds = {"error": ("wrong", "failed"), "warning": ("inconclusive", "undecided")}
    results = [
        Result(Report(f"m:{level}_{i}_", verdict), outcome)
        for level, (verdict, outcome) in kinds.items()
        for i in range(count)
    ]
    commands = github.render(Run(results)).partition("::stop-commands")[0]
    for level in kinds:
        shown = re.findall(f"^::{level} .*", commands, re.M)
        assert len(shown) == 10
        assert all(f"{level}_{i}_" in "".join(shown) for i in range(count))


@pytest.mark.parametrize(("given", "seen"), [(None, "false"), ("true", "true")])
def test_workers_share_a_gpu_unless_told_otherwise(project, monkeypatch, given, seen):
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    monkeypatch.setenv(name, given) if given else monkeypatch.delenv(name, raising=False)
    project.layers(f"assert os.environ[{name!r}] == {seen!r}; a = square()")
    assert project.audit("layers.py").code == 0
