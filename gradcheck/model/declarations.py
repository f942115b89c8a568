"""Declarations of the inputs that an audit generates."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.model.dims import axes_in, parse_dims
from gradcheck.model.dtypes import float_dtype
from gradcheck.model.layer import Array

__tracebackhide__ = True  # for pytest, a malformed declaration lies in the user's line

UNBOUNDED = 1e3


@dataclass(frozen=True)
class Floats:
    """A differentiable array whose entries vary freely within bounds."""

    dims: tuple[str, ...]
    min: float | None = None
    max: float | None = None
    dtype: np.dtype[Any] = np.dtype("float64")  # noqa: RUF009

    @property
    def span(self) -> tuple[float, float]:
        """The range that values are drawn from."""
        low, high = self.min, self.max
        if low is None:
            low = -UNBOUNDED if high is None or high > -UNBOUNDED else 2 * high
        if high is None:
            high = UNBOUNDED if low < UNBOUNDED else 2 * low
        return max(low, -1e300), min(high, 1e300)  # so that their difference is finite

    def constrain(self, values: Array) -> Array:
        """Turn freely drawn values into valid ones."""
        return values

    def tangent(self, direction: Array, values: Array) -> Array:
        """Turn any direction into one along which `values` stay valid."""
        return direction

    def admits(self, values: Array) -> bool:
        return bool(
            (self.min is None or (values >= self.min).all())
            and (self.max is None or (values <= self.max).all())
        )

    def step(self, values: Array, change: Array) -> Array:
        """Move `values` by as much of `change` as keeps them valid."""
        moved = np.asarray(values + change)
        return moved if self.admits(moved) else np.asarray(np.clip(moved, self.min, self.max))


class Structured(Floats):
    """Floats whose entries constrain each other."""

    def step(self, values: Array, change: Array) -> Array:
        change = self.tangent(change, values)
        moves = (values + change / 4**halvings for halvings in range(30))
        return next(filter(self.admits, moves), values)


class Simplex(Structured):
    def admits(self, values: Array) -> bool:
        return bool((values > 0).all())

    def constrain(self, values: Array) -> Array:
        weights = np.exp(np.maximum(values - values.max(-1, keepdims=True), -12))
        normalised: Array = weights / weights.sum(-1, keepdims=True)
        return normalised

    def tangent(self, direction: Array, values: Array) -> Array:
        # Mass passes between neighbours. Short mantissas make each row sum to exactly zero.
        mantissa, exponent = np.frexp(direction)
        flow = np.asarray(np.ldexp(mantissa.astype(np.float32).astype(float), exponent))
        net: Array = flow - np.roll(flow, 1, axis=-1)
        return net


class PositiveDefinite(Structured):
    def admits(self, values: Array) -> bool:
        return bool((np.linalg.eigvalsh(values.astype(float)) > 0).all())

    def constrain(self, values: Array) -> Array:
        factor = np.clip(values, -30, 30)
        gram = factor @ factor.mT / values.shape[-1]
        ridge = 1 + 1e-3 * np.abs(gram).max(initial=0)  # keeps it definite in any dtype
        return np.asarray((gram + gram.mT) / 2 + ridge * np.eye(values.shape[-1]))

    def tangent(self, direction: Array, values: Array) -> Array:
        return np.asarray(direction + direction.mT)


@dataclass(frozen=True)
class Indices:
    """An integer array with values in range(below)."""

    dims: tuple[str, ...]
    below: str


@dataclass(frozen=True)
class OneHot:
    """A constant array of zeros with a single one along its last axis."""

    dims: tuple[str, ...]
    dtype: np.dtype[Any]

    def drawn(self, shape: Sequence[int], rng: np.random.Generator) -> Array:
        return np.eye(shape[-1], dtype=self.dtype)[rng.integers(shape[-1], size=shape[:-1])]


class Mask(OneHot):
    """A constant array of zeros and ones. Each row has both, since either may hide."""

    def drawn(self, shape: Sequence[int], rng: np.random.Generator) -> Array:
        mask = rng.random(shape) < 0.5
        mask[..., -1], mask[..., 0] = False, True
        return rng.permuted(mask, axis=-1).astype(self.dtype)


class Integers(OneHot):
    """A constant array of small whole numbers, of either sign."""

    def drawn(self, shape: Sequence[int], rng: np.random.Generator) -> Array:
        return rng.integers(-3, 4, shape, self.dtype)


@dataclass(frozen=True)
class Derived:
    """A value computed from other inputs and axis lengths, which it takes by name."""

    function: Callable[..., Any]
    needs: tuple[str, ...]
    differentiable: bool


Declaration = Floats | Indices | OneHot | Derived


def floats(
    dims: str, min: float | None = None, max: float | None = None, dtype: Any = "float64"
) -> Floats:
    """A differentiable array. `dims` names its axes; an open bound means |x| <= 1000."""
    for bound in (min, max):
        if bound is not None and (not isinstance(bound, Real) or math.isnan(bound)):
            raise UsageError(f"floats({dims!r}) has the bound {bound!r}. Give a number or None.")
    if min is not None and max is not None and min > max:
        raise UsageError(f"floats({dims!r}) has min={min} above max={max}. Swap them.")
    if min == math.inf or max == -math.inf:
        raise UsageError(f"floats({dims!r}) has no finite value in its bounds. Flip the sign.")
    low, high = (None if end is None or math.isinf(end) else float(end) for end in (min, max))
    return Floats(parse_dims(dims), low, high, float_dtype(dtype))


def indices(dims: str, below: str | int) -> Indices:
    """An integer array whose values lie below a number, or the length of the axis named."""
    if not (isinstance(below, str) or (isinstance(below, int | np.integer) and below > 0)):
        raise UsageError(
            f"indices({dims!r}) has below={below!r}. Name an axis, or give a whole number above 0."
        )
    axes_in([str(below)])
    return Indices(parse_dims(dims), str(below))


def simplex(dims: str, dtype: Any = "float64") -> Floats:
    """Positive rows that sum to one, differentiated along the simplex only."""
    return Simplex(_with_last_axis("simplex", dims), dtype=float_dtype(dtype))


def positive_definite(dims: str, dtype: Any = "float64") -> Floats:
    """Symmetric positive-definite matrices, differentiated along symmetric directions only."""
    axes = parse_dims(dims)
    if len(axes) < 2 or axes[-1] != axes[-2]:
        raise UsageError(f'positive_definite({dims!r}) is not square. End it in "n n".')
    return PositiveDefinite(axes, dtype=float_dtype(dtype))


def one_hot(dims: str, dtype: Any = "float64") -> OneHot:
    """A target with a single one along its last axis. It is not differentiated."""
    return OneHot(_with_last_axis("one_hot", dims), float_dtype(dtype))


def derived(function: Callable[..., Any], *, differentiable: bool = False) -> Derived:
    """A value made by `function`, whose parameters name axes or earlier inputs."""
    if not callable(function):
        raise UsageError(f"derived({function!r}) needs a function, as in derived(lambda n: 2 * n).")
    return Derived(function, tuple(inspect.signature(function).parameters), differentiable)


def _with_last_axis(kind: str, dims: str) -> tuple[str, ...]:
    if not (axes := parse_dims(dims)):
        raise UsageError(f'{kind}("") has no axis for the classes. Name one, as in "batch k".')
    return axes


def is_strategy(value: object) -> bool:
    """Told without importing Hypothesis, which `check` has no need of."""
    return any(kind.__name__ == "SearchStrategy" for kind in type(value).__mro__)


def is_generated(value: object) -> bool:
    """Whether an audit makes this input's values, so that it has none of its own."""
    return isinstance(value, Declaration) or is_strategy(value)
