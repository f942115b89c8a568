"""Errors that hide within the rounding of a half-precision type: a small factor, or one row.

Along a random direction that rounding is a few percent. But it averages out along the gradient
itself, and the backward's formula has none of it in float64.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.judge import directions
from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import Finding
from gradcheck.judge.rules import along
from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot, norm, worst_part
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.slope import NO_CLAIM, claim_of
from gradcheck.report import FAULTS


def has_coarse_rounding(oracle: Oracle) -> bool:
    return oracle.is_large and oracle.precision.epsilon > tolerances.NEGLIGIBLE


def least_seen(rtol: float) -> float:
    """The smallest error throughout a gradient that these checks are sure to see."""
    return 2 * (tolerances.BIAS + rtol)


def systematic_errors(oracle: Oracle, probes: Direction, rtol: float) -> Iterator[Finding]:
    """For each gradient, a fault, or else a pass with the error that would have been seen."""
    quick = oracle.in_float64
    for name, probe in probes.items():
        slope = oracle.screened({name: probe}, NO_CLAIM)
        if slope is None or slope.split_ties or not oracle.forward_is_accurate:
            continue
        if (formula := quick.formula.gradients) is None:
            return
        claim = claim_of(formula, {name: probe})
        whole = directions.valid(oracle.point, name, formula[name])
        if slope.miss(claim.value) > tolerances.CLEAR_KINK * claim.size:  # so it is not exact
            row = _worst_row(oracle, name, formula[name], probe)
            for part, bound in ((whole, tolerances.BIAS), (row, tolerances.ROW_BIAS)):
                if fault := _beyond(bound + rtol, oracle, {name: part}, formula):
                    yield fault
        if not _is_unbiased(oracle.point.gradients[name], formula[name]):  # as when a sum stalls
            shipped = claim_of(oracle.point.gradients, {name: whole})
            finding = along(oracle, rtol, {name: whole}, shipped)
            if finding.verdict in FAULTS:
                yield replace(finding, direction={name: whole})
        elif claim.size and abs(slope.value) * tolerances.MARGIN > abs(claim.value):
            allowed = least_seen(rtol)
            yield Finding("pass", 0.0, direction={name: probe}, sensitivity={name: allowed})


def resembles(gradients: Mapping[Any, Array], truth: Mapping[Any, Array]) -> bool:
    """Whether rounding alone can explain how these differ from the true ones."""
    for name, true in truth.items():
        if not _is_unbiased(gradients[name], true):
            return False
        errors, sizes = (_row_squares(each) for each in (gradients[name] - true, true))
        sizes = np.maximum(sizes, sizes.mean() / tolerances.MARGIN)
        if not (errors <= tolerances.ROW_BIAS**2 * sizes).all():
            return False
    return True


def _is_unbiased(gradient: Array, true: Array) -> bool:
    return abs(dot(gradient - true, true)) <= tolerances.BIAS * dot(true, true)


def _row_squares(array: Array) -> Array:
    rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else array.size)
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _worst_row(oracle: Oracle, name: str, formula: Array, probe: Array) -> Array:
    """A direction uphill within the row where the formula is furthest off."""
    width = formula.shape[-1] if formula.ndim > 1 else formula.size

    def residual(part: Array) -> float:
        return dot(formula, part) - oracle.in_float64.slope({name: part}, NO_CLAIM).value

    start = worst_part(probe, residual, width)
    direction = np.zeros(formula.size)
    row = slice(start, start + width)
    direction[row] = np.copysign(probe.ravel()[row], formula.ravel()[row])
    return directions.valid(oracle.point, name, direction.reshape(formula.shape))


def _beyond(
    bound: float, oracle: Oracle, direction: Direction, formula: Mapping[str, Array]
) -> Finding | None:
    """The fault, if the formula and the backward as it ships are both this far off."""
    ((name, part),) = direction.items()
    slope = oracle.in_float64.slope(direction, NO_CLAIM)
    claim, exact = (claim_of(each, direction) for each in (oracle.point.gradients, formula))
    # A part that is small beside a typical one, or beside the other gradients, counts as less.
    typical = (
        norm(formula[name]) / math.sqrt(part.size) * math.sqrt(np.count_nonzero(part)) * norm(part)
    )
    rounding = tolerances.NEGLIGIBLE * Comparison(oracle, 0, direction, claim, slope).gradient_scale
    scale = max(abs(slope.value), typical / tolerances.MARGIN)
    miss = slope.miss(exact.value)
    is_off = miss > bound * scale + rounding and slope.miss(claim.value) * 2 > bound * scale
    if slope.split_ties or not is_off:
        return None
    if not oracle.is_settled_in_float64(direction, slope, miss):
        second = oracle.slope(direction, claim)
        if oracle.leak or not second.miss(slope.value) * tolerances.DWARFS < miss:
            return None
    return Finding("wrong", miss / scale, direction=direction)
