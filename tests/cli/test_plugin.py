import re
from xml.etree import ElementTree

from tests.cli.project import ROOT

QUICK = "--gradcheck-max-examples=8"


def outcomes(ran):
    return dict(re.findall(r"^(\S+::\S+) ([A-Z]+)", ran.out, re.MULTILINE))


def test_a_spec_in_a_test_file_is_a_test(project):
    project.layers(
        """
        import pytest
        from gradcheck import audit

        right, wrong, blind = square(), square(2), nothing_to_see()
        _helper, parameters = square(2), [square(2)]
        expected = pytest.param(square(2), marks=pytest.mark.xfail(strict=True))
        misspelt = Spec(lambda y: y, lambda dy, y: dy, inputs={"x": floats("n")})
        with_fixture = square(first=lambda: os.environ["SET_BY_FIXTURE"])

        @pytest.fixture(autouse=True)
        def environment(monkeypatch):
            monkeypatch.setenv("SET_BY_FIXTURE", "")

        class TestGroup:
            inner = square()

        def test_options_reach_audit():
            report = audit(square())
            assert (report.seed, report.judged + report.set_aside) == (7, 8)
            assert audit(square(), seed=1).seed == 1

        def test_call():
            audit(square(2))
        """,
        "test_layers.py",
    )
    ran = project.pytest("-v", QUICK, "--gradcheck-seed=7", "--junitxml=out.xml")
    assert {name.partition("::")[2]: word for name, word in outcomes(ran).items()} == {
        **dict.fromkeys(["right", "with_fixture", "TestGroup::inner"], "PASSED"),
        **dict.fromkeys(["wrong", "blind", "misspelt", "test_call"], "FAILED"),
        "expected": "XFAIL",
        "test_options_reach_audit": "PASSED",
    }
    assert "smallest failing input" in ran.out
    assert "pytest test_layers.py::wrong --gradcheck-seed=7" in ran.prose
    assert str(ROOT / "gradcheck") not in ran.out
    case = ElementTree.parse(project.folder / "out.xml").find(".//testcase[@name='wrong']")
    assert case.find(".//property[@name='verdict']").get("value") == "wrong"
    assert "dx is off by" in case.find("failure").text

    again = project.pytest("-v", QUICK, "--lf", "-k", "not (blind or test_call or misspelt)")
    assert outcomes(again) == {"test_layers.py::wrong": "FAILED"}


def test_the_flag_makes_one_item_of_each_layer(project):
    project.layers("a = square(); waived = square(2); skip = square(2)", "nn/layers.py")
    project.layers("a = square(2)\ndef test_plain(): pass", "other/layers.py")
    project.layers("once = square(name='named')", "nn/test_more.py")
    project.layers("import not_installed_anywhere; b = square()", "nn/broken.py")
    project.write("nn/train.py", "raise SystemExit")
    project.write("nn/norm.py", "def norm_backward(dy, x): return dy")
    project.write("nn/setup.py", "raise SystemExit")
    project.write(
        "pyproject.toml", '[tool.gradcheck]\nexclude = ["skip"]\nlayers.waived.waive = "x"'
    )
    ran = project.pytest("-v", QUICK, "--gradcheck", "nn", "other/layers.py")
    assert outcomes(ran) == {
        "nn/broken.py::import": "FAILED",
        "nn/layers.py::a": "PASSED",
        "nn/layers.py::waived": "XFAIL",
        "nn/norm.py::norm_backward": "FAILED",
        "nn/test_more.py::once": "PASSED",
        "other/layers.py::a": "FAILED",
        "other/layers.py::test_plain": "PASSED",
    }
    assert "collected 7 items" in ran.out
    assert "shows no layer: 2 files (nn/setup.py, nn/train.py)" in ran.out
    assert "not_installed_anywhere" in ran.out
    assert outcomes(project.pytest("-v", QUICK, "--gradcheck", "nn", "other", "--lf")) == {
        "nn/broken.py::import": "FAILED",
        "nn/norm.py::norm_backward": "FAILED",
        "other/layers.py::a": "FAILED",
    }


def test_a_project_that_does_not_use_it_loads_nothing(project):
    project.write("pyproject.toml", "[tool.gradcheck]\nnonsense = 1")
    project.write("layers.py", "raise RuntimeError")
    project.write(
        "test_other.py",
        """
        import sys

        def test_imports():
            ours = {name for name in sys.modules if name.startswith("gradcheck")}
            assert ours == {"gradcheck", "gradcheck.plugin"}
            assert not {"numpy", "hypothesis", "mpmath", "click"} & set(sys.modules)
        """,
    )
    assert outcomes(project.pytest("-v")) == {"test_other.py::test_imports": "PASSED"}


def test_a_malformed_call_shows_none_of_our_frames(project):
    project.layers("a = floats('n, m')", "test_declaring.py")
    project.layers(
        """
        from gradcheck import audit, check, numeric_gradient
        def test_audit(): audit(square(), wrt="y")
        def test_check(): check(square())
        def test_gradient(): numeric_gradient(abs, np.ones(3), inputs={"y": np.ones(2)})
        def test_dtype(): floats("n", dtype="int8")
        """,
        "test_calling.py",
    )
    ran = project.pytest("--continue-on-collection-errors")
    assert "4 failed, 1 error" in ran.out
    assert len(re.findall(r"^E +\S*UsageError", ran.out, re.MULTILINE)) == 5
    assert str(ROOT / "gradcheck") not in ran.out


def test_the_flag_says_so_when_it_audits_nothing(project):
    project.write("test_other.py", "def test_plain(): pass")
    assert "no layer was audited" in project.pytest("--gradcheck").out
    project.layers("a = square()")
    assert "no layer was audited" not in project.pytest(QUICK, "--gradcheck").out


def test_the_benchmark_plugin_that_we_install_leaves_no_empty_folder(project):
    project.write("test_other.py", "def test_timed(benchmark): benchmark.pedantic(int)")
    assert project.pytest("-p", "pytest_benchmark.plugin").code == 0
    assert ".benchmarks" not in project.files()
    project.pytest("-p", "pytest_benchmark.plugin", "--benchmark-save=mine")
    assert any(name.endswith("mine.json") for name in project.files())
