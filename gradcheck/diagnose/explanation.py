"""From failing examples to the report on a fault."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from gradcheck.diagnose.constants import SMALL, accepting_rtol, slip_of_a_constant
from gradcheck.diagnose.exhibit import Exhibit
from gradcheck.diagnose.slips import likely_slip
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import gradient_name
from gradcheck.model.example import Upstream
from gradcheck.model.vectors import signed_like
from gradcheck.report import Diagnosis, Mismatch, Report
from gradcheck.report.values import relative
from gradcheck.search.limits import elements

if TYPE_CHECKING:
    from gradcheck.diagnose.witnesses import Witnesses


def explain(
    report: Report,
    judge: Judge,
    failures: Sequence[Judgement],
    witnesses: "Witnesses | None" = None,
) -> Report:
    """The first of `failures` is shown. What is said of it must hold for the others too."""
    shown = failures[0]
    if shown.culprit:
        failures = [*failures, *(witnesses.relatives() if witnesses else _neighbours(judge, shown))]
    cases = [case for case in map(Exhibit.of, failures) if case]
    mismatch, error = (cases and cases[0].mismatch()) or (None, shown.error)
    slip = shown.slip
    if cases and not slip and shown.verdict == "wrong":
        is_small = error is not None and error < SMALL * 10 and shown.direction is not None
        slip = (slip_of_a_constant(judge, cases) if is_small else "") or likely_slip(cases)
        examples = [failure.example for failure in failures]
        if slip and is_small and error and witnesses:
            rtol = accepting_rtol(judge, [*examples, *witnesses.small], error)
            slip += f"; rtol={rtol:g} would accept it" if rtol else ""
    passes_when, nearest = ("", None)
    if witnesses and shown.verdict != "unsafe":
        passes_when, nearest = witnesses.passes_when([failure.example for failure in failures])
    right = _right(judge, failures) if shown.culprit else ()
    return replace(
        report,
        method=shown.method,
        error=error,
        reason=shown.reason if shown.direction is None else _reason(shown, mismatch, error),
        counterexample=shown.example,
        mismatch=mismatch,
        diagnosis=Diagnosis(slip, passes_when, right, nearest),
    )


def _neighbours(judge: Judge, failure: Judgement) -> list[Judgement]:
    """The fault at uneven values nearby, since several slips may fit a few round numbers."""
    if failure.oracle is None or elements(failure.example) > 100:
        return []
    point, example = failure.oracle.point, failure.example
    noise = signed_like(point.values, example.seed)
    changes = (
        {name: order(x) * (1 + noise[name] / 8) - x for name, x in point.finite_values.items()}
        for order in (np.asarray, np.flip)
    )
    moved = (
        replace(point.stepped(change), dy=(), upstream=Upstream.ORDINARY) for change in changes
    )
    judged = filter(None, (judge.again(example, failure) for example in moved))
    return [judgement for judgement in judged if judgement.culprit == failure.culprit]


def _reason(shown: Judgement, mismatch: Mismatch | None, error: float | None) -> str:
    name = gradient_name(shown.culprit)
    if mismatch and not math.isfinite(mismatch.yours):
        return f"{name} is {mismatch.yours} where the forward is accurate"
    if shown.verdict == "unstable":
        return f"{name} has the right formula, but rounding puts it off by {relative(error)}"
    return f"{name} is off by {relative(error)}"


def _right(judge: Judge, failures: Sequence[Judgement]) -> tuple[str, ...]:
    at_fault = {name for failure in failures for name in failure.direction or [failure.culprit]}
    names = [name for name in judge.names(failures[0].example) if name not in at_fault]
    return tuple(
        name
        for name in names
        if all(name in judge(failure.example, only=[name]).sensitivity for failure in failures)
    )
