"""Setting a run against a saved one, without blaming the code for the machine."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from gradcheck.bench.results import Timings

RETRIES = 2


@dataclass(frozen=True)
class Change:
    name: str
    part: str
    factor: float  # the time now over the time before
    too_slow: bool


def compare(
    saved: Timings, run: Timings, percent: float | None, rerun: Callable[[Collection[str]], Timings]
) -> list[Change]:
    """A slowdown beyond `percent` stands only if it shows in every one of several runs."""
    limit = float("inf") if percent is None else 1 + percent / 100
    factors = dict(_factors(saved, run))
    for _ in range(RETRIES):
        if suspects := {name for (name, _), factor in factors.items() if factor > limit}:
            for key, factor in _factors(saved, rerun(suspects)):
                factors[key] = min(factor, factors.get(key, factor))
    return [Change(*key, factor, factor > limit) for key, factor in factors.items()]


def _factors(saved: Timings, run: Timings) -> Iterator[tuple[tuple[str, str], float]]:
    # A slower machine excuses a slowdown. A faster one must not make one out of noise.
    machine = max(1.0, run.yardstick / saved.yardstick)
    before = {result.name: result.own_seconds() for result in saved.results}
    for result in run.results:
        for part, now in result.own_seconds().items():
            then = before.get(result.name, {}).get(part, {})
            if sizes := now.keys() & then.keys():
                factor = sum(now[size] for size in sizes) / sum(then[size] for size in sizes)
                yield (result.name, part), factor / machine
