"""Telling a smooth function from one that only looks smooth along a direction through a tie."""

import itertools
import math

from gradcheck.judge.comparison import Comparison
from gradcheck.judge.native import try_gradients
from gradcheck.model import tolerances
from gradcheck.model.vectors import signed_like
from gradcheck.oracle.slope import Slope, claim_of


def breaks_a_tie(comparison: Comparison) -> bool:
    """Whether moving along the direction parts two values that the forward finds equal."""
    if comparison.slope.split_ties is not None:
        return comparison.slope.split_ties > 0
    # Ties within compiled code are out of sight, but the backward jumps at them.
    oracle, direction, claim = comparison.oracle, comparison.direction, comparison.claim
    step = math.sqrt(oracle.precision.epsilon)
    smooth_change = min(tolerances.DWARFS * step, tolerances.BLIND)
    for size in (step / comparison.length, -step / comparison.length):
        moved = oracle.point.stepped({name: size * part for name, part in direction.items()})
        gradients = try_gradients(oracle.layer, moved, tuple(direction))
        jump = abs(claim_of(gradients, direction).value - claim.value) if gradients else 0
        if jump > max(comparison.miss / tolerances.MARGIN, smooth_change * claim.size):
            return True
    return False


def hides_a_kink(comparison: Comparison) -> bool:
    return _slopes_do_not_add_up(comparison) or _is_smooth_by_chance(comparison)


def _slopes_do_not_add_up(comparison: Comparison) -> bool:
    """Whether the slopes along two parts of the direction fail to sum to the whole.

    A median is like that: it has the same slope both ways along each line through a tie.
    """
    oracle, whole = comparison.oracle, comparison.direction
    for seed in range(1, 5):
        shares = signed_like(whole, oracle.point.example.seed + seed)
        one = {name: part * shares[name] for name, part in whole.items()}
        other = {name: part - one[name] for name, part in whole.items()}
        parts = [oracle.elsewhere(oracle.point.example, v) for v in (one, other)]
        difference = parts[0].right + parts[1].right - comparison.slope.right
        if abs(difference) > sum(map(_noise, (comparison.slope, *parts))):
            return True
    return False


def _is_smooth_by_chance(comparison: Comparison) -> bool:
    """Whether kinks cancel only for these very weights, as they can in a ReLU network."""
    oracle, point = comparison.oracle, comparison.oracle.point
    factors = signed_like(point.values, point.example.seed)
    keeps_the_tie = False
    for name, sign in itertools.product(point.values, (1, -1)):
        change = point.finite_values[name] * (sign * factors[name] / 1.5 - 1)
        slope = oracle.elsewhere(point.stepped({name: change}), comparison.direction)
        if slope.gap > _noise(slope):
            return True
        keeps_the_tie = keeps_the_tie or slope.split_ties != 0
    # Several ties that need every input just so are a coincidence.
    return not keeps_the_tie and comparison.slope.split_ties != 1


def _noise(slope: Slope) -> float:
    return (
        tolerances.CLEAR_KINK * max(abs(slope.left), abs(slope.right))
        + tolerances.MARGIN * slope.error
    )
