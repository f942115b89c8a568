"""The product as a user gets it: built, installed, and used from a project of their own."""

import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.cli.project import QUICK, ROOT, Ran

SHIPPED = ("gradcheck", "reference", "strategies")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A copy, since a build litters its source. Its symlinks are files, as on Windows."""
    tree = tmp_path_factory.mktemp("tree")
    for name in SHIPPED:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / name, tree / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "cli.py"):
        shutil.copy(ROOT / name, tree)
    for name in SHIPPED[1:]:
        (tree / "gradcheck" / name).unlink()
        (tree / "gradcheck" / name).write_text(f"../{name}")
    return tree


@pytest.fixture(scope="module")
def wheel(tree):
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tree, check=True)
    return next(tree.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs a command of a new environment, which borrows our dependencies but not our checkout."""
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": home, "platbase": home})
    Path(paths["purelib"], "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYT")}

    def run(command, *arguments):
        done = subprocess.run(
            [Path(paths["scripts"], command), *arguments], env=env, capture_output=True, text=True
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    install = run("python", "-m", "pip", "install", "--no-index", "--no-deps", "-I", wheel)
    assert install.code == 0, install.err
    where = run("python", "-P", "-c", "import gradcheck; print(gradcheck.__file__)").out
    assert Path(where).is_relative_to(home)
    return run


def test_the_wheel_holds_every_file_under_gradcheck_alone(wheel):
    names = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    sources = {
        "gradcheck/" + Path(folder, name).relative_to(ROOT).as_posix().removeprefix("gradcheck/")
        for package in SHIPPED
        for folder, _, files in os.walk(ROOT / package)
        for name in files
        if not name.startswith(".") and name not in SHIPPED and "__pycache__" not in folder
    }
    assert set(names) == sources


def test_a_checkout_without_symlinks_runs_uninstalled(tree):
    code = "from gradcheck import reference, strategies; print(reference.__file__)"
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tree), *site.getsitepackages()])}
    found = subprocess.check_output(
        [sys.executable, "-S", "-c", code], cwd=tree, env=env, text=True
    )
    assert Path(found.strip()).parent == tree / "reference"


def test_verify_works_beside_a_users_own_modules(installed, project):
    for name in ("strategies.py", "cli.py", "reference.py"):
        project.write(name, "raise RuntimeError('not ours')")
    before = project.files()
    ran = installed(
        "python", "-m", "gradcheck", "verify", "--max-examples", "4", "--format", "json"
    )
    assert ran.code == 0, ran.err
    assert "mpmath" in {result["method"] for result in json.loads(ran.out)["results"]}
    assert project.files() == before


def test_a_project_adopts_the_gate(installed, project):
    def gate(layers, *arguments):
        project.layers(layers)
        ran = installed("gradcheck", "gate", "layers.py", *QUICK, "--format", "json", *arguments)
        return ran.code, {name: change for name, change in ran.column("change").items() if change}

    adopted = "a = square(); b = square(); known = square(2)"
    assert gate(adopted, "--update")[0] == 0
    assert gate(adopted) == (0, {"known": "known"})
    planted = "a = square(1 + 1e-9); b = square(); known = square(2)"
    assert gate(planted) == (1, {"a": "new fault", "known": "known"})
    assert gate("a = square(); known = square(2)") == (1, {"b": "vanished", "known": "known"})
    assert gate("a = square(); b = square(); known = square()") == (0, {"known": "fixed"})


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_the_same_layers_run_under_pytest(installed, project, workers):
    project.layers("a = square(); b = square(); known = square(2)")
    options = ["--gradcheck-max-examples=8", "--gradcheck-seed=4", *workers]
    ran = installed("python", "-m", "pytest", "--gradcheck", "layers.py", *options)
    assert "1 failed, 2 passed" in ran.out
    assert "FAILED layers.py::known" in ran.out
    assert "smallest failing input" in ran.out
