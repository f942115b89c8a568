"""The scalar <dy, forward(x)> at one example, which every oracle differentiates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from gradcheck.example import Example
from gradcheck.layer import Array, Inputs, Layer
from gradcheck.oracle import native
from gradcheck.precise import Arithmetic, Interpreter, Leak, Multiprecision, Observations, constant
from gradcheck.spec.declarations import Floats
from gradcheck.spec.dtypes import is_real

T = TypeVar("T")
Direction: TypeAlias = Mapping[str, Array]


BLOCK = 2**14


class Pole(Leak):
    """The point is exactly singular, and only rounding let the native run through."""


class Claim(NamedTuple):
    """What a gradient says that the slope is, and the size of the terms that add up to it."""

    value: float
    size: float


@dataclass(frozen=True)
class Slope:
    """The derivative along a direction, from either side. The two differ at a kink."""

    left: float
    right: float
    error: float = 0.0  # the oracle's own
    split_ties: int | None = None  # the ties that the direction breaks; None if unknown

    @property
    def value(self) -> float:
        return self.left / 2 + self.right / 2

    @property
    def gap(self) -> float:
        return abs(self.right - self.left)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.left + self.right + self.error)

    def distance(self, claimed: float) -> float:
        """How far outside the two sides `claimed` lies."""
        low, high = sorted((self.left, self.right))
        return max(low - claimed, claimed - high, 0.0) if math.isfinite(claimed) else math.inf

    def miss(self, claimed: float) -> float:
        """How far from the nearer side `claimed` lies."""
        return min(abs(claimed - self.left), abs(claimed - self.right))


NO_SLOPE = Slope(math.nan, math.nan)
NO_CLAIM = Claim(math.nan, 0.0)


@dataclass(frozen=True)
class Point:
    layer: Layer
    example: Example
    domains: Mapping[str, Floats]  # of the differentiated inputs
    outputs: list[Array]  # of the native run
    interpreter: Interpreter
    budget: float = math.inf  # the numbers that one run in mpmath may compute

    @cached_property
    def dy(self) -> list[Array]:
        return [np.asarray(dy, float) for dy in self.example.dy]

    @cached_property
    def values(self) -> dict[str, Array]:
        return {name: np.asarray(self.example.inputs[name], float) for name in self.domains}

    @cached_property
    def finite_values(self) -> dict[str, Array]:
        """With zeros for infinities, such as those of a mask, which no step should scale by."""
        return {name: np.where(np.isfinite(x), x, 0) for name, x in self.values.items()}

    @cached_property
    def magnitude(self) -> float:
        """The largest input, or 1."""
        return max(float(np.abs(x).max(initial=1)) for x in self.finite_values.values())

    @cached_property
    def output_size(self) -> float:
        return self.weigh(self.outputs)

    def weigh(self, outputs: Iterable[Array]) -> float:
        """The size of the terms of <dy, outputs>."""
        return math.hypot(*(weighted_norm(dy, y) for dy, y in zip(self.dy, outputs)))

    def stepped(self, change: Direction) -> Example:
        """A neighbouring example, in the dtypes and within the domains of this one."""
        inputs = dict(self.example.inputs)
        for name, step in change.items():
            domain = self.domains[name]
            moved = domain.step(self.values[name], step).astype(inputs[name].dtype)
            if domain.admits(moved.astype(float)):  # rounding to the dtype may cross a bound
                inputs[name] = moved
        return replace(self.example, inputs=inputs)

    def nearby_outputs(self, example: Example) -> list[Array] | None:
        """The native outputs at another example, if they can be compared with these."""
        outputs = native.try_forward(self.layer, example)
        if outputs is None or not self.fits(outputs):
            return None
        return [np.asarray(y, float) for y in outputs]

    def fits(self, outputs: Iterable[Any]) -> bool:
        return [getattr(y, "shape", ()) for y in outputs] == [y.shape for y in self.outputs]

    def at(self, example: Example) -> "Point":
        return replace(self, example=example)

    def run_lifted(
        self, arithmetic: Arithmetic, direction: Direction, step_bits: int = 0
    ) -> tuple[list[Any], Observations]:
        """The forward at x + direction * 2**-step_bits."""

        def forward() -> list[Any]:
            inputs = self._lifted(arithmetic, direction, step_bits)
            return native.outputs(self.layer, inputs, self.example.seed)

        outputs, seen = self._interpret(arithmetic, forward)
        if not self.fits(outputs):
            raise Leak("the precise run gave outputs of another shape")
        return outputs, seen

    def pull_back_lifted(
        self, arithmetic: Multiprecision
    ) -> tuple[Mapping[str, Any], Observations]:
        """The layer's own backward, free of rounding."""

        def pull_back() -> Mapping[str, Any]:
            _, pullback = native.run(self.layer, self._lifted(arithmetic, {}, 0), self.example.seed)
            return pullback([arithmetic.lift(dy) for dy in self.example.dy])

        return self._interpret(arithmetic, pull_back)

    def _lifted(self, arithmetic: Arithmetic, direction: Direction, step_bits: int) -> Inputs:
        inputs = {}
        for name, value in self.example.inputs.items():
            # A random mask may be drawn in memory order, so that order must be the native run's.
            layout = self.example.layouts.get(name)
            if name in self.domains:
                value = native.fresh(value, layout) if layout else value
                inputs[name] = arithmetic.lift(value, direction.get(name), step_bits)
            else:
                inputs[name] = _as_constant(native.fresh(value, layout))
        return inputs

    def _interpret(self, arithmetic: Arithmetic, body: Callable[[], T]) -> tuple[T, Observations]:
        try:
            budget = self.budget if isinstance(arithmetic, Multiprecision) else math.inf
            return self.interpreter.run(arithmetic, body, self._rehearse, budget)
        except Leak:
            raise
        except (np.linalg.LinAlgError, ZeroDivisionError) as failure:
            raise Pole(str(failure)) from None
        except native.LAYER_FAILURES as failure:
            # The native run worked, so this is a limit of ours and no fault of the layer's.
            raise Leak(f"the precise run raised {native.describe(failure)}") from failure

    def _rehearse(self) -> None:
        _, pullback = native.run(self.layer, native.fresh_inputs(self.example), self.example.seed)
        # A broken or absent backward is not the oracle's concern.
        with suppress(*native.LAYER_FAILURES):
            pullback([native.fresh(dy) for dy in self.example.dy])


