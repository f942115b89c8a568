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
# The centres of the stretches that are scanned, in half lengths of the first. Far ones are longer.
CENTRES = (0, 1.5, -1.5, 3, -3, 5, -5, 8.3, -8.3, 14, -14, 23, -23)
ZOOMS = 4  # each to an eighth of the stretch
ROUNDING = 2.0**-44  # a smaller bump, relative to the output, is no jump
BISECTIONS = (22, 10)  # the first lose the curvature in rounding; the rest tell a jump from a kink


def jump_in_count(point: Point, direction: Direction) -> float:
    """The jump of <dy, forward> where the count of comparisons changes along the line."""

    def at(step: float) -> tuple[int, list[Array]]:
        moved = point.at(point.stepped({name: step * part for name, part in direction.items()}))
        arithmetic = Dual()
        outputs, seen = moved.run_lifted(arithmetic, {})
        return seen.comparisons, [arithmetic.lower(y) for y in outputs]

    def jump(low: float, high: float) -> float:
        sizes = []
        for bisections in BISECTIONS:
            for _ in range(bisections):
                middle = (low + high) / 2
                low, high = (middle, high) if at(middle)[0] == count else (low, middle)
            before, near, beyond = (at(step)[1] for step in (2 * low - high, low, high))
            sizes.append(point.weigh(a - 2 * b + c for a, b, c in zip(before, near, beyond)))
            if sizes[-1] < ROUNDING * point.output_size:
                return 0.0
        return sizes[-1] if sizes[-1] * 2 > sizes[0] else 0.0  # that of a kink shrinks

    with suppress(Leak):
        count, unit = at(0)[0], _unit(point, direction)
        for step in (unit / 4, -unit / 4, 4 * unit, -4 * unit) if count >= LOOPS else ():
            with suppress(Leak):
                if at(step)[0] != count:
                    return jump(0, step)
    return 0.0


def jump_in_values(point: Point, direction: Direction) -> float:
    """The same for compiled code: a bump in high differences that stays as the steps shrink."""
    width = _unit(point, direction) / 16
    shifts = {name: _clearance(point, name, 2 * width * part) for name, part in direction.items()}

    def bump(centre: float, radius: float) -> tuple[float, float]:
        steps = centre + np.linspace(-radius, radius, SAMPLES)
        moved = (point.stepped({k: shifts[k] + t * v for k, v in direction.items()}) for t in steps)
        outputs = [point.nearby_outputs(example) or point.outputs for example in moved]
        differences = np.abs(np.diff([sum(map(dot, point.dy, ys)) for ys in outputs], 8))
        return float(differences.max()) / math.comb(7, 3), steps[differences.argmax() + 4]

    for start in CENTRES:
        radius = width * max(1, abs(start) / 3)
        size, centre = bump(start * width, radius)
        for zoom in range(1, ZOOMS):
            before, (size, centre) = size, bump(centre, radius / 8**zoom)
            if size * tolerances.MARGIN < before or size < ROUNDING * point.output_size:
                break
        else:
            return size
    return 0.0


def _clearance(point: Point, name: str, reach: Array) -> Array:
    """The shift that keeps a scan clear of the bounds, where clipping would bend it."""
    values, domain = point.finite_values[name], point.domains[name]
    ends = (values + reach, values - reach)
    return np.asarray(sum(domain.step(values, end - values) - end for end in ends))


def _unit(point: Point, direction: Direction) -> float:
    """The step that moves the inputs by about their own size, or by one."""
    extent = max(np.abs(point.finite_values[name]).max(initial=1) for name in direction)
    return float(extent / max(np.abs(part).max() for part in direction.values()))
