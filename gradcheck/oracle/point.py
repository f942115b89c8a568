"""The scalar <dy, forward(x)> at one example, which the oracle differentiates."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from gradcheck.model import running
from gradcheck.model.declarations import Floats
from gradcheck.model.dtypes import is_real
from gradcheck.model.example import Example
from gradcheck.model.layer import Array, Inputs, Layer
from gradcheck.model.vectors import Direction, signed_like, weighted_norm
from gradcheck.oracle.slope import Claim, Slope
from gradcheck.precise import Arithmetic, Leak, Multiprecision, Observations, Patcher, constant

T = TypeVar("T")


class Pole(Leak):
    """The point is exactly singular, and only rounding let the native run through."""


@dataclass(frozen=True)
class Point:
    """An example with the results of its native run, and the ways to run the forward near it."""

    layer: Layer
    example: Example
    domains: Mapping[str, Floats]  # of the differentiated inputs
    outputs: list[Array]  # of the native run
    gradients: Mapping[str, Array]  # of the native run
    patcher: Patcher
    budget: float = math.inf  # the numbers that one run in mpmath may compute
    honours_stops: bool = False  # whether the gradients that the user's code stops are meant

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

    def nudged(self, error: float, seed: int) -> Example:
        """The example with relative errors of about this size in its inputs."""
        factors = signed_like(self.values, self.example.seed + seed)
        return self.stepped({k: error * x * factors[k] for k, x in self.finite_values.items()})

    @property
    def size(self) -> int:
        """The count of numbers that are differentiated."""
        return sum(x.size for x in self.values.values())

    def nearby_outputs(self, example: Example) -> list[Array] | None:
        """The native outputs at another example, if they can be compared with these."""
        outputs = running.try_forward(self.layer, example)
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
            return running.outputs(self.layer, inputs, self.example.seed)

        outputs, seen = self._interpret(arithmetic, forward)
        if not self.fits(outputs):
            raise Leak("the precise run gave outputs of another shape")
        return outputs, seen

    def observed(self, arithmetic: Arithmetic) -> Observations:
        """What a forward does, with no native run to compare it with."""
        inputs = partial(self._lifted, arithmetic, {}, 0)
        return self._interpret(arithmetic, lambda: running.outputs(self.layer, inputs(), 0))[1]

    def pull_back_lifted(self, arithmetic: Arithmetic) -> tuple[Mapping[str, Any], Observations]:
        """The layer's own backward, free of rounding."""

        def pull_back() -> Mapping[str, Any]:
            _, pullback = running.run(
                self.layer, self._lifted(arithmetic, {}, 0), self.example.seed
            )
            return pullback([arithmetic.lift(dy) for dy in self.example.dy])

        return self._interpret(arithmetic, pull_back)

    def formula_in(self, arithmetic: Arithmetic) -> tuple[dict[str, Array], np.dtype[Any] | None]:
        """What the backward gives in this arithmetic, and the dtype that it rounds through."""
        gradients, seen = self.pull_back_lifted(arithmetic)
        return {
            name: np.zeros_like(x)
            if gradients.get(name) is None
            else arithmetic.lower(gradients[name])
            for name, x in self.values.items()
        }, seen.coarsest

    def _lifted(self, arithmetic: Arithmetic, direction: Direction, step_bits: int) -> Inputs:
        inputs = {}
        for name, value in self.example.inputs.items():
            # A random mask may be drawn in memory order, so that order must be the native run's.
            layout = self.example.layouts.get(name)
            if name in self.domains:
                value = running.fresh(value, layout) if layout else value
                inputs[name] = arithmetic.lift(value, direction.get(name), step_bits)
            else:
                inputs[name] = _as_constant(running.fresh(value, layout))
        return inputs

    def _interpret(self, arithmetic: Arithmetic, body: Callable[[], T]) -> tuple[T, Observations]:
        try:
            budget = self.budget if isinstance(arithmetic, Multiprecision) else math.inf
            return self.patcher.run(arithmetic, body, self._rehearse, budget, self.honours_stops)
        except Leak:
            raise
        except (np.linalg.LinAlgError, ZeroDivisionError) as failure:
            raise Pole(str(failure)) from None
        except running.LAYER_FAILURES as failure:
            # The native run worked, so this is a limit of ours and no fault of the layer's.
            raise Leak(f"the precise run raised {running.describe(failure)}") from failure

    def _rehearse(self) -> None:
        _, pullback = running.run(self.layer, running.fresh_inputs(self.example), self.example.seed)
        # A broken or absent backward is not the oracle's concern.
        with suppress(*running.LAYER_FAILURES):
            pullback([running.fresh(dy) for dy in self.example.dy])


class Differentiator(ABC):
    """One method of finding slopes at a point. It raises `Leak` if it cannot run the forward."""

    name: str

    def __init__(self, point: Point) -> None:
        self.point = point
        self.outputs = point.outputs  # as this method sees them, once it has run
        self.seen = Observations()  # in its run of the forward

    @abstractmethod
    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        """May stop short once it agrees with `claim`. If `inward`, steps forwards only."""


def _as_constant(value: Any) -> Any:
    """A native float array could not store a lifted value, nor take its `dot` with one."""
    return constant(value) if isinstance(value, np.ndarray) and is_real(value.dtype) else value
