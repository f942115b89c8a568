"""Regimes of values, each aimed at one kind of trigger, and a strategy for arrays of them.

Hypothesis draws a regime and a seed, and the seed fills the array. Drawing element by element
is slow, and gives so many constant arrays that a missing transpose goes unseen.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from hypothesis import strategies as st
from numpy.typing import NDArray

Values: TypeAlias = NDArray[np.float64]

ROUND_NUMBERS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0)


@dataclass(frozen=True)
class Canvas:
    """An array to be filled, seen as rows along its last axis."""

    shape: tuple[int, int]
    rng: np.random.Generator
    low: float
    high: float
    literals: Sequence[float]

    def uniform(self, low: float, high: float) -> Values:
        return self.rng.uniform(low, high, self.shape)

    def normal(self, scale: float = 1.0) -> Values:
        return self.confined(self.rng.normal(0, scale, self.shape))

    def decades(self, low: float, high: float) -> Values:
        """Either sign, with magnitudes spread evenly from 10**low to 10**high."""
        size = self.shape[0] * self.shape[1]
        signs = np.where(self.rng.permutation(size) % 2 == self.rng.integers(2), 1.0, -1.0)
        return self.confined(signs.reshape(self.shape) * 10 ** self.uniform(low, high))

    def among_generic(self, special: Values | float, share: float = 0.4) -> Values:
        """Special values in a few places. Arrays made wholly of them hide faults."""
        draws = self.uniform(0, 1)
        return np.where(draws <= max(share, draws.min()), special, self.normal())

    def picks(self, choices: Sequence[float] | Values) -> Values:
        return np.asarray(choices, float)[self.rng.integers(len(choices), size=self.shape)]

    def cluster(self, low: float, high: float) -> Values:
        """Values far from zero and close to each other."""
        centre = self.low + (self.high - self.low) * self.rng.choice([0.05, 0.95])
        return self.confined(
            centre + self.rng.normal(0, 10 ** self.rng.uniform(low, high), self.shape)
        )

    def confined(self, values: Values) -> Values:
        """Mirror what lies outside the bounds, or else draw it anew within them."""
        if self.low <= values.min() and values.max() <= self.high:
            return values
        values = np.where((values < self.low) | (values > self.high), -values, values)
        offset = np.abs(values) * self.uniform(0.1, 1)
        near_bound = self.low + offset if self.low > 0 else self.high - offset
        for substitute in (near_bound, self.uniform(self.low, self.high)):
            values = np.where((values < self.low) | (values > self.high), substitute, values)
        return values


def _tied(canvas: Canvas) -> Values:
    """Each row repeats its largest and its smallest value."""
    values = canvas.normal()
    draws = canvas.uniform(0, 1)
    values = np.where(draws < 0.4, values.max(1, keepdims=True), values)
    return np.where(draws > 0.7, values.min(1, keepdims=True), values)


def _with_row(canvas: Canvas, row: Callable[[Values], Values | float]) -> Values:
    values = canvas.normal()
    values[canvas.rng.integers(len(values))] = row(values)
    return values


def _late_spike(canvas: Canvas) -> Values:
    values = canvas.normal()
    values[-1, -1] = 0.05 * canvas.low + 0.95 * canvas.high
    return values


def _at_bounds(canvas: Canvas) -> Values:
    inset = (canvas.high - canvas.low) * 10 ** canvas.uniform(-12, -1) * canvas.picks([0, 1])
    at_bound = np.where(canvas.picks([0, 1]), canvas.low + inset, canvas.high - inset)
    return canvas.among_generic(at_bound, 0.6)


def _at_literals(canvas: Canvas, factors: Sequence[float]) -> Values:
    """Every combination in turn, as far as the array reaches."""
    marks = np.outer(canvas.literals or ROUND_NUMBERS, [*factors, *np.negative(factors)])
    marks = canvas.rng.permutation(marks.ravel())
    return canvas.among_generic(np.resize(marks, canvas.shape), 0.9)


# The most fruitful come first, since a small budget reaches only those.
REGIMES: dict[str, Callable[[Canvas], Values]] = {
    "generic": Canvas.normal,
    "zeros": lambda c: c.among_generic(0.0, 0.3),
    "huge": lambda c: c.among_generic(c.decades(2.88, 3), 0.7),
    "tied": _tied,
    "large": lambda c: c.among_generic(c.decades(1.05, 1.7), 0.6),
    "tiny": lambda c: c.decades(-18, -16),
    "positive": lambda c: np.abs(c.normal(2)),
    "nearly tied": lambda c: c.cluster(-7, -4),
    "literals": lambda c: _at_literals(c, [1]),
    "small": lambda c: c.decades(-4, -3),
    "zero row": lambda c: _with_row(c, lambda _: 0.0),
    "bounds": _at_bounds,
    "moderate": lambda c: c.normal(4),
    "two values": lambda c: c.picks(c.normal().flat[:2]),
    "clustered": lambda c: c.cluster(-2, -0.5),
    "unit": lambda c: c.uniform(0, 1),
    "round": lambda c: c.among_generic(c.picks(ROUND_NUMBERS), 0.7),
    "minute": lambda c: c.decades(-9, -5),
    "near literals": lambda c: _at_literals(c, [0.7, 0.999, 1.001, 1.3]),
    "all scales": lambda c: c.decades(-4, 3),
    "negative": lambda c: -np.abs(c.normal(10 ** c.rng.uniform(0, 2.5))),
    "repeated row": lambda c: _with_row(c, lambda values: values[0]),
    "constant": lambda c: c.picks(c.normal().flat[:1]),
    "anywhere": lambda c: c.uniform(c.low, c.high),
    "ascending": lambda c: np.sort(c.normal(), axis=None).reshape(c.shape),
    "late spike": _late_spike,
    "all zero": lambda c: c.picks([0]),
}


def fill(
    regime: str,
    shape: tuple[int, ...],
    rng: np.random.Generator,
    low: float = -1e3,
    high: float = 1e3,
    literals: Sequence[float] = (),
) -> Values:
    """An array in [low, high]. `literals` are thresholds worth landing on or beside."""
    if 0 in shape:
        return np.zeros(shape)
    rows = (math.prod(shape[:-1]), shape[-1]) if shape else (1, 1)
    canvas = Canvas(rows, rng, low, high + 0.0, literals)  # NumPy puts -0.0 below 0.0
    values = REGIMES[regime](canvas)
    return (values if regime == "generic" else canvas.confined(values)).reshape(shape)


@st.composite
def arrays(
    draw: st.DrawFn,
    shape: tuple[int, ...] | st.SearchStrategy[tuple[int, ...]],
    low: float = -1e3,
    high: float = 1e3,
) -> Values:
    """Float64 arrays from every regime, which shrink to generic values."""
    drawn_shape = shape if isinstance(shape, tuple) else draw(shape)
    regime = draw(st.sampled_from(list(REGIMES)))
    return fill(regime, drawn_shape, np.random.default_rng(draw(st.integers(0, 2**32))), low, high)
