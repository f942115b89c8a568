"""The whole true gradient at one point, entry by entry."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.adapters import adapt, plain
from gradcheck.engine.checking import given_example
from gradcheck.errors import UsageError
from gradcheck.frameworks import framework_of
from gradcheck.judge.judge import FREE
from gradcheck.judge.trial import Stopped, run_forward
from gradcheck.layer import Array, Problem, Unjudgeable
from gradcheck.oracle import native
from gradcheck.oracle.differences import Differences
from gradcheck.oracle.point import NO_CLAIM, Point, unit
from gradcheck.oracle.richardson import Richardson
from gradcheck.precise import Interpreter, Leak
from gradcheck.spec import Spec

MAX_ENTRIES = 10_000  # the cost grows with the square of this


def gradient_of(spec: Spec, dy: Any) -> dict[str, Array]:
    with native.preserved_state():
        point = _point(spec, dy)
        try:
            return _entry_by_entry(point, Differences(point).central)
        except Leak as leak:
            cause, oracle = str(leak), Richardson(point)
        gradients = _entry_by_entry(
            point, lambda direction: oracle.slope(direction, NO_CLAIM).value
        )
    warnings.warn(f"Richardson differences stood in for mpmath: {cause}.", stacklevel=3)
    return gradients


def _point(spec: Spec, dy: Any) -> Point:
    problem = _problem(spec)
    example = given_example(problem, dy, seed=0)
    names = (*problem.wrt, *example.parameters)
    if not names:
        raise UsageError("No input is a float array. Wrap numbers in np.array(..., dtype=float).")
    if (entries := sum(example.inputs[name].size for name in names)) > MAX_ENTRIES:
        raise UsageError(
            f"numeric_gradient would need {entries:,} pairs of runs, past its limit of "
            f"{MAX_ENTRIES:,}. Narrow it with wrt=, or use check, which takes any size."
        )
    try:
        outputs, _, _ = run_forward(problem.layer, native.fresh_inputs(example), example)
    except Stopped as stop:
        raise UsageError(
            f"There is no gradient here: {stop.reason} {stop.detail}".strip()
        ) from None
    outputs = [np.asarray(y, float) for y in outputs]
    return Point(problem.layer, example, dict.fromkeys(names, FREE), outputs, Interpreter())


def _problem(spec: Spec) -> Problem:
    """Only the forward will run, so a plain function gets a backward that does nothing."""
    forward = spec.forward
    if spec.backward is None and framework_of(spec) == "numpy" and not hasattr(forward, "backward"):
        if isinstance(forward, np.ufunc):  # which takes no keywords
            spec = replace(spec, forward=lambda **inputs: forward(*inputs.values()))
        return plain.adapt(replace(spec, backward=lambda dy, /, **inputs: None))
    try:
        return adapt(spec)[0]
    except Unjudgeable as why:
        raise UsageError(f"{why}. Pass the forward as a plain function.") from None


def _entry_by_entry(point: Point, slope: Any) -> dict[str, Array]:
    return {
        name: np.array([slope({name: unit(x, i)}) for i in range(x.size)], float).reshape(x.shape)
        for name, x in point.values.items()
    }
