"""Telling a smooth function from one that only looks smooth along a direction through a tie."""

import itertools
import math

from gradcheck.judge.directions import signed_like
from gradcheck.judge.reading import Reading, claim_of
from gradcheck.judge.trial import try_gradients
from gradcheck.oracle.point import NO_CLAIM, Slope


def breaks_a_tie(reading: Reading) -> bool:
    if reading.slope.split_ties is not None:
        return reading.slope.split_ties > 0
    # Ties within compiled code are out of sight, but the backward jumps at them.
    panel, direction, claim = reading.panel, reading.direction, reading.claim
    step = math.sqrt(panel.precision.epsilon)
    for size in (step / reading.length, -step / reading.length):
        moved = panel.point.stepped({name: size * part for name, part in direction.items()})
        gradients = try_gradients(panel.layer, moved, tuple(direction))
        jump = abs(claim_of(gradients, direction).value - claim.value) if gradients else 0
        if jump > max(reading.miss / 4, min(1e3 * step, 0.1) * claim.size):
            return True
    return False


def hides_a_kink(reading: Reading) -> bool:
    return _slopes_do_not_add_up(reading) or _is_smooth_by_chance(reading)


def _slopes_do_not_add_up(reading: Reading) -> bool:
    """A median has the same slope both ways along each line through a tie, yet no gradient."""
    panel, whole = reading.panel, reading.direction
    for seed in range(1, 5):
        shares = signed_like(whole, panel.point.example.seed + seed)
        one = {name: part * shares[name] for name, part in whole.items()}
        other = {name: part - one[name] for name, part in whole.items()}
        parts = [panel.elsewhere(panel.point, v, NO_CLAIM, quick=True) for v in (one, other)]
        difference = parts[0].right + parts[1].right - reading.slope.right
        if abs(difference) > sum(map(_noise, (reading.slope, *parts))):
            return True
    return False


def _is_smooth_by_chance(reading: Reading) -> bool:
    """Whether kinks cancel only for these very weights, as they can in a ReLU network."""
    panel, point = reading.panel, reading.panel.point
    factors = signed_like(point.values, point.example.seed)
    keeps_the_tie = False
    for name, sign in itertools.product(point.values, (1, -1)):
        change = point.finite_values[name] * (sign * factors[name] / 1.5 - 1)
        twin = point.at(point.stepped({name: change}))
        slope = panel.elsewhere(twin, reading.direction, NO_CLAIM, quick=True)
        if slope.gap > _noise(slope):
            return True
        keeps_the_tie = keeps_the_tie or slope.split_ties != 0
    # A tie that needs every input just so is a coincidence, in a layer known to have true kinks.
    return panel.history.has_kinks and not keeps_the_tie and reading.slope.split_ties != 1


def _noise(slope: Slope) -> float:
    return 1e-6 * max(abs(slope.left), abs(slope.right)) + 4 * slope.error
