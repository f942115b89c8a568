"""The accuracy of a forward that stops at a tolerance: the size of the small jumps in its output.

Such a forward is smooth for as long as its count of iterations stays the same. Its slope there is
that of the unfinished iteration, and shows nothing amiss. Only where the count changes does the
output jump, by about the error that is left in it.
"""

import math
from contextlib import suppress

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot
from gradcheck.oracle.point import Point
from gradcheck.precise import Dual, Leak

LOOPS = 3  # comparisons from which a forward may hold a loop that ends by itself
SAMPLES = 33  # of a stretch that is scanned
ZOOMS = 5  # each to an eighth of the stretch
BISECTIONS = 40


def jump_in_count(point: Point, direction: Direction) -> float:
    """The largest jump of <dy, forward> where the count of comparisons changes along the line."""

    def at(step: float) -> tuple[int, list[Array]]:
        moved = point.at(point.stepped({name: step * part for name, part in direction.items()}))
        arithmetic = Dual()
        outputs, seen = moved.run_lifted(arithmetic, {})
        return seen.comparisons, [arithmetic.lower(y) for y in outputs]

    def jump(low: float, high: float) -> float:
        if at(high)[0] == count:
            return 0.0
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if at(middle)[0] == count else (low, middle)
        return point.weigh(a - b for a, b in zip(at(low)[1], at(high)[1]))

    jumps = [0.0]
    with suppress(Leak):
        count, unit = at(0)[0], _unit(point, direction)
        for step in (unit / 4, -unit / 4, 4 * unit, -4 * unit) if count >= LOOPS else ():
            with suppress(Leak):
                jumps.append(jump(0, step))
    return max(filter(math.isfinite, jumps))


def jump_in_values(point: Point, direction: Direction) -> float:
    """The same for compiled code: a bump in high differences that stays as the steps shrink."""
    centre, radius, bumps = 0.0, _unit(point, direction) / 16, []
    shifts = {name: _clearance(point, name, 2 * radius * part) for name, part in direction.items()}
    for _ in range(ZOOMS):
        steps = centre + np.linspace(-radius, radius, SAMPLES)
        moved = (point.stepped({k: shifts[k] + t * v for k, v in direction.items()}) for t in steps)
        outputs = [point.nearby_outputs(example) or point.outputs for example in moved]
        differences = np.abs(np.diff([sum(map(dot, point.dy, ys)) for ys in outputs], 8))
        bumps.append(differences.max() / math.comb(7, 3))
        centre, radius = steps[differences.argmax() + 4], radius / 8
    return float(bumps[-1]) if bumps[-1] * tolerances.MARGIN > bumps[-2] else 0.0


def _clearance(point: Point, name: str, reach: Array) -> Array:
    """The shift that keeps a scan clear of the bounds, where clipping would bend it."""
    values, domain = point.finite_values[name], point.domains[name]
    ends = (values + reach, values - reach)
    return np.asarray(sum(domain.step(values, end - values) - end for end in ends))


def _unit(point: Point, direction: Direction) -> float:
    """The step that moves the inputs by about their own size, or by one."""
    extent = max(np.abs(point.finite_values[name]).max(initial=1) for name in direction)
    return float(extent / max(np.abs(part).max() for part in direction.values()))
