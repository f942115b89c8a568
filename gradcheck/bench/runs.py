"""From a selection of cases to the `Run` of their timings."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from importlib import metadata
from pathlib import Path

import numpy as np
from pytest_benchmark.plugin import get_cpu_info

from gradcheck.bench.growth import time_layer
from gradcheck.bench.hot_loops import jobs
from gradcheck.bench.results import Result, Run
from gradcheck.bench.stopwatch import Call, measure
from gradcheck.discover import load_config, modules
from gradcheck.errors import UsageError
from gradcheck.runner import schedule
from gradcheck.runner.audits import Watcher
from gradcheck.runner.worker import Limits

LIMITS = Limits(timeout=300, memory=4096)
PACKAGES = ("gradcheck", "numpy", "mpmath", "torch", "jax")

Selector = Callable[[str], bool]
Outcomes = Iterator[tuple[str, Sequence[Result] | str]]  # by name: results, or why there are none


def run(targets: Sequence[str], wanted: Selector, watch: Watcher) -> Run:
    """Time the layers in `targets`, or with none, the hot loops."""
    before = _yardstick()
    outcomes = dict(_layers(targets, wanted, watch) if targets else _hot_loops(wanted, watch))
    failures = {name: why for name, why in outcomes.items() if isinstance(why, str)}
    results = [result for some in outcomes.values() if not isinstance(some, str) for result in some]
    return Run(results, min(before, _yardstick()), failures)


def machine() -> dict[str, str]:
    facts = {"cpu": get_cpu_info().get("brand_raw", platform.machine())}
    facts["Python"] = platform.python_version()
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            facts[package] = metadata.version(package)
    return facts


def _hot_loops(wanted: Selector, watch: Watcher) -> Outcomes:
    chosen = [job for job in jobs() if wanted(job.name)]
    for done, job in enumerate(chosen):
        watch(done, len(chosen))
        try:
            yield job.name, [job.race()]
        except Exception as error:
            yield job.name, f"{type(error).__name__}: {error}"


def _layers(targets: Sequence[str], wanted: Selector, watch: Watcher) -> Outcomes:
    config = load_config(Path.cwd())
    everything = dict.fromkeys(source for target in targets for source in modules(target))
    sources = [source for source in everything if not config.excludes(source)]
    events = schedule.run(
        sources,
        lambda name: time_layer if wanted(name) and not config.excludes(name) else None,
        jobs=1,
        limits=LIMITS,
    )
    total = len(sources)
    with closing(events):
        for done, event in enumerate(events, 1):
            if isinstance(event, schedule.Surveyed):
                if event.error:
                    raise UsageError(event.error)
                total += event.taken
            else:
                answer = event.answer
                yield event.name, answer if isinstance(answer, list) else str(answer)
            watch(done, total)


def _yardstick() -> float:
    """A fixed mix of interpreter and array work."""
    a = np.linspace(0, 1, 10_000).reshape(100, 100)
    return measure({"": Call(lambda: (sum(range(10_000)), np.exp(a) @ a))}, budget=0.1)[""]
