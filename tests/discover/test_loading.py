"""Targets are loaded as Python would load them."""

import pickle
import sys

import pytest

from gradcheck import UsageError
from gradcheck.discover import describe, find, modules

LAYER = "def double(x): return 2 * x\ndef double_backward(dy, x): return 2 * dy\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files into a fresh working folder, whose name has a space and an accent."""
    folder = tmp_path / "my café"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def write(files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(text.encode())
        return folder

    return write


def names(target):
    return [found.name for source in modules(target) for found in find(source)]


PACKAGE = {
    "net/__init__.py": "",
    "net/math.py": "TWO = 2",
    "net/core/__init__.py": "",
    "net/core/layers.py": f"import math\nfrom ..math import TWO\nmath.pi\n{LAYER}",
}


@pytest.mark.parametrize("home", ["", "src/"])
@pytest.mark.parametrize(
    "target",
    [
        ".",
        "net",
        "net.core.layers",
        "net.core.layers:double",
        "@net/core",
        "@net/core/layers.py:double",
    ],
)
def test_a_layer_has_one_name_however_it_is_reached(project, home, target):
    folder = project({home + name: text for name, text in PACKAGE.items()})
    assert names(target.replace("@", home)) == ["net.core.layers:double"]
    assert not list(folder.rglob("__pycache__"))


@pytest.mark.parametrize(
    "line", ["from .util import TWO", "from util import TWO", "import lib.util"]
)
def test_a_folder_without_init_may_import_in_any_way(project, line):
    project({"lib/util.py": "TWO = 2", "lib/layers.py": f"{line}\n{LAYER}"})
    assert names("lib/layers.py") == ["lib.layers:double"]


def test_namesakes_in_two_folders_stay_apart(project):
    for name, factor in {"one": 2, "two": 3}.items():
        layer = LAYER.replace("2 *", "FACTOR *")
        project(
            {
                f"{name}/util.py": f"FACTOR = {factor}",
                f"{name}/layers.py": f"from util import *\n{layer}",
            }
        )
    found = [each for source in modules(".") for each in find(source)]
    assert {f.name: f.spec.forward(1) for f in found} == {
        "one.layers:double": 2,
        "two.layers:double": 3,
    }


@pytest.mark.parametrize("stem", ["random", "my layers", "layers.v2", "01-intro"])
def test_any_file_name_loads(project, stem):
    project({f"{stem}.py": "\ufeff" + LAYER.replace("\n", "\r\n")})
    assert names(f"{stem}.py") == [f"{stem}:double"]
    assert hasattr(sys.modules["random"], "getrandbits")


def test_listing_modules_imports_nothing_and_skips_what_is_no_source(project):
    skipped = [
        "setup.py",
        ".git/a.py",
        "build/a.py",
        "env/pyvenv.cfg",
        "env/a.py",
        "bomb/__main__.py",
    ]
    project(dict.fromkeys([*skipped, "bomb/__init__.py", "bomb/a.py"], "raise SystemExit"))
    for target in (".", "bomb"):
        sources = pickle.loads(pickle.dumps(modules(target)))
        assert [source.module for source in sources] == ["bomb", "bomb.a"]
    assert modules("bomb.a")[0].module == "bomb.a"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nimport not_installed", "broken.py:2: ModuleNotFoundError"),
        ("\n\ndef f(:", "broken.py:3: SyntaxError"),
        ("import sys; sys.exit(3)", r"broken.py:1: it called sys.exit\(3\)"),
    ],
)
def test_a_failed_import_names_its_cause_and_line(project, text, cause):
    project({"broken.py": text})
    with pytest.raises(UsageError, match=cause):
        names("broken.py")


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("gone.py", "no file"),
        ("no.such.module", "no file"),
        ("notes.txt", "not a Python file"),
        ("layers.py:duoble", "Closest: double"),
    ],
)
def test_a_target_that_is_not_there(project, target, message):
    project({"layers.py": LAYER, "notes.txt": ""})
    with pytest.raises(UsageError, match=message):
        names(target)


def test_specs_win_over_what_they_wrap_and_imports_are_not_listed(project):
    spec = "from gradcheck import *\nlayer = Spec(lambda x: double(x), double_backward)\n"
    more = "SPECS = [layer, Spec(abs, abs, name='size')]\n" + LAYER.replace("double", "twice")
    project({"a.py": LAYER + spec + more, "b.py": "from a import layer, twice, twice_backward"})
    assert names(".") == ["a:layer", "a:size", "a:twice"]


def test_describe_shows_what_was_inferred(project):
    project({"layers.py": LAYER})
    (found,) = find(*modules("layers.py"))
    assert 'inputs={"x": floats("batch n")}' in describe(found)
