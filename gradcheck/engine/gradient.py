"""The whole true gradient at one point, entry by entry."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.judge.judge import FREE
from gradcheck.judge.native import Stopped, run_forward
from gradcheck.model import running
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.model.vectors import unit
from gradcheck.oracle.differences import Differences
from gradcheck.oracle.point import Point
from gradcheck.oracle.richardson import Richardson
from gradcheck.oracle.slope import NO_CLAIM
from gradcheck.precise import Leak, Patcher
from gradcheck.search.given import given_example

MAX_ENTRIES = 10_000  # the cost grows with the square of this


def gradient_of(problem: Problem, dy: Sequence[Array]) -> dict[str, Array]:
    with running.preserved_state():
        point = _point(problem, dy)
        try:
            return _entry_by_entry(point, Differences(point).central)
        except Leak as leak:
            cause, oracle = str(leak), Richardson(point)
        gradients = _entry_by_entry(
            point, lambda direction: oracle.slope(direction, NO_CLAIM).value
        )
    warnings.warn(f"Richardson differences stood in for mpmath: {cause}.", stacklevel=4)
    return gradients


def _point(problem: Problem, dy: Sequence[Array]) -> Point:
    layer = problem.reference or problem.layer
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
        outputs, _, _ = run_forward(layer, running.fresh_inputs(example), example)
    except Stopped as stop:
        raise UsageError(f"There is no gradient here: {stop.aside} {stop.reason}".strip()) from None
    outputs = [np.asarray(y, float) for y in outputs]
    return Point(layer, example, dict.fromkeys(names, FREE), outputs, {}, Patcher())


def _entry_by_entry(point: Point, slope: Any) -> dict[str, Array]:
    return {
        name: np.array([slope({name: unit(x, i)}) for i in range(x.size)], float).reshape(x.shape)
        for name, x in point.values.items()
    }
