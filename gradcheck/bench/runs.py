"""From a selection of cases to the `Timings` of their timings."""

import platform
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
from pytest_benchmark.plugin import get_cpu_info

from gradcheck.bench.growth import time_layer
from gradcheck.bench.hot_loops import jobs
from gradcheck.bench.results import Timing, Timings
from gradcheck.bench.stopwatch import Call, measure
from gradcheck.discover import load_config
from gradcheck.runner.audits import Plan, Watcher, run_on_layers
from gradcheck.runner.worker import Limits

LIMITS = Limits(timeout=300, memory=4096)
PACKAGES = ("gradcheck", "numpy", "mpmath", "torch", "jax")

Selector = Callable[[str], bool]


def time_hot_loops(include_slow: bool, wanted: Selector, watch: Watcher) -> Timings:
    chosen = [job for job in jobs(include_slow) if wanted(job.name)]
    before, results, failures = _yardstick(), [], {}
    for done, job in enumerate(chosen):
        watch(done, len(chosen))
        try:
            results.append(job.race())
        except Exception as error:
            failures[job.name] = f"{type(error).__name__}: {error}"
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