class Oracle(ABC):
    """Differentiates a point. Each raises `Leak` if it cannot run the forward."""

    name: str

    def __init__(self, point: Point) -> None:
        self.point = point
        self.outputs = point.outputs  # as the oracle sees them, once it has run
        self.coarsest: np.dtype[Any] | None = None  # the forward rounds through this

    @abstractmethod
    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        """May stop short once it agrees with `claim`. If `inward`, steps forwards only."""


def _as_constant(value: Any) -> Any:
    """A native float array could not store a lifted value, nor take its `dot` with one."""
    return constant(value) if isinstance(value, np.ndarray) and is_real(value.dtype) else value


def dot(first: Array, second: Array) -> float:
    return float(first.ravel() @ second.ravel())


def unit(like: Array, flat_index: int) -> Array:
    """The direction that moves one entry."""
    direction = np.zeros(like.shape)
    direction.flat[flat_index] = 1
    return direction


def negated(direction: Direction) -> Direction:
    return {name: -part for name, part in direction.items()}


def weighted_norm(weights: Array, values: Array) -> float:
    """The norm of their product, in blocks that stay in the cache."""
    if weights.size <= BLOCK or weights.shape != values.shape:
        return norm(weights * values)
    weights, values = weights.ravel(), values.ravel()
    blocks = (slice(start, start + BLOCK) for start in range(0, weights.size, BLOCK))
    return math.hypot(*(norm(weights[block] * values[block]) for block in blocks))


def norm(values: Array) -> float:
    """The Euclidean norm, without overflow or underflow in its squares."""
    squares = dot(values, values)
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    largest = float(np.abs(values).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * norm(values / largest)
