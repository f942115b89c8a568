"""Timing calls in a private pytest-benchmark session, which no configuration can reach."""

import io
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import pytest

TURNS = 4  # contenders take turns, so a burst of noise cannot fall on one alone
MAX_ROUNDS = 500
PATIENCE = 1.0  # seconds after which a slow call gets no turn beyond its second


@dataclass(frozen=True)
class Call:
    function: Callable[..., object]
    setup: Callable[[], tuple[Any, ...]] = tuple  # makes the arguments of each call, off the clock
    timer: Callable[[], float] = time.process_time  # other processes add nothing to CPU time


def measure(calls: Mapping[str, Call], budget: float) -> dict[str, float]:
    """The fastest time of each call in about `budget` seconds, since noise only ever adds."""
    session = _Session([_Contender(call, budget, Path.cwd()) for call in calls.values()])
    with _private_folder():
        Path("test_calls.py").write_text(f"from {__name__} import test_turn", encoding="utf-8")
        options = "-c pytest.ini --noconftest --import-mode=importlib --assert=plain -x --tb=no -s"
        plugins = "-p pytest_benchmark.plugin -p no:cacheprovider -p no:faulthandler"
        status = pytest.main([*options.split(), *plugins.split()], [session])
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

    def take_turn(self, benchmark: Any) -> None:
        """The first turn is one cold call, which shows how many rounds fit into the others."""
        affordable = int(self.budget / TURNS * len(self.times) / self.spent) if self.times else 1
        start = time.perf_counter()
        with chdir(self.folder):
            benchmark.pedantic(
                self.call.function,
                setup=lambda: (self.call.setup(), {}),
                rounds=max(1, min(affordable, MAX_ROUNDS)),
            )
        self.spent += time.perf_counter() - start
        self.times += benchmark.stats.stats.data


@dataclass(eq=False)
class _Session:
    """The pytest plugin that hands the contenders to `test_turn`."""

    contenders: list[_Contender]
    error: BaseException | None = None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        turn = [
            pytest.param(contender, marks=pytest.mark.benchmark(timer=contender.call.timer))
            for contender in self.contenders
        ]
        metafunc.parametrize("contender", turn * TURNS)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        self.error = call.excinfo.value if call.excinfo else None


def test_turn(benchmark: Any, contender: _Contender) -> None:
    if len(contender.times) < 2 or contender.spent < PATIENCE:
        contender.take_turn(benchmark)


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
