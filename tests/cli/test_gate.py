import json
import shutil

import pytest

from gradcheck.gate.changes import Observed, compare
from gradcheck.gate.entries import Entry
from gradcheck.gate.evidence import Evidence
from gradcheck.report import Report
from gradcheck.report.results import Result, outcome_of

EXACT = ("pass", "mpmath", 2e-16, 1e-12)
FAULT = ("wrong", "mpmath", 1e-7, None)
UNDECIDED = ("inconclusive", "none", None, None)


@pytest.mark.parametrize(
    ("before", "now", "change", "outcome"),
    [
        (EXACT, EXACT, "", "passed"),
        (EXACT, ("pass", "complex-step", 3e-13, 5e-12), "", "passed"),
        (("pass", "mpmath", 0.0, 1e-5), ("pass", "mpmath", 1e-7, 1e-5), "", "passed"),
        (("pass", "richardson", 1e-11, 1e-8), EXACT, "", "passed"),
        (EXACT, FAULT, "new fault", "failed"),
        (EXACT, UNDECIDED, "undecided now", "failed"),
        (EXACT, ("pass", "richardson", 2e-16, 1e-12), "weaker oracle", "failed"),
        (EXACT, ("pass", "mpmath", 0.0, 1e-5), "less accurate", "failed"),
        (("pass", "mpmath", 1e-7, 1e-2), ("pass", "mpmath", 1e-3, 1e-2), "less accurate", "failed"),
        (FAULT, FAULT, "known", "excused"),
        (FAULT, ("wrong", "mpmath", 0.5, None), "less accurate", "failed"),
        (FAULT, ("error", "none", None, None), "new fault", "failed"),
        (FAULT, UNDECIDED, "not judged", "undecided"),
        (FAULT, EXACT, "fixed", "passed"),
        (UNDECIDED, UNDECIDED, "known", "excused"),
        (UNDECIDED, FAULT, "new fault", "failed"),
        (None, EXACT, "new", "passed"),
        (None, FAULT, "new fault", "failed"),
        (None, UNDECIDED, "not judged", "undecided"),
    ],
)
def test_each_kind_of_change(before, now, change, outcome):
    report = Report("layers:a", *now)
    observed = Observed(Result(report, outcome_of(report)), Evidence.of(report, 100))
    result = compare(observed, before and Entry("", *before))
    assert (result.change, result.outcome) == (change, outcome)


def entries(project):
    return json.loads(project.baseline.read_text())["layers"]


def test_only_update_writes_and_a_second_update_changes_nothing(project):
    project.layers("z = square(); known = square(2); blind = nothing_to_see()")
    assert project.gate("layers.py").code == 2
    assert not project.baseline.exists()
    assert project.gate("layers.py", "--update").code == 0
    assert list(entries(project)) == ["layers:blind", "layers:known", "layers:z"]
    written = project.baseline.read_bytes()
    assert project.gate("layers.py", "--update", "--seed", "5").code == 0
    assert project.baseline.read_bytes() == written
    project.layers("z = square(3)")
    assert project.gate("layers.py").code == 1
    assert project.baseline.read_bytes() == written
    assert project.files() == ["gradcheck-baseline.json", "layers.py", "pyproject.toml"]


def test_a_known_fault_does_not_cover_for_a_second_one(project):
    def product(dx, dw):
        inputs = "{'x': floats('n'), 'w': floats('n')}"
        project.layers(
            f"a = Spec(lambda x, w: x * w, lambda dy, x, w: ({dx}, {dw}), inputs={inputs})"
        )

    product("2 * dy * w", "dy * x")
    project.gate("layers.py", "--update")
    assert project.gate("layers.py").column("change") == {"a": "known"}
    product("2 * dy * w", "dy * x * (1 + 1e-9)")
    assert project.gate("layers.py").column("remark")["a"].startswith("dw now has the verdict")
    product("dy * w * (1 + 2 * (len(x) > 16))", "dy * x")
    assert project.gate("layers.py", "--max-examples", "100").code == 1


def test_an_improvement_is_recorded_and_then_defended(project):
    project.layers("a = square(1 + 1e-3, rtol=1e-2)")
    project.gate("layers.py", "--update")
    project.layers("a = square(rtol=1e-2)")
    project.gate("layers.py", "--update")
    project.layers("a = square(1 + 1e-3, rtol=1e-2)")
    ran = project.gate("layers.py")
    assert (ran.code, ran.column("change")) == (1, {"a": "less accurate"})


