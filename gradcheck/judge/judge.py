"""From an example to its verdict."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.judge.coverage import Coverage, Visit
from gradcheck.judge.finding import Aside, Finding
from gradcheck.judge.kernels import departure_from_reference
from gradcheck.judge.native import NativeRun, Stopped, gradient_name, misshapen, run_natively
from gradcheck.judge.sweep import is_clear, sweep
from gradcheck.judge.systematic import has_coarse_rounding, least_seen, resembles
from gradcheck.model import running, tolerances
from gradcheck.model.declarations import Floats
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.model.vectors import Direction, norm
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.point import Point
from gradcheck.precise import Dual, Observations, Patcher
from gradcheck.report import FAULTS, Verdict

FREE = Floats(())


@dataclass(frozen=True)
class Judgement:
    """The verdict on one example. It is `inconclusive` if the example was set aside."""

    verdict: Verdict
    example: Example
    reason: str = ""  # for a fault, or the detail of why it is set aside
    aside: Aside | None = None  # also on a pass, if some gradient could not be judged
    slip: str = ""
    method: str = "none"
    error: float | None = None
    sensitivity: Mapping[str, float] = field(default_factory=dict)  # of each gradient judged
    at_kink: bool = False  # for a fault: it lies at a tie, where the forward is smooth even so
    culprit: str = ""  # the input whose gradient is at fault
    direction: Direction | None = None  # along which it is
    native: NativeRun | None = None
    oracle: Oracle | None = None
    visit: Visit | None = None  # if its native run was watched

    @classmethod
    def of(cls, stop: Stopped) -> "Judgement":
        return cls(stop.verdict, stop.example, stop.reason, stop.aside)

    @property
    def is_fault(self) -> bool:
        return self.verdict in FAULTS


class Judge:
    """Gives the verdict on any example of one problem, whatever it has judged before."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._patcher = Patcher()  # shared only to save finding the same leaks again

    def names(self, example: Example) -> tuple[str, ...]:
        """The inputs that have a gradient to judge."""
        return tuple(dict.fromkeys(self.problem.wrt + example.parameters))

    def __call__(
        self,
        example: Example,
        screen: bool = True,
        only: Sequence[str] | None = None,
        coverage: Coverage | None = None,
    ) -> Judgement:
        """Judge every gradient, or `only` some. Without `screen`, mpmath sees them all."""
        try:
            with coverage.watching() if coverage else nullcontext() as visit:
                native = run_natively(self.problem.layer, example, self.names(example))
            oracle = self._oracle(native, screen)
        except Stopped as stop:
            return Judgement.of(stop)
        names = [n for n in native.gradients if example.inputs[n].size and (not only or n in only)]
        judgement = (
            self._contract(native, oracle, names)
            or (self._through_float64(native, oracle, names) if screen else None)
            or self._numbers(native, oracle, names)
        )
        if judgement.verdict == "unstable" and example.layouts:
            # Few strides reach the precise run, so a formula that misreads them looks right there.
            if self(replace(native.example, layouts={}), screen, only).verdict == "pass":
                judgement = replace(judgement, verdict="wrong")
        elif judgement.verdict == "pass" and native.overwritten:
            reason = f"the backward overwrites {' and '.join(native.overwritten)}. Work on a copy"
            judgement = replace(judgement, verdict="unsafe", reason=reason)
        return replace(judgement, native=native, oracle=oracle, visit=visit)

    def again(self, example: Example, failure: Judgement | None = None) -> Judgement | None:
        """Judge a relative of a failing example, on the gradients at fault. None if dy misfits."""
        try:
            return self(example, only=tuple((failure and failure.direction) or ()))
        except UsageError:
            return None

    def work(self, example: Example) -> Observations:
        """What the screen does in one forward. Raises `Leak` if it cannot run it."""
        layer = self.problem.reference or self.problem.layer
        domains = dict.fromkeys(self.names(example), FREE)
        point = Point(layer, example, domains, [], {}, self._patcher)
        return point.observed(Dual())

    def _oracle(self, native: NativeRun, screen: bool) -> Oracle:
        problem, example, outputs = self.problem, native.example, native.outputs
        domains = {
            name: declared if isinstance(declared := problem.inputs.get(name), Floats) else FREE
            for name in native.gradients
        }
        if problem.reference is not None:
            if (plain := running.try_forward(problem.reference, example)) is None:
                raise Stopped(example, Aside.NO_REFERENCE)
            outputs = [np.asarray(y, float) for y in plain]
        layer = problem.reference or problem.layer
        # A long axis may make mpmath's work cubic. Richardson differences then step in.
        size = sum(x.size for x in (*native.gradients.values(), *outputs))
        budget = 200 * size if screen and size > 200 else math.inf
        gradients = {name: np.asarray(g, float) for name, g in native.gradients.items()}
        point = Point(
            layer,
            example,
            domains,
            outputs,
            gradients,
            self._patcher,
            budget,
            problem.honours_stops,
        )
        is_guessed = bool(problem.gaps.remedy) and not problem.real_examples
        return Oracle(problem.layer, point, native.dtype, screen, is_guessed)

    def _contract(self, native: NativeRun, oracle: Oracle, names: list[str]) -> Judgement | None:
        example = native.example
        if not native.gradients:
            return Judgement("inconclusive", example, aside=Aside.NO_FLOATS)
        if not names:
            return Judgement("inconclusive", example, aside=Aside.EMPTY_INPUTS)
        if not any(dy.any() for dy in example.dy):
            return Judgement("inconclusive", example, aside=Aside.ZERO_DY)
        if self.problem.reference and (
            reason := departure_from_reference(native, oracle, self.problem.is_surrogate)
        ):
            return Judgement("wrong", example, reason)
        for name in (name for name in misshapen(native) if name in names):
            reason = (
                f"{gradient_name(name)} has shape {native.gradients[name].shape}, but {name} has "
                f"shape {example.inputs[name].shape}. Return each gradient in its input's shape"
            )
            return Judgement("wrong", example, reason, culprit=name)
        return None

    def _through_float64(
        self, native: NativeRun, oracle: Oracle, names: list[str]
    ) -> Judgement | None:
        """Clear a large example in half precision, by a float64 run that the screen certifies."""
        if not has_coarse_rounding(oracle) or self.problem.reference:
            return None
        example, point = native.example, oracle.point
        wide = replace(example, inputs={**example.inputs, **point.values}, dy=tuple(point.dy))
        try:
            certified = self._oracle(
                run_natively(self.problem.layer, wide, self.names(example)), True
            )
        except (Stopped, UsageError):
            return None
        truth = certified.point
        outputs = (dict(enumerate(each.outputs)) for each in (point, truth))
        if not (
            point.fits(truth.outputs)
            and all(truth.gradients[k].shape == point.values[k].shape for k in names)
        ):
            return None
        if not (
            resembles(*outputs)
            and resembles(point.gradients, {k: truth.gradients[k] for k in names})
        ):
            return None
        if not is_clear(certified, names) or certified.precision.epsilon > tolerances.NEGLIGIBLE:
            return None
        seen = dict.fromkeys(names, least_seen(self.problem.rtol))
        error = max(
            norm(point.gradients[k] - truth.gradients[k]) / norm(truth.gradients[k]) for k in names
        )
        return Judgement("pass", example, method=certified.method, error=error, sensitivity=seen)

    def _numbers(self, native: NativeRun, oracle: Oracle, names: list[str]) -> Judgement:
        sensitivity: dict[str, float] = {}
        error, aside, at_kink, fault = 0.0, Aside.ON_BOUNDS, False, None
        for finding in sweep(oracle, names, self.problem.rtol):
            if finding.verdict == "wrong":
                return _fault(native.example, finding, oracle.method)
            if finding.verdict == "pass":
                error = max(error, finding.error)
                sensitivity |= {
                    k: min(v, sensitivity.get(k, v)) for k, v in finding.sensitivity.items()
                }
                for name, share in finding.shares.items():
                    allowed = finding.allowed / abs(share) if share else math.inf
                    seen = tolerances.MARGIN * max(allowed, oracle.precision.agreement)
                    sensitivity[name] = min(seen, sensitivity.get(name, math.inf))
            fault = fault or (finding if finding.verdict in FAULTS else None)
            aside = finding.aside or aside
            at_kink = at_kink or finding.at_kink or finding.at_tie
        if fault:
            return _fault(native.example, fault, oracle.method)
        judgement = partial(Judgement, example=native.example, aside=aside, at_kink=at_kink)
        if not sensitivity:
            return judgement("inconclusive")
        return judgement("pass", method=oracle.method, error=error, sensitivity=sensitivity)


def _fault(example: Example, finding: Finding, method: str) -> Judgement:
    culprit = next(iter(finding.direction))
    return Judgement(
        finding.verdict,
        example,
        reason=f"{gradient_name(culprit)} disagrees with the true gradient",
        slip=finding.slip,
        method=method,
        error=finding.error,
        at_kink=finding.at_tie,
        culprit=culprit,
        direction=finding.direction,
    )
