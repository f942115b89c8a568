"""Timing calls in a private pytest-benchmark session, which no configuration can reach."""

import io
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import pytest

MAX_ROUNDS = 500
PATIENCE = (math.inf, 4.0, 1.0, 1.0)  # for each turn, the CPU seconds past which it is skipped
TURNS = len(PATIENCE)  # contenders take turns, so a burst of noise cannot fall on one alone
PYTEST_OPTIONS = (
    "-c pytest.ini --noconftest --import-mode=importlib --assert=plain -x --tb=no -s "
    "-p pytest_benchmark.plugin -p no:cacheprovider -p no:faulthandler -p no:unraisableexception"
)


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    setup: Callable[[], tuple[Any, ...]] = tuple  # makes the arguments of each call, off the clock
    timer: Callable[[], float] = time.process_time  # other processes add nothing to CPU time


def measure(calls: Mapping[str, Call], budget: float) -> dict[str, float]:
    """The fastest time of each call in about `budget` seconds, since noise only ever adds."""
    session = _Session([_Contender(call, budget, Path.cwd()) for call in calls.values()])
    _settle_allocator()
    with _private_folder():
        Path("test_calls.py").write_text(f"from {__name__} import test_turn", encoding="utf-8")
        status = pytest.main(PYTEST_OPTIONS.split(), [session])
    if session.error:
        raise session.error
    if status == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return {name: min(contender.times) for name, contender in zip(calls, session.contenders)}


@dataclass
class _Contender:
    call: Call
    budget: float
    folder: Path
    times: list[float] = field(default_factory=list)
    spent: float = 0.0
    cpu_spent: float = 0.0  # tries the patience, so that load cannot leave only a cold call

    def take_turn(self, benchmark: Any) -> None:
        """The first turn is one cold call, which shows how many rounds fit into the others."""
        affordable = int(self.budget / TURNS * len(self.times) / self.spent) if self.times else 1
        start, cpu_start = time.perf_counter(), time.process_time()
        with chdir(self.folder):
            benchmark.pedantic(
                self.call.function,
                setup=lambda: (self.call.setup(), {}),
                rounds=max(1, min(affordable, MAX_ROUNDS)),
            )
        self.spent += time.perf_counter() - start
        self.cpu_spent += time.process_time() - cpu_start
        self.times += benchmark.stats.stats.data


@dataclass(eq=False)
class _Session:
    """The pytest plugin that hands the contenders to `test_turn`."""

    contenders: list[_Contender]
    error: BaseException | None = None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        turns = [
            pytest.param(each, patience, marks=pytest.mark.benchmark(timer=each.call.timer))
            for patience in PATIENCE
            for each in self.contenders
        ]
        metafunc.parametrize(("contender", "patience"), turns)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        self.error = call.excinfo.value if call.excinfo else None


def test_turn(benchmark: Any, contender: _Contender, patience: float) -> None:
    if contender.cpu_spent < patience:
        contender.take_turn(benchmark)


def _settle_allocator() -> None:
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
