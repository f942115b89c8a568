"""Probes around a point, which show how much error rounding could cause there."""

import itertools
from collections.abc import Iterator

import numpy as np

from gradcheck.judge.directions import signed_like
from gradcheck.judge.reading import Reading
from gradcheck.oracle.point import Claim, Direction


def term_sizes(reading: Reading, wanted: float) -> Iterator[float]:
    """Estimates of the terms that the gradient is made of, the cheapest first.

    A saturated unit or a normalised pair has a tiny gradient made of large terms, and rounds like
    those terms. Their size shows in how fast the output changes once a step is long enough.
    Probes that could not possibly show a size as large as `wanted` are skipped.
    """
    yield reading.gradient_scale
    yield from nearby_slopes(reading, wanted)
    # An input with no effect, such as a bias before centring, shares the terms of another.
    point = reading.panel.point
    for name, direction in signed_like(point.values, point.example.seed).items():
        if direction.size:
            yield from _secants(reading, {name: direction / 2}, wanted)


def nearby_slopes(reading: Reading, wanted: float) -> Iterator[float]:
    """Secants of every length along the direction."""
    direction = {name: part / reading.length for name, part in reading.direction.items()}
    return _secants(reading, direction, wanted)


def _secants(reading: Reading, direction: Direction, wanted: float) -> Iterator[float]:
    point, eps = reading.panel.point, reading.panel.precision.epsilon
    values = {name: point.finite_values[name] for name in direction}
    extent = max(np.abs(x).max() for x in values.values())
    # Growth past the outputs' own scale, as of exp, says nothing about the terms at the point.
    caps = [max(1, 4 * np.abs(y).max(initial=0)) for y in point.outputs]
    ceiling = point.weigh(map(np.asarray, caps)) * reading.length

    def secant(towards: Direction, radius: float) -> float:
        if ceiling < wanted * abs(radius):
            return 0.0
        outputs = point.nearby_outputs(point.stepped({k: radius * v for k, v in towards.items()}))
        rises = (
            np.clip(np.abs(y - y0) - 4 * eps * np.abs(y0), 0, cap)
            for y, y0, cap in zip(outputs or (), point.outputs, caps)
        )
        return point.weigh(rises) * reading.length / abs(radius)

    radii = [2 * max(extent, 1) / 4**k for k in range(14)]
    if extent:
        yield secant({name: -x / extent for name, x in values.items()}, extent)
        radii += [radius for radius in (2 * extent, extent / 2) if radius < radii[-1]]
    for radius, sign in itertools.product(radii, (1, -1)):
        yield secant(direction, sign * radius)


def nudge_effects(reading: Reading, nudge: float, *, thorough: bool) -> Iterator[float]:
    """How far the true slope moves when the inputs move by the relative amount `nudge`.

    This covers ill-conditioning, and kinks within rounding of the point. If `thorough`, the screen
    is not used, since it may lose the very digits that are in question.
    """
    panel, slope = reading.panel, reading.slope
    point, values = panel.point, panel.point.finite_values
    unchanged = Claim(slope.right, reading.scale)

    def effect(pattern: Direction, size: float) -> float:
        nudged = point.at(point.stepped({name: size * part for name, part in pattern.items()}))
        moved = panel.elsewhere(nudged, reading.direction, unchanged, quick=not thorough)
        return (
            max(slope.distance(moved.left), slope.distance(moved.right)) if moved.is_finite else 0
        )

    # One nudge flips only some of the near-ties. In half precision a nudge is large already.
    margin = 4 if thorough or panel.precision.epsilon < 1e-5 else 1
    noise = signed_like(values, point.example.seed)
    for pattern in ({name: x * noise[name] for name, x in values.items()}, values):
        yield from (margin * effect(pattern, size) for size in (nudge, -nudge))
    # A tiny input added to 1 is rounded as 1 is, which may flip a tie. Only such a jump counts.
    absolute = {name: np.maximum(np.abs(x), 1) * noise[name] for name, x in values.items()}
    for size in (nudge, -nudge) if thorough else ():
        jump = effect(absolute, size)
        if margin * jump >= reading.unexplained and effect(absolute, 8 * size) < 2 * jump:
            yield margin * jump
