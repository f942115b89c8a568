"""What a run found. Every output format is rendered from a `Report`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.report.text import describe

Verdict: TypeAlias = Literal["wrong", "unstable", "unsafe", "error", "inconclusive", "pass"]

WORST_FIRST: tuple[Verdict, ...] = ("wrong", "unstable", "unsafe", "error", "inconclusive", "pass")
FAULTS = WORST_FIRST[:4]
STRONGEST_FIRST = ("mpmath", "complex-step", "richardson", "none")


@dataclass(frozen=True)
class Mismatch:
    """Where a gradient departs from the truth."""

    input: str
    index: tuple[int, ...] | None  # None if only several entries moved together show it
    yours: float
    true: float
    gradient: Array | None = None  # the whole of yours and of the truth, for small inputs
    true_gradient: Array | None = None


@dataclass(frozen=True)
class Diagnosis:
    """What the numbers bear out about a fault. Each part may be empty."""

    slip: str = ""  # "the sign is flipped"
    passes_when: str = ""  # "batch = 1"
    right: tuple[str, ...] = ()  # the inputs whose gradients were right wherever it failed
    nearest_passing: Example | None = None


@dataclass(frozen=True)
class Report:
    """The verdict on one layer: the worst over its options and modes."""

    name: str
    verdict: Verdict
    method: str = "none"  # one of STRONGEST_FIRST
    error: float | None = None  # the worst relative error found; inf for a NaN gradient
    sensitivity: float | None = None  # the smallest relative error that would have been seen
    reason: str = ""  # one sentence on any verdict but `pass`: "dx is off by 41%"
    location: str = ""  # "path/to/layers.py:41"
    path: str = ""  # where a recorded layer stands in its model: "blocks.0.act"
    culprits: tuple["Report", ...] = ()  # the innermost faulty layers that this one runs
    has_own_fault: bool = True  # False if it passes with those cut out
    counterexample: Example | None = None
    mismatch: Mismatch | None = None
    diagnosis: Diagnosis = Diagnosis()
    judged_by: Mapping[str, int] = field(default_factory=dict)  # examples by method
    set_aside_for: Mapping[str, int] = field(default_factory=dict)  # examples by reason
    modes: Mapping[str, Verdict] = field(default_factory=dict)  # where there are several
    notes: tuple[str, ...] = ()  # leaks of precision, what was not checked, a Spec to paste
    gradients: tuple[str, ...] = ()  # the inputs and parameters whose gradients were compared
    scope: str = ""  # what a pass covers, in one line
    unreached: tuple[str, ...] = ()  # the text of each branch that no judged example took
    seed: int = 0
    shrunk: bool = False  # whether a search found the counterexample, and made it small

    @property
    def judged(self) -> int:
        return sum(self.judged_by.values())

    @property
    def set_aside(self) -> int:
        return sum(self.set_aside_for.values())

    def __str__(self) -> str:
        return describe(self)


class GradientError(AssertionError):
    """A layer did not pass. `report` says how."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
