"""The hot loops as pytest-benchmark tests. `gradcheck bench` runs them, and so can pytest."""

from typing import Any

import pytest

from gradcheck.bench.hot_loops import Job, jobs
from gradcheck.bench.stopwatch import FEWEST_ROUNDS, settle_allocator

BUDGET = 0.2  # seconds for each contender


def _case(job: Job, contender: str) -> Any:
    options = pytest.mark.benchmark(
        group=job.name, timer=job.timer, max_time=BUDGET, min_rounds=FEWEST_ROUNDS
    )
    return pytest.param(job, contender, id=f"{job.name} by {contender}", marks=options)


@pytest.mark.parametrize(
    ("job", "contender"), [_case(job, name) for job in jobs() for name in job.contenders]
)
def test_hot_loop(benchmark: Any, job: Job, contender: str) -> None:
    call = job.contenders[contender]()
    settle_allocator()
    if job.is_timed_once:
        benchmark.pedantic(call)
    else:
        call()  # imports and caches would upset the calibration
        benchmark(call)
