"""The two quantities of the error model, measured by running the forward around a point.

Each comes as a series of estimates, the cheapest first. The largest counts.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from gradcheck.judge.comparison import Comparison
from gradcheck.model import tolerances
from gradcheck.model.example import Example
from gradcheck.model.vectors import Direction, signed_like
from gradcheck.oracle.point import Point
from gradcheck.oracle.screen import Screen
from gradcheck.oracle.slope import Claim
from gradcheck.precise import Leak
from gradcheck.precise.dual import NoisyDual

RADII = 14  # of secants, each a quarter of the last
DIRECTIONS = 3  # of the secants in each other input
NOISY_RUNS = 4


def terms(comparison: Comparison, k: float, of_output: bool = True) -> Iterator[float]:
    """The size of the terms that the gradient is made of, for an allowance of k times that.

    A saturated unit or a normalised pair has a tiny gradient made of large terms, and rounds like
    those terms. They show in the other gradients, and in the forward's slopes further away.
    """
    oracle, point = comparison.oracle, comparison.oracle.point
    # A backward may reuse the rounded output, as s * (1 - s) does. That costs it a whole slope only
    # if the slope is too small to change the output's last bit.
    output = comparison.output_scale if of_output and not oracle.formula.narrowing else 0
    last_bit = oracle.precision.epsilon / 2 * output / max(_extent(point, comparison.direction), 1)
    sizes = itertools.chain(
        (0.0, comparison.gradient_scale),
        steepness(comparison, k),
        # An input with no effect, such as a bias before centring, shares the terms of another.
        *(
            _secants(comparison, {name: part / 2}, k)
            for seed in range(point.example.seed, point.example.seed + DIRECTIONS)
            for name, part in signed_like(point.values, seed).items()
            if part.size
        ),
    )
    for size in (comparison.scale + size for size in sizes):
        yield size + min(output, (tolerances.BLIND * size + last_bit) / k)


def steepness(comparison: Comparison, k: float) -> Iterator[float]:
    """The forward's slopes nearby: secants of every length along the direction."""
    direction = {name: part / comparison.length for name, part in comparison.direction.items()}
    return _secants(comparison, direction, k)


def noise(comparison: Comparison, size: float, inside: bool) -> Iterator[float]:
    """How far the true slope moves under relative errors of this size.

    They are made in the inputs and, if `inside`, in each operation of the forward. This covers
    ill-conditioning, and kinks within rounding of the point.
    """
    oracle, point, slope = comparison.oracle, comparison.oracle.point, comparison.slope
    nudge = _nudge(comparison, size)
    unchanged = Claim(slope.right, comparison.scale)
    for seed in range(NOISY_RUNS if inside else 2):
        # Opposite errors come in pairs, since either may be the one that flips a near-tie.
        error = nudge * (-1) ** seed
        example = point.nudged(error, seed // 2)
        if inside:
            moved = oracle.under_noise(example, comparison.direction, unchanged, error, seed // 2)
        else:
            moved = oracle.elsewhere(example, comparison.direction, unchanged)
        if moved.is_finite:
            shift = max(slope.distance(moved.left), slope.distance(moved.right))
            yield shift * (tolerances.MARGIN if inside else size / nudge)


def cancellation(comparison: Comparison, size: float) -> Iterator[float]:
    """How far the slope moves when each step of the chain rule has this relative error.

    Rounding the values too could saturate the forward, and hide the terms that cancel here.
    """
    oracle = comparison.oracle
    with suppress(Leak):
        exact = Screen(oracle.point).noisy_slope(comparison.direction, NoisyDual(0, 0))
        for seed in range(NOISY_RUNS):
            noisy = Screen(oracle.point).noisy_slope(comparison.direction, NoisyDual(size, seed))
            shift = abs(noisy - exact)
            yield shift if math.isfinite(shift) else 0.0


def nudged_examples(comparison: Comparison) -> Iterator[Example]:
    """The example with its inputs rounded in some other ways."""
    nudge = _nudge(comparison, comparison.oracle.precision.agreement)
    return (comparison.oracle.point.nudged(nudge, seed) for seed in range(NOISY_RUNS))


def _nudge(comparison: Comparison, size: float) -> float:
    return max(size / tolerances.MARGIN, comparison.oracle.precision.epsilon)


def _extent(point: Point, direction: Direction) -> float:
    return max(float(np.abs(point.finite_values[name]).max()) for name in direction)


def _secants(comparison: Comparison, direction: Direction, k: float) -> Iterator[float]:
    point, eps = comparison.oracle.point, comparison.oracle.precision.epsilon
    values = {name: point.finite_values[name] for name in direction}
    extent = _extent(point, direction)
    # Growth past the outputs' own scale, as of exp, says nothing about the terms at the point.
    caps = [max(1, tolerances.MARGIN * np.abs(y).max(initial=0)) for y in point.outputs]
    ceiling = point.weigh(map(np.asarray, caps)) * comparison.length

    def secant(towards: Direction, radius: float) -> float:
        if 2 * k * ceiling < (comparison.excess - comparison.tolerance) * abs(radius):
            return 0.0  # even the largest rise would not cover the mismatch
        outputs = point.nearby_outputs(point.stepped({n: radius * v for n, v in towards.items()}))
        rises = (
            np.clip(np.abs(y - y0) - tolerances.MARGIN * eps * np.abs(y0), 0, cap)
            for y, y0, cap in zip(outputs or (), point.outputs, caps)
        )
        return point.weigh(rises) * comparison.length / abs(radius)

    radii = [2 * max(extent, 1) / 4**step for step in range(RADII)]
    if extent:
        yield secant({name: -x / extent for name, x in values.items()}, extent)
        radii += [radius for radius in (2 * extent, extent / 2) if radius < radii[-1]]
    for radius, sign in itertools.product(radii, (1, -1)):
        yield secant(direction, sign * radius)
