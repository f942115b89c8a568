"""Every example in the README and the docs runs."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    """Each command, with the output that the page shows under it."""
    return re.findall(
        r"^\$ gradcheck (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.M
    )


def exit_code_of(output):
    if re.search(r"^(WRONG|UNSTABLE|UNSAFE|ERROR)\b", output, re.M):
        return 1
    return 3 if re.search(r"^INCONCLUSIVE\b", output, re.M) else 0


def run(folder, *arguments):
    shutil.copytree(ROOT / "examples", folder / "examples", dirs_exist_ok=True)
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, encoding="utf-8"
    )


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path):
    code = "\n".join(blocks(page, "python"))
    for framework in re.findall(r"^(?:import|from) (torch|jax)\b", code, re.M):
        pytest.importorskip(framework)
    (tmp_path / "page.py").write_text(code, "utf-8")
    result = run(tmp_path, "page.py")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page, tmp_path):
    for command, shown in commands(page):
        result = run(tmp_path, "-m", "gradcheck", *shlex.split(command, comments=True))
        assert result.returncode == exit_code_of(shown), f"{command}\n{result.stderr}"
        assert "Traceback" not in result.stderr, command


def test_the_readme_shows_a_real_report(tmp_path):
    command, *shown = blocks(PAGES[0], "console")[0].splitlines()
    printed = run(tmp_path, "-m", "gradcheck", *shlex.split(command)[2:]).stdout.splitlines()
    assert shown == printed[: len(shown)]


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
