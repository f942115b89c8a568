import runpy
import shutil
import sys

import pytest

from gradcheck import GradientError, Spec, UsageError, audit
from gradcheck.report import Report
from gradcheck.saving import save_test

LAYER = """
    from hypothesis import strategies as st
    def identity(x): return x
    def double(x): return 2 * x
    scale = Spec(
        lambda x, f: f(x) + 0,
        lambda dy, x, f: {},
        inputs={{"x": floats("n"), "f": st.sampled_from([identity, double])}},
    )
"""


def test_a_saved_test_fails_until_the_fix_wherever_the_project_lies(project, tmp_path):
    project.layers(LAYER.format("dy + 0"), "nn/layers.py")
    ran = project.cli("audit", "nn", "--save-tests", "tests")
    assert "pytest tests/test_nn_layers_scale.py" in ran.out
    project.folder = shutil.move(project.folder, tmp_path / "moved")
    ran = project.pytest("tests")
    assert ran.code == 1
    assert "dx is off by" in ran.out
    project.layers(LAYER.format("f(dy) + 0"), "nn/layers.py")
    assert project.pytest("tests").code == 0


def test_one_call_saves_a_failure_and_overwrites_nothing(project, monkeypatch):
    project.layers("halved = square(0.5)", "saved_layers.py")
    monkeypatch.syspath_prepend(project.folder)
    spec = __import__("saved_layers").halved
    with pytest.raises(GradientError) as failure:
        audit(spec)
    mine = project.write("tests/test_saved_layers_halved.py", "# mine")
    path = save_test(failure.value.report, spec)
    assert mine.read_text() == "# mine"
    assert save_test(failure.value.report, "saved_layers.py:halved") == path
    with pytest.raises(GradientError, match="dx is off by 50%"):
        runpy.run_path(str(path))["test_saved_layers_halved"]()
    del sys.modules["saved_layers"]


def test_what_cannot_be_saved_says_why(project):
    project.layers("a = square()")
    report = Report("a", "pass")
    with pytest.raises(UsageError, match="no failing input"):
        save_test(report, "layers.py:a")
    with pytest.raises(UsageError, match="no single layer"):
        save_test(report, "layers.py")
    with pytest.raises(UsageError, match="top level"):
        save_test(report, Spec(abs))
