"""Paths and streams that cannot be written."""

import os
from pathlib import Path

import pytest

from tests.cli.project import QUICK

WRITERS = [
    ("audit", "layers.py", *QUICK, "--report", "{}/out.md"),
    ("audit", "layers.py", *QUICK, "--save-tests", "{}/tests"),
    ("gate", "layers.py", *QUICK, "--update", "--baseline", "{}/baseline.json"),
    ("bench", "layers.py", "--save", "{}/speed.json"),
    ("bench", "layers.py", "--plot", "{}/speed.svg"),
    ("flow", "--depth", "2", "--plot", "{}/flow.svg"),
]


def writing_to(folder, command):
    return [word.format(folder) for word in command]


@pytest.mark.parametrize("command", WRITERS, ids=" ".join)
@pytest.mark.parametrize(("folder", "cause"), [("layers.py", "is a file"), ("locked", "read-only")])
def test_a_bad_destination_is_refused_before_any_work(project, monkeypatch, command, folder, cause):
    project.layers("open('imported', 'w').close(); a = square(2)")
    (project.folder / "locked").mkdir()
    access = os.access  # permission bits would not stop root
    monkeypatch.setattr(
        os,
        "access",
        lambda path, mode: (
            not (mode & os.W_OK and Path(path).name == "locked") and access(path, mode)
        ),
    )
    ran = project.cli(*writing_to(folder, command))
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err
    assert "imported" not in project.files()


@pytest.mark.parametrize("command", [c for c in WRITERS if c[0] != "bench"], ids=" ".join)
def test_missing_folders_are_made(project, command):
    project.layers("a = square(2)")
    *_, path = arguments = writing_to("new/deeper", command)
    project.cli(*arguments)
    assert (project.folder / path).exists()


def test_a_reader_that_leaves_costs_neither_the_report_nor_the_exit_code(project):
    project.layers("a = square()")
    reader, writer = os.pipe()
    os.close(reader)
    arguments = ("audit", "layers.py", *QUICK, "--report", "out.md")
    ran = project.python("-m", "gradcheck", *arguments, stdout=writer)
    os.close(writer)
    assert (ran.code, ran.err) == (0, "")
    assert "out.md" in project.files()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_full_disk_is_not_taken_for_a_fault(project):
    with open("/dev/full", "w") as full:
        ran = project.python("-m", "gradcheck", "flow", "--depth", "2", stdout=full)
    assert ran.code == 2
    assert ran.err.startswith("Error: The output cannot be written")
    assert "Traceback" not in ran.err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
@pytest.mark.parametrize(("factor", "code"), [(1, 2), (2, 1)])
def test_full_streams_cost_no_report_and_hide_no_fault(project, factor, code):
    project.layers(f"a = square({factor})")
    arguments = ("audit", "layers.py", *QUICK, "--report", "out.json")
    with open("/dev/full", "w") as full:
        assert project.python("-m", "gradcheck", *arguments, stdout=full, stderr=full).code == code
        assert project.python("-m", "gradcheck", "nonsense", stderr=full).code == 2
    assert "out.json" in project.files()


@pytest.mark.skipif(os.name == "nt", reason="needs preexec_fn")
@pytest.mark.parametrize("descriptor", [0, 1, 2])
def test_a_closed_stream_changes_nothing(project, descriptor):
    project.layers("a = square()")
    arguments = ("-m", "gradcheck", "audit", "layers.py", *QUICK)
    ran = project.python(*arguments, preexec_fn=lambda: os.close(descriptor))
    assert (ran.code, ran.err) == (0, "")


def test_no_room_for_temporary_files_is_one_line(project):
    resource = pytest.importorskip("resource")
    project.layers("a = square()")
    ran = project.python(
        *("-B", "-m", "gradcheck", "audit", "layers.py"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
    )
    assert (ran.code, len(ran.err.splitlines())) == (2, 1)
    assert "no room for temporary files" in ran.err
