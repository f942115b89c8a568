"""The rules that turn a comparison into a finding, and the order in which they apply."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from gradcheck.judge import ties
from gradcheck.judge.allowance import (
    beyond_allowance,
    has_right_formula,
    is_blind,
    within_allowance,
)
from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import KINK, SUBGRADIENT, Aside, Finding, set_aside
from gradcheck.judge.measures import nudged_examples
from gradcheck.judge.native import try_gradients
from gradcheck.judge.shortcuts import gross_error, vanishing
from gradcheck.model import tolerances
from gradcheck.model.vectors import Direction, signed
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.richardson import Richardson
from gradcheck.oracle.slope import NO_CLAIM, NO_SLOPE, Claim, claim_of

# A rule gives the finding, or None to leave the comparison to the next.
VerdictRule: TypeAlias = Callable[[Comparison], Finding | None]


def no_true_slope(comparison: Comparison) -> Finding | None:
    return None if comparison.slope.is_finite else KINK


def inaccurate_forward(comparison: Comparison) -> Finding | None:
    return None if comparison.oracle.forward_is_accurate else set_aside(Aside.INACCURATE)


def agreement(comparison: Comparison) -> Finding | None:
    """The two slopes agree to within the rounding of the gradient itself."""
    miss, allowed, oracle = comparison.miss, comparison.tolerance, comparison.oracle
    if not (comparison.slope.is_finite and miss <= allowed):
        return None
    error = miss / allowed * (oracle.precision.agreement + comparison.rtol)
    # This much more would pass for rounding, in a backward that cannot run in mpmath. Running it
    # there is worth its time only if that would sharpen the pass by much.
    wider = allowed + 2 * oracle.precision.agreement * comparison.output_scale
    wider += (tolerances.MARGIN - 1) * tolerances.MARGIN * comparison.slope.error
    matters = wider > tolerances.MARGIN * allowed or is_blind(comparison, wider)
    if matters and oracle.formula.gradients is not None:
        return _passing(comparison, error, allowed)
    is_seen = not is_blind(comparison, wider)
    return _passing(comparison, error, wider) if is_seen else set_aside(Aside.UNRESOLVED)


def kink(comparison: Comparison) -> Finding | None:
    """At a single kink the gradient must lie between the two slopes.

    Where several kinks meet, the chain rule may leave that range, so nothing can be said.
    """
    if not comparison.is_kink:
        return None
    if comparison.slope.split_ties != 1:
        return KINK
    return SUBGRADIENT if comparison.excess <= comparison.tolerance else None


def rounding(comparison: Comparison) -> Finding | None:
    """The mismatch is within what the error model allows."""
    found = within_allowance(comparison)
    return found and (KINK if comparison.is_kink else found)


def hidden_kink(comparison: Comparison) -> Finding | None:
    """The function only looks smooth along this direction through a tie."""
    is_suspect = not comparison.is_kink and ties.breaks_a_tie(comparison)
    return KINK if is_suspect and ties.hides_a_kink(comparison) else None


def rounded_onto_a_kink(comparison: Comparison) -> Finding | None:
    """Rounding put the native run across a kink, so a right formula agrees after a nudge."""
    layer, direction = comparison.oracle.layer, comparison.direction
    for example in nudged_examples(comparison) if has_right_formula(comparison) else ():
        if gradients := try_gradients(layer, example, tuple(direction)):
            miss = comparison.slope.miss(claim_of(gradients, direction).value)
            if miss * tolerances.DWARFS**2 <= comparison.excess:
                return KINK
    return None


def exact_by_luck(comparison: Comparison) -> Finding | None:
    """The forward loses as many digits as the backward does, but not at these round numbers."""
    if not has_right_formula(comparison):
        return None
    lost = comparison.oracle.forward_error_nearby * tolerances.MARGIN**2 * comparison.scale
    return set_aside(Aside.INACCURATE) if comparison.excess <= lost else None


def solver(comparison: Comparison) -> Finding | None:
    """A forward that stops at a tolerance is judged again, by steps of ordinary size."""
    oracle, direction, claim = comparison.oracle, comparison.direction, comparison.claim
    if not oracle.turns_to_ordinary_steps(direction, claim, comparison.slope):
        return None
    return along(oracle, comparison.rtol, direction, claim)


# These apply to the first slope, and again once it is confirmed.
FIRST_RULES: tuple[VerdictRule, ...] = (
    inaccurate_forward,
    no_true_slope,
    agreement,
    kink,
    rounding,
)
# These are costly, and apply only to a confirmed mismatch. What they leave is a fault.
LAST_RULES: tuple[VerdictRule, ...] = (hidden_kink, rounded_onto_a_kink, exact_by_luck, solver)


def along(
    oracle: Oracle,
    rtol: float,
    direction: Direction,
    claim: Claim,
    *,
    inward: bool = False,
    at_kink: bool = False,
) -> Finding:
    """Judge one direction. `inward` steps only forwards, from a bound; `at_kink`, one is known."""
    compared = partial(Comparison, oracle, rtol, direction, claim)
    screened = oracle.screened(direction, claim, inward)
    if screened and (finding := _by_screen(compared(screened))):
        return finding
    if screened and (finding := _in_float64(compared(screened))):
        return finding
    if screened and screened.distance(claim.value) > tolerances.ROUGH * claim.size:
        oracle.turns_to_ordinary_steps(direction, claim, screened, is_quick=True)
    comparison = compared(oracle.slope(direction, claim, inward))
    if finding := _first(FIRST_RULES, comparison):
        is_overruled = screened and finding.verdict == "pass" and _sees_more(compared(screened))
        return set_aside(Aside.UNRESOLVED) if is_overruled else finding
    # An accusation needs a second opinion: the screen's, or that of another step size.
    discord = abs(screened.right - comparison.slope.right) if screened else math.inf
    if not discord * tolerances.DWARFS < comparison.miss:
        firm = oracle.confirm(direction, claim, inward, comparison.slope)
        if firm != comparison.slope and (
            finding := _first(FIRST_RULES, comparison := compared(firm))
        ):
            return finding
    if (inward or at_kink) and not comparison.is_kink and ties.breaks_a_tie(comparison):
        # The bound of the domain may lie on a kink of the function. Only a step past it can tell.
        across = oracle.confirm(direction, claim, False, NO_SLOPE) if inward else NO_SLOPE
        if at_kink or compared(across).is_kink:
            return KINK
    is_smooth_tie = bool(comparison.slope.split_ties) and not comparison.is_kink
    return _first(LAST_RULES, comparison) or replace(
        beyond_allowance(comparison), at_tie=is_smooth_tie
    )


def clear_agreement(
    oracle: Oracle, rtol: float, direction: Direction, claim: Claim
) -> Finding | None:
    """Agreement that needs no more than the tolerance, by the quickest method that runs."""
    compared = partial(Comparison, oracle, rtol, direction, claim)
    if screened := oracle.screened(direction, claim):
        return _agreement_with_screen(compared(screened))
    return _first((inaccurate_forward, agreement), compared(oracle.slope(direction, claim)))


def screen_agreement(
    oracle: Oracle, rtol: float, direction: Direction, claim: Claim
) -> Finding | None:
    screened = oracle.screened(direction, claim)
    if screened is None:
        return None
    return _agreement_with_screen(Comparison(oracle, rtol, direction, claim, screened))


def non_finite(oracle: Oracle, direction: Direction, inward: bool) -> Finding:
    """A NaN or infinite gradient is a fault wherever the true one is an ordinary number."""
    slope = oracle.confirm(direction, NO_CLAIM, inward, oracle.slope(direction, NO_CLAIM, inward))
    if not slope.is_finite:
        return set_aside(Aside.SINGULAR)
    if not oracle.forward_is_accurate or oracle.doubts_its_rules:
        return set_aside(Aside.INACCURATE)
    largest = max(abs(slope.left), abs(slope.right), oracle.point.output_size)
    if largest * tolerances.DWARFS > oracle.precision.largest or _explodes(oracle, direction):
        return set_aside(Aside.OVERFLOW)
    return Finding("unstable", math.inf)


def _explodes(oracle: Oracle, direction: Direction) -> bool:
    """Whether these inputs lie so near a pole that the square of the slope overflows.

    The other inputs are moved, since a zero among them may hide the pole.
    """
    point = oracle.point
    others = {k: signed(x.shape, 0) for k, x in point.values.items() if k not in direction}
    slope = oracle.elsewhere(point.stepped(others), direction)
    return abs(slope.value) > math.sqrt(max(oracle.precision.largest, float(np.finfo("f4").max)))


def _first(rules: Iterable[VerdictRule], comparison: Comparison) -> Finding | None:
    return next(filter(None, (rule(comparison) for rule in rules)), None)


def _sees_more(screened: Comparison) -> bool:
    """Whether the screen shows a clear error, where Richardson differences may be too blurred."""
    oracle = screened.oracle
    is_blurred = oracle.method == Richardson.name and not (oracle.is_solver or oracle.leak)
    clear = max(tolerances.DWARFS * screened.tolerance, tolerances.ROUGH * screened.gradient_scale)
    return is_blurred and not screened.slope.split_ties and screened.miss > clear


def _in_float64(comparison: Comparison) -> Finding | None:
    """A narrow type is cleared by the very rules that mpmath's slopes meet. It is not accused."""
    oracle = comparison.oracle
    if oracle.is_solver or not comparison.slope.is_finite:
        return None
    if finding := _first((vanishing, gross_error), comparison):
        return finding
    if not (oracle.is_narrow and oracle.forward_is_accurate):
        return None
    return _first((agreement, kink, rounding), replace(comparison, oracle=oracle.in_float64))


def _by_screen(comparison: Comparison) -> Finding | None:
    is_clear_kink = comparison.slope.gap > tolerances.CLEAR_KINK * comparison.scale
    return _agreement_with_screen(comparison) or (kink(comparison) if is_clear_kink else None)


def _agreement_with_screen(comparison: Comparison) -> Finding | None:
    """Stricter than `agreement`, so that the screen passes nothing that mpmath would fail."""
    oracle, miss, size = comparison.oracle, comparison.miss, comparison.claim.size
    allowed = oracle.precision.agreement
    share = 1 if oracle.is_narrow else 1 / tolerances.MARGIN  # for the screen's own rounding
    is_close = miss <= (allowed * share + comparison.rtol) * size
    if not (is_close and oracle.forward_error <= oracle.precision.stability):
        return None
    return _passing(comparison, miss and miss / size, (allowed + comparison.rtol) * size)


def _passing(comparison: Comparison, error: float, allowed: float) -> Finding:
    allowed += tolerances.MARGIN * comparison.miss
    return Finding("pass", error, allowed, at_tie=bool(comparison.slope.split_ties))
