"""How much error rounding can explain. Nothing here depends on a fixed atol or on array size."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gradcheck.judge.directions import signed
from gradcheck.oracle.point import Direction, Point, Slope
from gradcheck.spec.dtypes import epsilon, limits


class Roundings(NamedTuple):
    """Counts of roundings, each relative to the size of the terms."""

    agreement: float  # within this, two slopes are the same
    stability: float  # past this, a right formula has lost too many digits


ROUNDINGS = {
    "float64": Roundings(1000, 4000),
    "float32": Roundings(30, 100),
    "float16": Roundings(4, 16),
    "bfloat16": Roundings(2, 8),
}


class Precision(NamedTuple):
    epsilon: float
    agreement: float  # relative errors
    stability: float
    smallest: float  # the smallest normal number
    largest: float

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> "Precision":
        eps, info = epsilon(dtype), limits(dtype)
        agreement, stability = ROUNDINGS[dtype.name]
        return cls(eps, agreement * eps, stability * eps, float(info.tiny), float(info.max))


def longest(direction: Direction) -> float:
    return max(float(np.abs(part).max(initial=0)) for part in direction.values())


def nearby_slopes(point: Point, direction: Direction, eps: float) -> Iterator[float]:
    """How steep the forward gets around the point, from secants of every length.

    A saturated unit or a normalised pair has a tiny gradient made of large terms, and rounds like
    those terms. Their size shows in how quickly the output changes once the step is long enough.
    """
    values = {name: point.values[name] for name in direction}
    length = longest(direction)
    extent = max(np.abs(x).max(initial=0, where=np.isfinite(x)) for x in values.values())
    # Growth past the outputs' own scale, as of exp, says nothing about the terms at the point.
    caps = [max(1, 4 * np.abs(y).max(initial=0)) for y in point.outputs]

    def secant(change: Direction, radius: float) -> float:
        outputs = point.nearby_outputs(point.stepped(change))
        if outputs is None:
            return 0.0
        rises = (
            np.clip(np.abs(y - y0) - 4 * eps * np.abs(y0), 0, cap)
            for y, y0, cap in zip(outputs, point.outputs, caps)
        )
        return point.weigh(rises) / radius * length

    radii = [2 * max(extent, 1) / 4**k for k in range(14)]
    if extent:
        yield secant({name: -x for name, x in values.items()}, extent)
        radii += [radius for radius in (2 * extent, extent / 2) if radius < radii[-1]]
    for radius in radii:
        for sign in (1, -1):
            yield secant({k: v * (sign * radius / length) for k, v in direction.items()}, radius)


def input_rounding(
    point: Point,
    slope: Slope,
    slope_at: Callable[[Point], Slope],
    nudge: float,
    absolute: bool,
) -> Iterator[float]:
    """How far the true slope moves when the inputs move by the relative amount `nudge`.

    This covers ill-conditioning, and kinks within rounding of the point. With `absolute`, inputs
    below 1 move as 1 would, since adding them to 1 rounds them that much.
    """
    finite = {name: np.where(np.isfinite(x), x, 0) for name, x in point.values.items()}
    noise = {
        name: signed(x.shape, point.example.seed + i) for i, (name, x) in enumerate(finite.items())
    }
    patterns = [{name: x * noise[name] for name, x in finite.items()}, finite]
    if absolute:
        patterns.append(
            {name: np.maximum(np.abs(x), 1) * noise[name] for name, x in finite.items()}
        )
    for pattern in patterns:
        for size in (nudge, -nudge):
            moved = slope_at(point.at(point.stepped({k: size * v for k, v in pattern.items()})))
            if moved.is_finite:
                yield 4 * max(slope.distance(moved.left), slope.distance(moved.right))


def forward_error(point: Point, exact_outputs: list[Any], precision: Precision) -> float:
    """The native forward's own relative error."""
    difference = point.weigh(y - exact for y, exact in zip(point.outputs, exact_outputs))
    if not difference:
        return 0.0
    underflow = precision.smallest / precision.epsilon * point.weigh(np.ones(()) for _ in point.dy)
    error = difference / (point.output_size + underflow)
    return error if math.isfinite(error) else math.inf