def test_a_stored_case_guards_the_fix_where_the_search_would_miss_it(project):
    rare = """
        slip = lambda x: 1 + (x == float.fromhex("0x1.23456789abcdep-1"))
        a = Spec(lambda x: x * x, lambda dy, x: dy * 2 * x * {}, inputs={{"x": floats("n")}})
    """
    project.layers(rare.format("2"))
    project.gate("layers.py", "--update")
    document = json.loads(project.baseline.read_text())
    (case,) = document["layers"]["layers:a"]["cases"]
    case["inputs"]["x"]["values"] = [float.fromhex("0x1.23456789abcdep-1")]
    project.baseline.write_text(json.dumps(document))

    project.layers(rare.format("1"))
    assert project.gate("layers.py", "--update").column("change") == {"a": "fixed"}
    assert entries(project)["layers:a"]["cases"] == [case]

    project.layers(rare.format("slip(x)"))
    assert project.audit("layers.py").code == 0
    assert project.gate("layers.py").column("change") == {"a": "new fault"}


@pytest.mark.parametrize(
    "rewritten",
    [
        "a = Spec(lambda z: 2 * z, lambda dy, z: 2 * dy, inputs={'z': floats('n')})",
        "a = Spec(lambda x: x.T, lambda dy, x: dy.T, inputs={'x': floats('n m')})",
        "a = Spec(lambda x: x.sum(), lambda dy, x: dy + 0 * x, inputs={'x': floats('n')})",
        "a = Spec(lambda x: x[:3] + 0, lambda dy, x: dy * np.ones(3), inputs={'x': floats('3')})",
        "a = Spec(lambda x: abs(x), lambda dy, x: -dy, inputs={'x': floats('n', max=-5)})",
    ],
)
def test_a_stored_case_that_no_longer_fits_raises_no_alarm(project, rewritten):
    project.layers("a = square(2)")
    project.gate("layers.py", "--update")
    project.layers(rewritten)
    assert project.gate("layers.py").column("change") == {"a": "fixed"}


@pytest.mark.parametrize("target", [".", "nn", "nn.ops"])
def test_a_deleted_module_is_noticed(project, target):
    project.write("nn/__init__.py", "")
    project.write("nn/ops/__init__.py", "")
    project.layers("a = square()", "nn/ops/kept.py")
    deleted = project.layers("b = square()", "nn/ops/deleted.py")
    project.gate(".", "--update")
    deleted.unlink()
    ran = project.gate(target)
    assert (ran.code, ran.column("change")) == (1, {"a": "", "b": "vanished"})


def test_a_vanished_layer_fails_exactly_one_shard_until_it_is_dropped(project):
    project.layers("a = square(); b = square()")
    project.gate("layers.py", "--update")
    project.layers("a = square()")
    assert sorted(project.gate("layers.py", "--shard", f"{i}/2").code for i in (1, 2)) == [0, 1]
    assert project.gate("layers.py:a").code == 0
    assert project.gate("layers.py", "--update").code == 0
    assert list(entries(project)) == ["layers:a"]


def test_updating_some_targets_keeps_the_others(project):
    project.layers("a = square(2)", "one.py")
    project.layers("b = square(2)", "two.py")
    project.gate(".", "--update")
    before = entries(project)
    project.layers("a = square()", "one.py")
    ran = project.gate("one.py", "--update")
    assert "Not checked: 1 layer" in ran.out
    assert entries(project)["one:a"]["verdict"] == "pass"
    assert entries(project)["two:b"] == before["two:b"]


def test_a_module_that_does_not_load_is_not_forgotten(project):
    project.layers("a = square()")
    project.gate("layers.py", "--update")
    written = project.baseline.read_bytes()
    project.write("layers.py", "def broken(:")
    assert project.gate("layers.py").code == 2
    assert project.gate("layers.py", "--update").code == 2
    assert project.baseline.read_bytes() == written


def test_nothing_found_is_never_green(project):
    project.layers("")
    assert project.gate("layers.py", "--update").code == 3
    assert not project.baseline.exists()


def test_a_baseline_holds_in_another_checkout_and_from_a_subfolder(project, tmp_path, monkeypatch):
    project.layers("a = square(); known = square(2)", "nn/layers.py")
    project.gate("nn", "--update")
    monkeypatch.chdir(shutil.copytree(project.folder, tmp_path / "elsewhere") / "nn")
    ran = project.gate("layers.py", "--baseline", "../gradcheck-baseline.json")
    assert (ran.code, ran.column("change")) == (0, {"a": "", "known": "known"})
