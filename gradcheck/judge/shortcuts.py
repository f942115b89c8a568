"""What float64 can settle without mpmath, where the screen alone leaves a doubt."""

from dataclasses import replace

from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import Finding
from gradcheck.judge.measures import cancellation
from gradcheck.model import tolerances
from gradcheck.oracle.slope import claim_of
from gradcheck.precise.array import FLOAT64

SHORTEST = 500  # inputs, from which a gradient of zero is not worth mpmath's time


def vanishing(comparison: Comparison) -> Finding | None:
    """A gradient whose terms cancel, as that of a bias before a normalisation does."""
    oracle, slope = comparison.oracle, comparison.slope
    allowed = oracle.precision.agreement * comparison.gradient_scale
    is_tiny = comparison.scale * tolerances.MARGIN <= allowed
    if not (is_tiny and oracle.point.size > SHORTEST):
        return None
    size = tolerances.precision_of(FLOAT64).agreement
    noise = next(cancellation(comparison, size), 0.0)
    is_noise = comparison.miss * size <= noise * oracle.precision.agreement
    return Finding("pass", 0.0, allowed) if abs(slope.value) < noise and is_noise else None


def gross_error(comparison: Comparison) -> Finding | None:
    """An error far above any rounding, in a large example. Native differences must agree."""
    oracle, slope, miss = comparison.oracle, comparison.slope, comparison.miss
    precision = oracle.precision
    if not (oracle.is_large and slope.is_finite and oracle.forward_is_accurate) or slope.split_ties:
        return None
    # Rounding goes by the largest of the terms, and by the output that a backward may reuse.
    terms = max(comparison.gradient_scale, comparison.output_scale / oracle.point.magnitude)
    rounding = comparison.tolerance + min(precision.agreement, tolerances.NEGLIGIBLE) * terms
    if miss <= tolerances.MARGIN * rounding or not shows_in_formula(comparison):
        return None
    is_settled = oracle.is_settled_in_float64(comparison.direction, slope, miss)
    return Finding("wrong", miss / comparison.scale) if is_settled else None


def shows_in_formula(comparison: Comparison) -> bool:
    """Whether the backward is as far off when it is rounded otherwise."""
    if (gradients := comparison.oracle.in_float64.formula.gradients) is None:
        return False
    formula = replace(comparison, claim=claim_of(gradients, comparison.direction))
    return abs(formula.claim.value - comparison.claim.value) * tolerances.MARGIN < formula.miss
