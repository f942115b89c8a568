"""The error model: how far rounding may put a gradient off, and what a larger error is called.

    allowance = k * terms + noise

`terms` is the size of what the backward adds up, and k is a few roundings. `noise` is how far the
true slope moves when the forward is rounded. Both are measured on the forward: measured on the
backward, they would excuse any unstable one. The backward runs in mpmath only to show whether its
formula is right, which decides k and the name of the fault.
"""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import Aside, Finding, set_aside
from gradcheck.judge.measures import cancellation, noise, steepness, terms
from gradcheck.model import tolerances
from gradcheck.model.vectors import norm
from gradcheck.oracle.slope import claim_of

EXACT_ROUNDING = 2.0**-150  # that of mpmath itself


def within_allowance(comparison: Comparison) -> Finding | None:
    """Agreement to within the model. A formula that differs gets only the user's `rtol`."""
    oracle, rtol = comparison.oracle, comparison.rtol
    exactly = _formula_tolerance(comparison)
    precision = oracle.precision  # which running the formula may have made coarser
    if oracle.formula.gradients is not None and exactly is None:
        allowed = _allowance(comparison, rtol, steepness(comparison, rtol)) if rtol else None
    else:
        k = precision.agreement if exactly is None else precision.stability
        k *= max(1, oracle.forward_error / precision.epsilon)  # it reuses the forward's values
        noises = noise(comparison, precision.agreement, inside=True)
        if exactly is not None and not oracle.formula.narrowing:
            noises = itertools.chain(
                [_half_its_digits(comparison)], _cancelling(comparison, k), noises
            )
        allowed = _allowance(comparison, k + rtol, terms(comparison, k + rtol), noises)
    if allowed is None:
        return None
    if oracle.formula.gradients is None and is_blind(comparison, allowed):
        return set_aside(Aside.UNRESOLVED)
    error = comparison.excess / max(comparison.scale, allowed / (precision.agreement + rtol))
    return Finding("pass", error, exactly or allowed)


def beyond_allowance(comparison: Comparison) -> Finding:
    """Name the fault: `unstable` if the formula is right, and else `wrong`."""
    precision, formula = comparison.oracle.precision, comparison.oracle.formula
    error = comparison.excess / comparison.scale
    if formula.gradients is None:
        return Finding("unstable" if formula.is_undefined else "wrong", error)
    if has_right_formula(comparison):
        slip = formula.narrowing and f"the backward rounds through {formula.narrowing}"
        return Finding("wrong" if slip else "unstable", error, slip=slip)
    # No step in float64 could show so small a slope, such as a converged bisection leaves.
    unseen = tolerances.MARGIN**2 * sys.float_info.epsilon * comparison.output_scale
    if comparison.scale * comparison.oracle.point.magnitude < unseen:
        return set_aside(Aside.NEGLIGIBLE)
    # A clip far out in a tail, or a rounded constant, changes the formula but no result.
    k = min(precision.agreement, tolerances.NEGLIGIBLE)
    sizes = (
        terms(comparison, k, of_output=False) if _is_zero(comparison) else steepness(comparison, k)
    )
    noises = noise(comparison, min(k, tolerances.MARGIN**2 * precision.epsilon), inside=False)
    if _allowance(comparison, k, sizes, noises) is None:
        return Finding("wrong", error)
    return set_aside(Aside.NEGLIGIBLE)


def has_right_formula(comparison: Comparison) -> bool:
    return _formula_tolerance(comparison) is not None


def is_blind(comparison: Comparison, allowed: float) -> bool:
    """Whether this allowance would hide a gross error, measured by the largest gradient."""
    largest = max(comparison.scale, comparison.gradient_scale)
    return allowed > (tolerances.BLIND + 2 * comparison.rtol) * largest > 0


def _half_its_digits(comparison: Comparison) -> float:
    """What a right formula may always lose, as its forward may.

    A gradient of zero has no digits. It is measured by dy times the inputs, since the terms that
    cancel in it leave no trace in a flat forward.
    """
    oracle, size = comparison.oracle, comparison.scale
    if _is_zero(comparison):
        size += max(map(norm, oracle.point.dy)) * oracle.point.magnitude * comparison.length
    return size * math.pow(oracle.precision.epsilon, tolerances.DIGITS_KEPT)


def _cancelling(comparison: Comparison, k: float) -> Iterator[float]:
    """What the terms that cancel may leave behind.

    A better formula might avoid them, as a series does near a removable pole. So they excuse no
    large error, unless they cancel to nothing and there is no better formula to be had.
    """
    is_nothing = abs(comparison.slope.value) <= comparison.slope.error
    most = tolerances.NEGLIGIBLE * comparison.scale + k * comparison.output_scale
    if is_nothing or comparison.excess <= most:
        yield from cancellation(comparison, k)


def _is_zero(comparison: Comparison) -> bool:
    """Whether the true slope is nothing beside the mismatch."""
    return abs(comparison.slope.value) * tolerances.DWARFS < comparison.excess


def _allowance(
    comparison: Comparison, k: float, sizes: Iterable[float], noises: Iterable[float] = ()
) -> float | None:
    """The allowance, if it covers the mismatch. Its parts are measured only until it does."""
    precision = comparison.oracle.precision
    rounding = (
        comparison.tolerance + min(precision.underflow, precision.epsilon) * comparison.length
    )
    largest = 0.0
    for size in sizes:
        largest = max(largest, size)
        if comparison.excess <= (allowed := rounding + k * largest):
            return allowed
    totals = (rounding + k * largest + each for each in noises)
    return next((allowed for allowed in totals if comparison.excess <= allowed), None)


def _formula_tolerance(comparison: Comparison) -> float | None:
    """The error allowed to the backward in mpmath. None if it exceeds that, or cannot run there."""
    point, direction = comparison.oracle.point, comparison.direction
    if (exact := comparison.oracle.formula.gradients) is None:
        return None
    formula = replace(comparison, claim=claim_of(exact, direction))
    # Its constants are still rounded, which costs about as much as the native run's rounding.
    lost = claim_of({name: point.gradients[name] - exact[name] for name in direction}, direction)
    allowed = formula.tolerance + tolerances.MARGIN * lost.size
    allowed += EXACT_ROUNDING * comparison.output_scale / point.magnitude
    return allowed if formula.excess <= allowed else None
