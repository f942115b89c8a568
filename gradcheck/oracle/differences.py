"""Finite differences of the forward in mpmath, with a step too small to leave a trace."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.tolerances import Precision
from gradcheck.model.vectors import Direction, negated
from gradcheck.oracle.point import Differentiator, Point
from gradcheck.oracle.slope import NO_SLOPE, Claim, Slope
from gradcheck.precise import Leak, Multiprecision, Noisy, Observations

STEP_BITS = 100  # the step is 2**-100 of the inputs
GUARD_BITS = 128  # float64's 53, and the rest for cancellation within the forward
WORD = 64  # precisions are rounded up to this, so that runs can be shared
MAX_SIZE = 400_000  # inputs and outputs; a run takes about 1.4 kB for each


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of mpmath numbers hold no cycles, yet would set off one collection after another."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Evaluation(NamedTuple):
    total: Any  # <dy, forward>, as an mpmath number
    seen: Observations


class Differences(Differentiator):
    name = "mpmath"

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        self._at_point: dict[int, Evaluation] = {}
        self._arithmetics: dict[int, Multiprecision] = {}  # which keep what was frozen
        self._dy: dict[int, list[Any]] = {}

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        bits = self._bits(self._step_bits, claim.size)
        slope = self._difference(direction, self._step_bits, bits, both_sides=False)
        if slope.split_ties and not inward:
            slope = self._difference(direction, self._step_bits, bits, both_sides=True, right=slope)
        return slope

    def confirm(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        """Both sides at two step sizes. A jump or a vertical tangent does not converge."""
        coarse, fine = (
            self._difference(direction, step, self._bits(step, claim.size) + extra, not inward)
            for step, extra in ((self._step_bits, 0), (2 * self._step_bits, GUARD_BITS))
        )
        change = max(abs(fine.left - coarse.left), abs(fine.right - coarse.right))
        if not fine.is_finite or max(abs(fine.left), abs(fine.right)) > tolerances.DIVERGENCE * (
            max(abs(coarse.left), abs(coarse.right)) + coarse.error
        ):
            return NO_SLOPE
        return replace(fine, error=fine.error + change)

    def noisy_slope(self, direction: Direction, claim: Claim, size: float, seed: int) -> Slope:
        """The slope of the forward when each of its operations has this relative error."""
        step_bits = self._step_bits
        arithmetic = Noisy(self._bits(step_bits, claim.size), size, seed)
        base, moved = (self._run(arithmetic, d, step_bits)[0].total for d in ({}, direction))
        slope = float((moved - base) * 2**step_bits)
        return Slope(slope, slope)

    def noisy_outputs(self, size: float, seed: int) -> list[Array]:
        arithmetic = Noisy(2 * WORD, size, seed)
        return [arithmetic.lower(y) for y in self._run(arithmetic, {}, 0)[1]]

    def leaves_range(self, precision: Precision) -> bool:
        """Whether some value of the forward would underflow or overflow in this precision."""
        arithmetic = Noisy(2 * WORD, 0, 0)
        self._run(arithmetic, {}, 0)
        return arithmetic.smallest < precision.underflow or arithmetic.largest > precision.largest

    def central(self, direction: Direction) -> float:
        """The central difference, with precision raised until float64 has no bit in doubt."""
        for depth in (WORD, 6 * WORD, 34 * WORD):
            bits = self._bits(self._step_bits, self.point.output_size) + depth
            self._base(bits)
            above, below = (
                self._evaluate(towards, self._step_bits, bits)
                for towards in (direction, negated(direction))
            )
            slope = float((above.total - below.total) * 2 ** (self._step_bits - 1))
            if self._noise(self._step_bits, bits) <= abs(slope) * 2**-60:
                break
        return slope

    @_collector_paused()
    def exact_gradients(self) -> tuple[dict[str, Array], np.dtype[Any] | None]:
        """What the backward's formula gives with no rounding, and the dtype it rounds through."""
        bits = self._arithmetic(self._bits(self._step_bits, self.point.output_size)).bits
        return self.point.formula_in(Multiprecision(bits))  # it freezes values of its own

    @cached_property
    def _step_bits(self) -> int:
        """Small enough to stay clear of zero, even for the product of two tiny inputs."""
        smallest = min(np.abs(x).min(initial=1, where=x != 0) for x in self.point.values.values())
        return STEP_BITS - 2 * math.frexp(smallest)[1] + 2

    def _bits(self, step_bits: int, size: float) -> int:
        """Enough to see a slope of this size beneath the outputs, and a step beneath the inputs."""
        depth = math.frexp(self.point.output_size)[1] - math.frexp(size)[1] if size else 16
        depth = min(max(depth, 0), 256) + max(math.frexp(self.point.magnitude)[1] - 12, 0)
        return WORD * math.ceil((step_bits + GUARD_BITS + depth) / WORD)

    def _noise(self, step_bits: int, bits: int) -> float:
        return math.ldexp(self.point.output_size, step_bits - bits + 16)

    def _difference(
        self,
        direction: Direction,
        step_bits: int,
        bits: int,
        both_sides: bool,
        right: Slope | None = None,
    ) -> Slope:
        base = self._base(bits)

        def side(sign: int) -> Slope:
            moved = self._evaluate(direction if sign > 0 else negated(direction), step_bits, bits)
            slope = sign * float((moved.total - base.total) * 2**step_bits)
            split_ties = abs(base.seen.ties - moved.seen.ties)
            return Slope(slope, slope, self._noise(step_bits, bits), split_ties)

        right = right or side(1)
        if not both_sides:
            return right
        left = side(-1)
        split_ties = max(left.split_ties or 0, right.split_ties or 0)
        return replace(right, left=left.left, split_ties=split_ties)

    def _base(self, bits: int) -> Evaluation:
        if bits not in self._at_point:
            self._at_point[bits] = self._evaluate({}, 0, bits)
        return self._at_point[bits]

    def _evaluate(self, direction: Direction, step_bits: int, bits: int) -> Evaluation:
        arithmetic = self._arithmetic(bits)
        evaluation, outputs = self._run(arithmetic, direction, step_bits)
        if not direction:
            self.outputs = [arithmetic.lower(y) for y in outputs]
            self.seen = evaluation.seen
        return evaluation

    @_collector_paused()
    def _run(
        self, arithmetic: Multiprecision, direction: Direction, step_bits: int
    ) -> tuple[Evaluation, list[Any]]:
        outputs, seen = self.point.run_lifted(arithmetic, direction, step_bits)
        if (bits := arithmetic.bits) not in self._dy:
            self._dy[bits] = [w for dy in self.point.dy for w in arithmetic.elements(dy).flat]
        values = [value for y in outputs for value in arithmetic.elements(y).flat]
        return Evaluation(arithmetic.context.fdot(self._dy[bits], values), seen), outputs

    def _arithmetic(self, bits: int) -> Multiprecision:
        size = sum(x.size for x in (*self.point.values.values(), *self.point.outputs))
        if size > MAX_SIZE:
            raise Leak(f"{size:,} inputs and outputs are past mpmath's limit of {MAX_SIZE:,}")
        return self._arithmetics.setdefault(bits, Multiprecision(bits))
