"""Private pytest-benchmark sessions, which no configuration can reach."""

import io
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pytest

FEWEST_ROUNDS, MOST_ROUNDS = 3, 500
PYTEST_OPTIONS = (
    "-c pytest.ini --noconftest --import-mode=importlib --assert=plain --tb=no -s "
    "-p pytest_benchmark.plugin -p no:cacheprovider -p no:faulthandler -p no:unraisableexception"
)


class Session:
    """One run of a benchmark test. As its pytest plugin, this gathers the outcome of each case."""

    def __init__(self) -> None:
        self.folder = Path.cwd()
        # The parameters of each case, with its least time, since noise only ever adds.
        self.outcomes: list[tuple[dict[str, Any], float | BaseException]] = []

    def run(self, test: Callable[..., None]) -> None:
        name = test.__name__
        with _private_folder():
            Path(f"{name}.py").write_text(f"from {test.__module__} import {name}", encoding="utf-8")
            status = pytest.main(PYTEST_OPTIONS.split(), [self])
        if status == pytest.ExitCode.INTERRUPTED:
            raise KeyboardInterrupt

    @pytest.fixture(autouse=True)
    def _in_the_callers_folder(self) -> Iterator[None]:
        with chdir(self.folder):
            yield

    def pytest_runtest_makereport(self, item: Any, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self.outcomes.append((item.callspec.params, call.excinfo.value))
        elif call.when == "call":
            self.outcomes.append((item.callspec.params, item.funcargs["benchmark"].stats["min"]))


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    setup: Callable[[], tuple[Any, ...]] = tuple  # makes the arguments of each call, off the clock
    timer: Callable[[], float] = time.process_time  # other processes add nothing to CPU time


def measure(calls: Mapping[str, Call], budget: float) -> dict[str, float]:
    """The fastest time of each call in about `budget` seconds."""

    class Calls(Session):
        def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
            cases = [
                pytest.param(call, budget, marks=pytest.mark.benchmark(timer=call.timer))
                for call in calls.values()
            ]
            metafunc.parametrize(("call", "budget"), cases)

    session, seconds = Calls(), {}
    session.run(test_call)
    for name, (_, outcome) in zip(calls, session.outcomes):
        if isinstance(outcome, BaseException):
            raise outcome
        seconds[name] = outcome
    return seconds


def test_call(benchmark: Any, call: Call, budget: float) -> None:
    """pytest-benchmark calibrates no call that has a setup, so a first one sets the rounds."""
    settle_allocator()
    start = time.perf_counter()
    call.function(*call.setup())
    affordable = int(budget / (time.perf_counter() - start))
    rounds = min(max(affordable, FEWEST_ROUNDS), MOST_ROUNDS)
    benchmark.pedantic(call.function, setup=lambda: (call.setup(), {}), rounds=rounds)


def settle_allocator() -> None:
    """Until it has freed a large block, glibc maps fresh pages for every mid-sized array.

    Those page faults would make a time depend on what ran before it, and bend the growth curves.
    """
    np.empty(30 * 2**20, np.uint8)


@contextmanager
def _private_folder() -> Iterator[None]:
    """An empty working folder, no PYTEST_ variables, no other plugins and no output."""
    environment = {name: value for name, value in os.environ.items() if name[:7] != "PYTEST_"}
    with (
        mock.patch.dict(os.environ, environment, clear=True, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"),
        TemporaryDirectory(prefix="gradcheck-") as folder,
        chdir(folder),
        redirect_stdout(io.StringIO()),
    ):
        Path("pytest.ini").touch()
        yield
