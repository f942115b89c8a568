"""From an example to its verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.example import Example
from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import Finding
from gradcheck.judge.kernels import departure_from_reference
from gradcheck.judge.panel import History, Panel
from gradcheck.judge.sweep import sweep
from gradcheck.judge.trial import Stopped, Trial, gradient_name, misshapen, run_trial
from gradcheck.layer import Problem
from gradcheck.oracle import native
from gradcheck.oracle.point import Direction, Point
from gradcheck.report import FAULTS, Verdict
from gradcheck.spec.declarations import Floats

MARGIN = 4  # between what a comparison allows and the error that is sure to fail it
NOTHING_TO_DIFFERENTIATE = "no input is a float array. Pass an np.array, or declare floats(...)"
FREE = Floats(())


@dataclass(frozen=True)
class Judgement:
    """`inconclusive` means that the example was set aside."""

    verdict: Verdict
    example: Example
    reason: str = ""
    detail: str = ""
    method: str = "none"
    error: float | None = None
    sensitivity: Mapping[str, float] = field(default_factory=dict)  # of each gradient judged
    at_kink: bool = False
    culprit: str = ""  # the input whose gradient is at fault
    direction: Direction | None = None  # along which it is
    trial: Trial | None = None
    panel: Panel | None = None

    @classmethod
    def of(cls, stop: Stopped) -> "Judgement":
        return cls(stop.verdict, stop.example, stop.reason, stop.detail)

    @property
    def is_fault(self) -> bool:
        return self.verdict in FAULTS


class Judge:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.history = History()

    def names(self, example: Example) -> tuple[str, ...]:
        """The inputs that have a gradient to judge."""
        return tuple(dict.fromkeys(self.problem.wrt + example.parameters))

    def __call__(
        self, example: Example, screen: bool = True, only: Sequence[str] | None = None
    ) -> Judgement:
        """Judge every gradient, or `only` some. Without `screen`, mpmath sees them all."""
        try:
            trial = run_trial(self.problem.layer, example, self.names(example))
            panel = self._panel(trial, screen)
        except Stopped as stop:
            return Judgement.of(stop)
        names = [n for n in trial.gradients if example.inputs[n].size and (not only or n in only)]
        judgement = self._contract(trial, panel, names) or self._numbers(trial, panel, names)
        if judgement.verdict == "unstable" and example.layouts:
            # Few strides reach the precise run, so a formula that misreads them looks right there.
            if self(replace(trial.example, layouts={}), screen, only).verdict == "pass":
                judgement = replace(judgement, verdict="wrong")
        elif judgement.verdict == "pass" and trial.overwritten:
            reason = f"the backward overwrites {' and '.join(trial.overwritten)}. Work on a copy"
            judgement = replace(judgement, verdict="unsafe", reason=reason)
        return replace(judgement, trial=trial, panel=panel)

    def again(self, example: Example, failure: Judgement | None = None) -> Judgement | None:
        """Judge a relative of a failing example, on the gradients at fault. None if dy misfits."""
        try:
            return self(example, only=tuple((failure and failure.direction) or ()))
        except UsageError:
            return None

    def _panel(self, trial: Trial, screen: bool) -> Panel:
        problem, example, outputs = self.problem, trial.example, trial.outputs
        domains = {
            name: declared if isinstance(declared := problem.inputs.get(name), Floats) else FREE
            for name in trial.gradients
        }
        if problem.reference is not None:
            if (plain := native.try_forward(problem.reference, example)) is None:
                raise Stopped("inconclusive", "the reference raised, or is not finite", example)
            outputs = [np.asarray(y, float) for y in plain]
        layer = problem.reference or problem.layer
        # A long axis may make mpmath's work cubic. Richardson differences then step in.
        size = sum(x.size for x in (*trial.gradients.values(), *outputs))
        budget = 200 * size if screen and size > 200 else math.inf
        point = Point(layer, example, domains, outputs, self.history.interpreter, budget)
        return Panel(problem.layer, point, trial.dtype, self.history, screen)

    def _contract(self, trial: Trial, panel: Panel, names: list[str]) -> Judgement | None:
        example = trial.example
        if not trial.gradients:
            return Judgement("inconclusive", example, NOTHING_TO_DIFFERENTIATE)
        if not names:
            return Judgement("inconclusive", example, "the inputs are empty")
        if not any(dy.any() for dy in example.dy):
            return Judgement("inconclusive", example, "dy is zero, which makes any gradient zero")
        if self.problem.reference and (reason := departure_from_reference(trial, panel)):
            return Judgement("wrong", example, reason)
        for name in (name for name in misshapen(trial) if name in names):
            reason = (
                f"{gradient_name(name)} has shape {trial.gradients[name].shape}, but {name} has "
                f"shape {example.inputs[name].shape}. Return each gradient in its input's shape"
            )
            return Judgement("wrong", example, reason, culprit=name)
        return None

    def _numbers(self, trial: Trial, panel: Panel, names: list[str]) -> Judgement:
        gradients = {name: np.asarray(trial.gradients[name], float) for name in names}
        comparison = Comparison(panel, gradients, self.problem.rtol)
        sensitivity: dict[str, float] = {}
        error, reason, at_kink, fault = 0.0, "every input lies on a bound", False, None
        for direction, claims, finding in sweep(comparison):
            if finding.is_fault and (fault is None or finding.outcome == "wrong"):
                fault = _fault(trial.example, direction, finding, panel.method)
                if finding.outcome == "wrong":
                    break
            elif finding.outcome in ("agrees", "subgradient"):
                error = max(error, finding.error)
                for name, claimed in claims.items():
                    seen = MARGIN * finding.allowed / abs(claimed) if claimed else math.inf
                    seen = max(seen, MARGIN * panel.precision.agreement)  # despite underflow
                    sensitivity[name] = min(seen, sensitivity.get(name, math.inf))
            reason = finding.reason or reason
            at_kink = at_kink or finding.is_kink or finding.at_tie
        if fault:
            return fault
        if not sensitivity:
            return Judgement("inconclusive", trial.example, reason, at_kink=at_kink)
        return Judgement(
            "pass",
            trial.example,
            reason,
            method=panel.method,
            error=error,
            sensitivity=sensitivity,
            at_kink=at_kink,
        )


def _fault(example: Example, direction: Direction, finding: Finding, method: str) -> Judgement:
    culprit = next(iter(direction))
    return Judgement(
        "wrong" if finding.outcome == "wrong" else "unstable",
        example,
        reason=f"{gradient_name(culprit)} disagrees with the true gradient",
        detail=finding.reason,
        method=method,
        error=finding.error,
        culprit=culprit,
        direction=direction,
    )
