"""From a selection of cases to the `Timings` of their timings."""

import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from pytest_benchmark.plugin import get_cpu_info

from gradcheck.bench import test_hot_loops
from gradcheck.bench.growth import time_layer
from gradcheck.bench.hot_loops import jobs
from gradcheck.bench.results import Timing, Timings
from gradcheck.bench.stopwatch import Call, Session, measure
from gradcheck.discover import load_config
from gradcheck.runner.audits import Plan, Watcher, run_on_layers
from gradcheck.runner.worker import Limits

LIMITS = Limits(timeout=300, memory=4096)
PACKAGES = ("gradcheck", "numpy", "mpmath", "torch", "jax")

Selector = Callable[[str], bool]


def time_hot_loops(include_slow: bool, wanted: Selector, watch: Watcher) -> Timings:
    chosen = {j.name: j for j in jobs() if wanted(j.name) and (include_slow or not j.is_slow)}

    class Chosen(Session):
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if item.callspec.params["job"].name in chosen]

        def pytest_runtest_setup(self, item: pytest.Item) -> None:
            watch(len(self.outcomes), len(item.session.items))

    before, session = _yardstick(), Chosen()
    session.run(test_hot_loops.test_hot_loop)
    seconds: dict[str, dict[str, float]] = {name: {} for name in chosen}
    failures: dict[str, str] = {}
    for case, outcome in session.outcomes:
        if isinstance(outcome, BaseException):
            failures.setdefault(case["job"].name, f"{type(outcome).__name__}: {outcome}")
        else:
            seconds[case["job"].name][case["contender"]] = outcome
    results = [job.race(seconds[name]) for name, job in chosen.items() if name not in failures]
    return Timings(results, min(before, _yardstick()), failures)


def time_layers(targets: Sequence[str], seed: int, wanted: Selector, watch: Watcher) -> Timings:
    plan = Plan(targets, load_config(Path.cwd()), seed, max_examples=0, jobs=1, limits=LIMITS)
    before, results, failures = _yardstick(), list[Timing](), {}
    task = partial(time_layer, seed=seed)
    answers = run_on_layers(plan, lambda name: task if wanted(name) else None, watch)
    if answers.interrupted:
        raise KeyboardInterrupt
    for name, finished in answers.finished.items():
        if isinstance(finished.answer, list):
            results += finished.answer
        else:
            failures[name] = str(finished.answer)
    return Timings(results, min(before, _yardstick()), failures, list(answers.errors.values()))


def machine() -> dict[str, str]:
    cpu = get_cpu_info()  # type: ignore[no-untyped-call]
    facts = {"cpu": cpu.get("brand_raw", platform.machine()), "Python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def _yardstick() -> float:
    """A fixed mix of interpreter and array work."""
    a = np.linspace(0, 1, 10_000).reshape(100, 100)
    return measure({"": Call(lambda: (sum(range(10_000)), np.exp(a) @ a))}, budget=0.1)[""]
