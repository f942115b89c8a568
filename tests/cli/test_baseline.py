import copy
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pytest

from gradcheck import UsageError
from gradcheck.gate import baseline
from gradcheck.gate.entries import Entry

# Never edit this file: it stands for the baselines that users have committed.
VERSION_1 = Path(__file__).with_name("baseline-version-1.json")
TEXT = VERSION_1.read_text()
VERSION_2 = VERSION_1.with_name("baseline-version-2.json")  # nor this one


def test_version_1_still_gates(project):
    project.baseline.write_text(TEXT)
    project.layers("known = square(2)")
    ran = project.gate("layers.py")
    assert (ran.code, ran.column("change")) == (0, {"known": "known"})
    assert ran.results["known"]["counterexample"]["inputs"]["x"]["values"] == [0.1, -3.0]
    assert "--update to tighten it" in ran.prose


def test_an_update_tightens_version_1_and_keeps_all_that_it_held(project):
    project.baseline.write_text(TEXT)
    project.layers("known = square(2)")
    assert project.gate("layers.py", "--update").code == 0
    old, new = json.loads(TEXT)["layers"], json.loads(project.baseline.read_text())["layers"]
    assert new["layers:known"]["cases"][0] == old.pop("layers:known")["cases"][0]
    assert {name: new[name] for name in old} == old
    assert "to tighten it" not in project.gate("layers.py").prose
    project.layers("known = square(3)")
    assert project.gate("layers.py").code == 1


def test_version_2_gates_whatever_examples_are_generated_today(project):
    project.baseline.write_text(VERSION_2.read_text())
    project.layers("a = square(); known = square(2)")
    assert project.gate("layers.py", "--seed", "9").column("change") == {"a": "", "known": "known"}
    project.layers("a = square(); known = square(3)")
    assert project.gate("layers.py").column("change")["known"] == "less accurate"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [TEXT, VERSION_2.read_text()], ids=["version 1", "version 2"])
def test_a_baseline_survives_an_editor_and_is_written_back_the_same(project, encoding, text):
    project.baseline.write_text(text, encoding, newline="\r\n")
    baseline.write(project.baseline, baseline.read(project.baseline))
    assert project.baseline.read_bytes() == text.replace('"version": 1', '"version": 2').encode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "cut short"),
        (TEXT[:300], "cut short"),
        ("[" * 100_000, "cut short"),
        (TEXT.replace('  "layers"', '<<<<<<< HEAD\n  "layers"'), "line 4"),
        ('{"schema": 1, "results": []}', "is no baseline"),
        (TEXT.replace('"version": 1', '"version": 3, "more": 0'), "Upgrade gradcheck"),
        (TEXT.replace('"wrong"', '"fine"'), "under 'layers:known', 'fine' is not one of"),
        (TEXT.replace("0.5", "NaN"), "error is nan"),
        (TEXT.replace('"error": 0.5', '"eror": 0.5'), "unknown key 'eror'"),
        (TEXT.replace("0.1, -3.0", "0.1"), "has 1 values"),
        (TEXT.replace("other:every_kind_of_value", "layers:known"), "appears twice"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_baseline_is_refused_and_kept(project, text, cause):
    project.layers("known = square(2)")
    project.baseline.write_text(text)
    for arguments in ([], ["--update"]):
        ran = project.gate("layers.py", *arguments)
        assert ran.code == 2
        assert cause in ran.err
        assert project.baseline.read_text() == text


def manglings(node):
    """Every copy of a JSON tree that has one value replaced."""
    yield from (None, True, -1, 10**400, 1.5, "text", [], [[]], {}, {"a": []})
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for mangled in manglings(node[key]):
                changed = copy.copy(node)
                changed[key] = mangled
                yield changed


@pytest.mark.parametrize("text", [TEXT, VERSION_2.read_text()], ids=["version 1", "version 2"])
def test_no_mangling_ends_in_a_traceback(project, text):
    refused = 0
    for document in manglings(json.loads(text)):
        project.baseline.write_text(json.dumps(document))
        try:
            baseline.read(project.baseline)
        except UsageError:
            refused += 1
    assert refused > 500


def test_a_kill_while_writing_leaves_the_old_file_whole(project):
    project.baseline.write_text(TEXT)
    script = """if True:
        import os, pathlib
        from gradcheck.gate import baseline
        os.fsync = lambda descriptor: os._exit(9)
        baseline.write(pathlib.Path("gradcheck-baseline.json"), {})
    """
    assert project.python("-c", script).code == 9
    assert project.baseline.read_text() == TEXT


def test_a_full_disk_leaves_the_old_file_and_no_draft(project, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    project.baseline.write_text(TEXT)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UsageError, match="No space left"):
        baseline.write(project.baseline, {})
    assert project.baseline.read_text() == TEXT
    assert project.files() == ["gradcheck-baseline.json", "pyproject.toml"]


def test_updates_at_the_same_time_keep_every_entry(project):
    def add(name):
        def change(entries):
            time.sleep(0.05)  # so that without a lock, all would have read before any writes
            return {**entries, name: Entry("", "pass", "mpmath", 0.0, 1e-12)}

        baseline.update(project.baseline, change)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, "abcd"))
    assert list(baseline.read(project.baseline)) == list("abcd")
    assert project.files() == ["gradcheck-baseline.json", "pyproject.toml"]


def test_an_update_that_cannot_get_the_lock_still_reports(project, monkeypatch):
    monkeypatch.setattr(baseline, "PATIENCE", 0)
    project.layers("a = square()")
    with filelock.SoftFileLock(project.folder / ".gradcheck-baseline.json.lock"):
        ran = project.gate("layers.py", "--update")
    assert (ran.code, ran.column("verdict")) == (2, {"a": "pass"})
    assert "it is locked" in ran.err
    assert not project.baseline.exists()


def test_a_report_may_not_overwrite_the_baseline(project):
    project.baseline.write_text(TEXT)
    project.layers("known = square(2)")
    assert project.gate("layers.py", "--report", project.baseline.name).code == 2
    assert project.baseline.read_text() == TEXT
