"""A family of networks and a claim about them: draw, judge, and on a failure shrink and locate."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import Any, TypeAlias

from hypothesis.strategies import SearchStrategy

from gradcheck.engine.tally import merged
from gradcheck.model.running import preserved_state
from gradcheck.report import FAULTS, STRONGEST_FIRST, Report
from gradcheck.search.drawing import sample, simplest

# From a case and a seed to reports that are named after the layer, the last layer first.
Property: TypeAlias = Callable[[Any, int], Iterator[Report]]


@dataclass(frozen=True)
class Family:
    name: str
    percent: int  # of max_examples
    strategies: Sequence[SearchStrategy[Any]]  # take turns, so that a small budget reaches them all
    claim: Property
    by_layer: Property | None = None  # a slower form of the claim, which finds the layer at fault

    def count(self, max_examples: int) -> int:
        return math.ceil(max_examples * self.percent / 100)

    def verify(
        self,
        max_examples: int = 100,
        seed: int = 0,
        advance: Callable[[], None] = lambda: None,
        shrink: bool = True,
    ) -> Report:
        """Stops at the first network that fails."""
        reports = []
        with preserved_state():
            for strategy, case, case_seed in self._draw(self.count(max_examples), seed):
                reports.append(_worst(self.claim(case, case_seed)))
                if reports[-1].verdict in FAULTS:
                    smaller = self._shrink(strategy, case_seed) if shrink else None
                    reports[-1] = self._locate(smaller or case, case_seed)
                    break
                advance()
        return replace(_summary(reports), name=self.name, seed=seed, shrunk=False)

    def _draw(self, count: int, seed: int) -> Iterator[tuple[SearchStrategy[Any], Any, int]]:
        for index, strategy in enumerate(self.strategies[:count]):
            turns = range(seed * count + index, (seed + 1) * count, len(self.strategies))
            # The first draw is always the smallest network, whose axes of 1 hide most slips.
            for case, turn in zip(sample(strategy, len(turns) + 1, turns[0])[1:], turns):
                yield strategy, case, turn

    def _shrink(self, strategy: SearchStrategy[Any], seed: int) -> Any:
        """An architecture that has failed is not judged again for each seed that shrinks."""
        failing: dict[str, Any] = {}

        def fails(case: Any) -> bool:
            key = _describe(case)
            if key not in failing and _worst(self.claim(case, seed)).verdict in FAULTS:
                failing[key] = case
            return key in failing

        smallest = simplest(strategy, fails, seed, shrinks=1000)
        return smallest and failing[_describe(smallest)]

    def _locate(self, case: Any, seed: int) -> Report:
        report = _worst(self.by_layer(case, seed)) if self.by_layer else None
        if report is None or report.verdict not in FAULTS:
            report = _worst(self.claim(case, seed))
        where = f"going backwards, it first fails in {report.name}: " if report.name else ""
        note = f"The network is {_describe(case)}."
        return replace(report, reason=where + report.reason, notes=(note, *report.notes))


def _describe(case: Any) -> str:
    return f"{case.network}, for x of shape {case.x.shape}"


def _worst(reports: Iterable[Report]) -> Report:
    """One network's report: its first fault, if it has one."""
    parts = []
    for report in reports:
        if report.verdict in FAULTS and not report.set_aside:
            return report
        parts.append(report)
    report = merged(parts, median_low)
    return replace(report, verdict="inconclusive") if report.verdict in FAULTS else report


def _summary(reports: Sequence[Report]) -> Report:
    """From one report for each network. A fault can only be the last."""
    judged = [report for report in reports if report.verdict != "inconclusive"]
    set_aside = Counter(report.reason for report in reports if report.verdict == "inconclusive")
    if reports[-1].verdict in FAULTS:
        summary = reports[-1]
    elif 2 * len(judged) > len(reports):
        # The median, since a dead or saturated network has no gradient to miss.
        summary = merged(judged, median_low)
        leaks = summary.notes if summary.method != STRONGEST_FIRST[0] else ()
        asides = (f"Set aside {count}: {why}." for why, count in set_aside.items())
        summary = replace(summary, notes=(*leaks, *asides))
    else:
        reason = f"only {len(judged)} of {len(reports)} networks could be judged"
        summary = Report("", "inconclusive", reason=reason)
    return replace(summary, judged_by=Counter(r.method for r in judged), set_aside_for=set_aside)
