import json
import shlex
from xml.etree import ElementTree

import pytest

from tests.cli.project import QUICK, ROOT


@pytest.mark.parametrize(
    ("layers", "code"),
    [
        ("a = square()", 0),
        ("a = square(); b = square(-1); c = nothing_to_see()", 1),
        ("raise RuntimeError('no GPU')", 2),
        ("a = Spec(lambda y: y, lambda dy, y: dy, inputs={'x': floats('n')})", 2),
        ("a = square(); c = nothing_to_see()", 3),
        ("", 3),
    ],
)
def test_exit_codes(project, layers, code):
    project.layers(layers)
    assert project.audit("layers.py").code == code
    assert project.files() == ["layers.py", "pyproject.toml"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "There is no target"),
        (["missing.py"], "missing.py"),
        (["layers.py:b"], "'b'"),
        (["layers.py", "--shard", "3/2"], "from 1 to N"),
        (["layers.py", "--timeout", "nan"], "above zero"),
        (["layers.py", "--report", "out.txt"], ".html"),
        (["layers.py", "--report", "layers.py/out.md"], "cannot be written"),
        (["layers.py", "--list", "--format", "html"], "audits nothing"),
    ],
)
def test_bad_usage_names_its_cause(project, arguments, cause):
    project.layers("a = square()")
    ran = project.cli("audit", *QUICK, *arguments)
    assert ran.code == 2
    assert cause in ran.prose


def test_a_module_that_does_not_load_spares_the_others(project):
    project.layers("a = square()")
    project.layers("import not_installed_anywhere; b = square()", "broken.py")
    ran = project.audit(".")
    assert (ran.code, ran.column("verdict")) == (2, {"a": "pass"})
    assert "not_installed_anywhere" in json.loads(ran.out)["errors"][0]["message"]
    assert "not_installed_anywhere" in ran.err


def test_the_table_puts_the_worst_first_with_the_size_of_each_error(project):
    project.layers("a = square(); b = square(1 + 1e-7); c = nothing_to_see(); d = square(1.4)")
    out = project.cli("audit", "layers.py", *QUICK).out
    rows = [line.split() for line in out[out.index("verdict  ") :].splitlines()[1:5]]
    assert [row[-1] for row in rows] == ["layers:d", "layers:b", "layers:c", "layers:a"]
    assert rows[0][1].endswith("%")
    assert rows[1][1] == "1e-07"
    assert "\x1b" not in out


def test_a_failure_fits_one_screen_and_its_replay_command_repeats_it(project):
    project.write("layers.py", (ROOT / "examples/wrong_layers.py").read_text())
    ran = project.cli("audit", "layers.py:layer_norm", "--seed", "3")
    lines = ran.out.splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    for label in (
        "smallest failing input",
        "nearest passing input",
        "passes when",
        "dgamma, dbeta",
    ):
        assert label in ran.out
    command = next(line for line in lines if "gradcheck audit" in line).partition("gradcheck")[2]
    assert project.cli(*shlex.split(command)).out.splitlines()[:-1] == lines[:-1]


def test_targets_excludes_tolerances_and_waivers_come_from_pyproject(project):
    project.layers("near = square(1 + 1e-7); waived = square(2); skip = square(3)", "nn/layers.py")
    project.write("nn/train.py", "raise SystemExit")
    project.write(
        "pyproject.toml",
        """
        [tool.gradcheck]
        targets = ["nn"]
        exclude = ["nn/train.py", "skip"]
        layers = { near.rtol = 1e-5, waived.waive = "straight-through" }
        """,
    )
    ran = project.audit()
    assert ran.code == 0
    assert ran.column("verdict") == {"near": "pass", "waived": "wrong"}
    assert ran.results["waived"]["remark"] == "waived: straight-through"


def test_list_names_layers_without_judging_them(project):
    project.layers("a = square(); b = square(2)")
    assert project.cli("audit", "layers.py", "--list").out.endswith("2 layers found\n")
    ran = project.audit("layers.py", "--list")
    assert ran.code == 0
    assert [layer["name"] for layer in json.loads(ran.out)["layers"]] == ["layers:a", "layers:b"]


def test_a_layer_named_twice_runs_once(project):
    project.layers("a = square()")
    assert len(json.loads(project.audit("layers.py", ".", "layers:a").out)["results"]) == 1


def test_two_modules_cannot_hide_behind_one_name(project):
    project.layers("a = square()", "layers.py")
    project.layers("a = square(2)", "src/layers.py")
    ran = project.audit(".")
    assert (ran.code, ran.column("verdict")) == (2, {"a": "pass"})
    assert "would both be reported" in ran.err


def test_one_run_writes_every_report(project, monkeypatch):
    project.layers("a = square(); b = square(2)")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.write("job.md", "earlier step\n")))
    reports = [f"--report=out/r.{suffix}" for suffix in ("json", "xml", "md", "html")]
    ran = project.cli("audit", "layers.py", *QUICK, "--format", "github", *reports)
    out = project.folder / "out"
    assert ran.out.startswith("::error file=layers.py,line=")
    assert json.loads((out / "r.json").read_text())["schema"] == 1
    assert ElementTree.parse(out / "r.xml").find("testsuite").get("failures") == "1"
    assert 'class="map"' in (out / "r.html").read_text()
    assert (project.folder / "job.md").read_text() == "earlier step\n" + (out / "r.md").read_text()


def test_json_is_alone_on_stdout_whatever_the_layer_prints(project):
    project.layers(
        """
        import atexit, ctypes
        def shout():
            print("python"); os.write(1, b"descriptor"); ctypes.CDLL(None).puts(b"C")
            print("original", file=sys.__stdout__, flush=True)
        shout(); os.system("echo child"); atexit.register(shout)
        größe = square(first=shout)
        """
    )
    ran = project.python(ROOT / "cli.py", "audit", "layers.py", *QUICK, "--format", "json")
    assert (ran.code, ran.column("verdict"), ran.err) == (0, {"größe": "pass"}, "")
    assert project.files() == ["layers.py", "pyproject.toml"]


def test_help_imports_nothing_heavy(project):
    ran = project.python("-X", "importtime", "-m", "gradcheck", "--help")
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert "click" in imported
    assert not imported & {"numpy", "hypothesis", "mpmath", "rich", "pebble"}
    assert all(name in ran.out for name in ("audit", "gate", "verify", "flow", "bench"))


def test_the_examples_are_what_their_names_say(project):
    assert project.audit(str(ROOT / "examples/right_layers.py")).code == 0
    ran = project.cli("audit", str(ROOT / "examples/wrong_layers.py"), "--format", "json")
    assert ran.column("verdict") == {
        "layer_norm": "wrong",
        "embedding": "wrong",
        "softplus": "unstable",
        "relu": "unsafe",
    }
