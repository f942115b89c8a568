import os
from itertools import count
from pathlib import Path

import pytest

from gradcheck.bench.stopwatch import Call, measure


class Clock:
    """Moves only when a call spends time on it."""

    def __init__(self):
        self.now = 0

    def spend(self, seconds):
        self.now += seconds

    def read(self):
        return self.now


def test_the_fastest_round_counts_and_setup_does_not():
    clock, costs = Clock(), iter([9, 7, 3, 8])

    def setup():
        clock.spend(100)
        return (next(costs),)

    assert measure({"a": Call(clock.spend, setup, clock.read)}, budget=0) == {"a": 3}


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, KeyboardInterrupt])
def test_an_error_in_a_later_round_reaches_the_caller(error):
    rounds = count()

    def fail():
        if next(rounds):
            raise error

    with pytest.raises(error):
        measure({"a": Call(fail)}, budget=0)


def test_calls_run_in_the_callers_folder_and_leave_no_trace(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_ADDOPTS", "--benchmark-disable")
    before, folders = dict(os.environ), set()
    measure({"a": Call(lambda: folders.add(Path.cwd()))}, budget=0)
    assert folders == {tmp_path}
    assert dict(os.environ) == before
    assert not list(tmp_path.iterdir())
    assert capsys.readouterr() == ("", "")
