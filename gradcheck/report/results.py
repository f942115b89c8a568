"""What a whole run found: its reports, and how each bears on the exit code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from gradcheck.report.report import FAULTS, WORST_FIRST, Report

# "excused" is for what did not pass and does not count: it is waived, or known to the baseline.
Outcome: TypeAlias = Literal["failed", "undecided", "excused", "passed"]

OUTCOMES: tuple[Outcome, ...] = ("failed", "undecided", "excused", "passed")

PROGRAM = "the program"  # the key of its failure among the errors of a run
# Why a file or a folder was passed over.
NO_LAYER = "its source shows no layer"
NOT_SEARCHED = "it is not searched by default"


@dataclass(frozen=True)
class Result:
    """One layer's report, and what the run makes of it."""

    report: Report
    outcome: Outcome
    change: str = ""  # against a baseline: "new fault"
    remark: str = ""  # why the outcome is not what the verdict alone would give
    replay: str = ""  # the command that shows it again
    seconds: float = 0.0
    dependents: Sequence[str] = ()  # the layers that fail only because they run this one
    is_automatic: bool = False  # autograd works out its gradient, as for a torch module
    cut_short: str = ""  # what became of its worker, if that gave no final answer

    @property
    def is_unanswered(self) -> bool:
        """Whether a timeout or a crash is all that is known of the layer."""
        return bool(self.cut_short) and self.report.counterexample is None


@dataclass(frozen=True)
class Run:
    """The results of one command, and what kept it from being complete."""

    results: Sequence[Result]
    errors: Mapping[str, str] = field(default_factory=dict)  # modules and Specs that did not load
    notes: Sequence[str] = ()
    elsewhere: int = 0  # layers that were found, and left to other shards
    interrupted: bool = False
    seconds: float | None = None
    passed_over: Mapping[str, str] = field(default_factory=dict)  # files and folders, and why
    unwritten: Sequence[str] = ()  # why each output that failed did so

    def without_output(self, error: Exception) -> "Run":
        """The run, after one of its outputs could not be written."""
        return replace(self, unwritten=[*self.unwritten, str(error)])

    def folded(self) -> "Run":
        """With each layer that fails only through others listed under those, and not by itself."""
        failed = {
            r.report.name for r in self.results if r.outcome == "failed" and r.report.has_own_fault
        }
        under = {
            r.report.name: [culprit.name for culprit in r.report.culprits]
            for r in self.results
            if not r.report.has_own_fault and {c.name for c in r.report.culprits} <= failed
        }
        results = [
            replace(
                r,
                dependents=[*r.dependents, *(k for k, of in under.items() if r.report.name in of)],
            )
            for r in self.results
            if r.report.name not in under
        ]
        return replace(self, results=results)

    @property
    def worst_first(self) -> list[Result]:
        return sorted(self.results, key=_rank)

    @property
    def exit_code(self) -> int:
        outcomes = {result.outcome for result in self.results}
        if self.interrupted:
            return 130
        if "failed" in outcomes:
            return 1
        if self.errors or self.unwritten:
            return 2
        return 3 if "undecided" in outcomes or not (outcomes or self.elsewhere) else 0


def outcome_of(report: Report) -> Outcome:
    if report.verdict in FAULTS:
        return "failed"
    return "passed" if report.verdict == "pass" else "undecided"


def _rank(result: Result) -> tuple[int, bool, int, float, str]:
    report = result.report
    size = report.error or 0 if report.verdict in FAULTS else 0
    return (
        OUTCOMES.index(result.outcome),
        result.is_automatic,
        WORST_FIRST.index(report.verdict),
        -size,
        report.name,
    )
