"""The truth at one point, by the best method that can run the forward."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.dtypes import coarsest, epsilon
from gradcheck.model.example import Example
from gradcheck.model.layer import Array, Layer
from gradcheck.model.tolerances import precision_of
from gradcheck.model.vectors import Direction, signed_like
from gradcheck.oracle.differences import Differences
from gradcheck.oracle.jumps import jump_in_count, jump_in_values
from gradcheck.oracle.point import Differentiator, Point, Pole
from gradcheck.oracle.richardson import OneStep, OrdinarySteps, Richardson
from gradcheck.oracle.screen import Screen
from gradcheck.oracle.slope import NO_CLAIM, NO_SLOPE, Claim, Slope
from gradcheck.precise import Leak, OverBudget
from gradcheck.precise.dual import Dual, NoisyDual

LARGE = 8000  # inputs; the search for a jump takes up to some thousand runs


class Formula(NamedTuple):
    """What the backward gives when it runs in mpmath, free of rounding."""

    gradients: dict[str, Array] | None = None  # None if it cannot run there, or is undefined
    is_undefined: bool = False  # as at 0 / 0
    narrowing: str = ""  # a dtype that the backward rounds through, and the forward does not


class Oracle:
    """Finds true slopes at one point: by mpmath, or by Richardson differences if precision leaks.

    It also keeps what its runs showed of the forward. It knows nothing of any other example.
    """

    def __init__(
        self,
        layer: Layer,
        point: Point,
        dtype: np.dtype[Any],
        screen: bool,
        is_guessed: bool = False,
    ) -> None:
        self.is_guessed = is_guessed  # nobody declared the dtype of the inputs
        self.layer = layer  # the point's layer is another if there is a reference forward
        self.point = point
        self.method = Screen.name  # until a stronger one is consulted
        self.precision = precision_of(dtype)  # the runs may find a coarser one
        self.forward_error = 0.0  # of the native forward, relative
        self.is_random = False  # two native runs differed
        self.leak = ""  # why the forward cannot run in mpmath
        self.defeats_screen = False
        self.is_solver = False  # it stops at a tolerance, or branches its way to an answer
        self.is_settled = False  # two float64 methods have proved a fault, without mpmath
        self.stopped_at = self.honoured = ""  # see `Observations`
        self.doubts_its_rules = False  # the precise run computed something else
        self._screen = Screen(point) if screen else None
        self._mpmath: Differences | None = Differences(point)
        self._noted: Differentiator | None = None

    @property
    def is_large(self) -> bool:
        """Whether mpmath would take seconds, and no search is made for a solver's jumps."""
        return self.point.size >= LARGE

    @property
    def is_narrow(self) -> bool:
        """Whether float64 has digits to spare for judging it."""
        return self.precision.epsilon > epsilon(np.dtype(float))

    @cached_property
    def in_float64(self) -> "Float64Oracle":
        return Float64Oracle(self)

    @property
    def forward_is_accurate(self) -> bool:
        """If not, the precise run may not even be of the same function."""
        return self._keeps_digits(self.forward_error)

    def screened(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope | None:
        """The screen's slope. None if it is off, or has no rule for something in the forward."""
        if self._screen is None:
            return None
        try:
            slope = self._screen.slope(direction, claim, inward)
        except Leak as leak:
            self._screen, self.defeats_screen = None, not isinstance(leak, Pole)
            return None
        if self._noted is None:
            self._note(self._screen)
        return slope

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        method = self._mpmath or self._richardson
        try:
            slope = method.slope(direction, claim, inward)
        except Pole:
            return NO_SLOPE
        except Leak as leak:
            self._mpmath, self.leak = None, "" if isinstance(leak, OverBudget) else str(leak)
            return self.slope(direction, claim, inward)
        if self._noted is not method:
            self.method = method.name
            self._note(method)
            if isinstance(method, Differences) and self._is_another_function(method):
                self._mpmath, self._screen, self.doubts_its_rules = None, None, True
                self.leak = "the precise forward differs from the native one, beyond any rounding"
                return self.slope(direction, claim, inward)
        return slope

    def confirm(self, direction: Direction, claim: Claim, inward: bool, first: Slope) -> Slope:
        """`first` again, from both sides and at a second step size, as Richardson's already is."""
        try:
            return self._mpmath.confirm(direction, claim, inward) if self._mpmath else first
        except Leak:  # the other side takes a branch that cannot run precisely
            return NO_SLOPE

    def elsewhere(self, example: Example, direction: Direction, claim: Claim = NO_CLAIM) -> Slope:
        """A quick slope at a neighbouring example."""
        for method in (Screen, Differences) if self._mpmath else (Richardson,):
            with suppress(Leak):
                return method(self.point.at(example)).slope(direction, claim)
        return NO_SLOPE

    def under_noise(
        self, example: Example, direction: Direction, claim: Claim, size: float, seed: int
    ) -> Slope:
        """The slope at a neighbouring example, if each operation had this relative error.

        The operations of a forward that leaks are out of reach, so they keep their own errors.
        """
        if self._mpmath:
            with suppress(Leak):
                return Differences(self.point.at(example)).noisy_slope(direction, claim, size, seed)
        return self.elsewhere(example, direction, claim)

    def turns_to_ordinary_steps(
        self, direction: Direction, claim: Claim, tiny: Slope, is_quick: bool = False
    ) -> bool:
        """Whether the forward proves to be a solver, whose slope under `tiny` steps is an artefact.

        If so, ordinary steps give all further slopes, at the accuracy that the forward really has.
        A quick look takes only native runs, and settles only a case where they bear the claim out.
        """
        if self.is_solver or not self.forward_is_accurate:
            return False
        ordinary, scale = self._ordinary, max(claim.size, abs(tiny.value))
        glance = ordinary.glance(direction)
        if abs(glance - tiny.value) * tolerances.DWARFS < tiny.miss(claim.value):
            wide = tiny  # as it is for nearly every real fault
        else:
            wide = ordinary.slope(direction, claim)
            wide = wide if wide.is_finite else ordinary.slope(direction, claim, inward=True)
        scale = max(scale, abs(wide.value))
        is_artefact = tiny.distance(wide.value) > tolerances.DWARFS * (wide.error + tiny.error)
        is_artefact &= wide.is_finite and wide.error < tolerances.ROUGH * scale
        rounding = self.precision.agreement * claim.size
        is_settled = is_artefact and wide.miss(claim.value) <= wide.error + rounding
        if is_quick and not (is_settled and wide.value):  # a slope of zero may be lost in rounding
            return False
        # The mismatch that a solver's tolerance leaves is small, so a gross one needs no search.
        if not is_settled and (is_artefact or tiny.miss(claim.value) < tolerances.BLIND * scale):
            ordinary.roughness = tolerances.MARGIN * self._jump(direction)
        if is_artefact or ordinary.roughness:
            self._mpmath, self._screen, self._richardson = None, None, ordinary
            self.is_solver, self.formula = True, Formula()
        return self.is_solver

    def is_settled_in_float64(self, direction: Direction, screened: Slope, miss: float) -> bool:
        """Whether native differences bear the screen out. If so, they give all further slopes."""
        witness = OneStep(self.point)
        discord = abs(witness.slope(direction, NO_CLAIM).value - screened.value)
        if discord * tolerances.MARGIN**2 < miss:
            self._mpmath, self._richardson, self._noted = None, witness, witness
            self.method, self.is_settled = witness.name, True
        return self.is_settled

    @cached_property
    def formula(self) -> Formula:
        if not self._mpmath:
            return Formula()
        return self._formula_by(Differences(replace(self.point, layer=self.layer)).exact_gradients)

    def _formula_by(
        self, run: Callable[[], tuple[dict[str, Array], np.dtype[Any] | None]]
    ) -> Formula:
        try:
            gradients, dtype = run()
        except Leak as leak:
            return Formula(is_undefined=isinstance(leak, Pole))
        narrowest = coarsest([dtype])
        is_defined = all(
            gradients[name].shape == x.shape and np.isfinite(gradients[name]).all()
            for name, x in self.point.values.items()
        )
        if self.is_guessed and narrowest.name == self.layer.contract.usual_dtype:
            self.precision = max(self.precision, precision_of(narrowest))
        narrowing = narrowest.name if epsilon(narrowest) > self.precision.epsilon else ""
        return Formula(gradients if is_defined else None, not is_defined, narrowing)

    @cached_property
    def forward_error_nearby(self) -> float:
        """As `forward_error`, at inputs that are not round. Zero if that is unknown."""
        point = self.point
        sizes = {k: np.abs(x).max(initial=0) or 1 for k, x in point.finite_values.items()}
        shifts = signed_like(point.values, point.example.seed)
        example = point.stepped({k: sizes[k] / tolerances.DWARFS * shifts[k] for k in sizes})
        with suppress(Leak):
            if native := point.nearby_outputs(example):
                point = replace(point, example=example, outputs=native)
                exact = Differences(point).noisy_outputs(0, 0)
                error = point.weigh(a - b for a, b in zip(native, exact))
                return error / point.output_size if error < point.output_size else 0.0
        return 0.0

    @cached_property
    def _richardson(self) -> Richardson:
        return Richardson(self.point)

    @cached_property
    def _ordinary(self) -> OrdinarySteps:
        return OrdinarySteps(self.point)

    def _jump(self, direction: Direction) -> float:
        """The forward's own error, if it is more than rounding and yet small. Else zero."""
        if self.is_large:
            return 0.0
        point, find = self.point, jump_in_count if self._mpmath else jump_in_values
        # The slowest entry sets the count of iterations, and `direction` may not move that one.
        # So all entries also head for each end of their domain, where they arrive together.
        values = {name: x for name, x in point.finite_values.items() if x.size}
        ways = [{k: point.domains[k].span[end] - x for k, x in values.items()} for end in (0, 1)]
        ways = [way for way in ways if any(part.any() for part in way.values())]
        low, high = (k * point.output_size for k in (self.precision.stability, tolerances.ROUGH))
        jumps = (find(point, each) for each in (direction, *ways))
        jump = next(filter(None, jumps), 0.0)
        return jump if low < jump < high else 0.0

    def _note(self, method: Differentiator) -> None:
        self._noted = method
        self.stopped_at = self.stopped_at or method.seen.stopped_at
        self.honoured = self.honoured or method.seen.honoured
        self.precision = max(self.precision, precision_of(coarsest([method.seen.coarsest])))
        self.forward_error = self._error_beside(self.point.outputs, method.outputs)
        if not self.forward_is_accurate:
            point = self.point
            first, second = (point.nearby_outputs(point.example) for _ in range(2))
            if first and second:
                self.is_random = not self._keeps_digits(self._error_beside(first, second))

    def _is_another_function(self, precise: Differences) -> bool:
        """Whether the native forward is further from the precise one than rounding can put it."""
        if self.forward_is_accurate or self.is_random:
            return False
        size = self.precision.agreement
        gap = self.point.weigh(y - exact for y, exact in zip(self.point.outputs, precise.outputs))
        for seed, sign in itertools.product(range(2), (1, -1)):
            try:
                nudged = Differences(self.point.at(self.point.nudged(sign * size, seed)))
                noisy = nudged.noisy_outputs(sign * size, seed)
            except Leak:  # rounding alone takes it out of its domain
                return False
            shift = self.point.weigh(y - exact for y, exact in zip(noisy, precise.outputs))
            if not shift * tolerances.MARGIN < gap:
                return False
        return not precise.leaves_range(self.precision)

    def _keeps_digits(self, error: float) -> bool:
        return error <= math.pow(self.precision.epsilon, tolerances.DIGITS_KEPT)

    def _error_beside(self, native: Sequence[Array], outputs: list[Array]) -> float:
        """How far the native outputs lie from the others, relatively."""
        point = self.point
        difference = point.weigh(y - other for y, other in zip(native, outputs))
        if not difference:
            return 0.0
        size = point.output_size
        if difference > size * self.precision.stability:
            size += point.weigh(np.array(self.precision.underflow) for _ in point.dy)
        return difference / size if math.isfinite(difference) else math.inf


class Float64Oracle(Oracle):
    """Answers what another oracle would ask of mpmath, once its screen has run, in float64."""

    def __init__(self, full: Oracle) -> None:
        super().__init__(full.layer, full.point, np.dtype(float), True, full.is_guessed)
        self.precision, self.forward_error = full.precision, full.forward_error

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        return self.screened(direction, claim, inward) or NO_SLOPE

    def elsewhere(self, example: Example, direction: Direction, claim: Claim = NO_CLAIM) -> Slope:
        with suppress(Leak):
            return Screen(self.point.at(example)).slope(direction, claim)
        return NO_SLOPE

    def under_noise(
        self, example: Example, direction: Direction, claim: Claim, size: float, seed: int
    ) -> Slope:
        with suppress(Leak):
            noise = NoisyDual(size, seed, rounds_values=True)
            slope = Screen(self.point.at(example)).noisy_slope(direction, noise)
            return Slope(slope, slope)
        return NO_SLOPE

    @cached_property
    def formula(self) -> Formula:
        """A backward in float64 has no digits to spare, so it gets errors in their place.

        A formula that loses its digits then changes grossly, and a wrong one stays as it is.
        """
        arithmetic = Dual() if self.is_narrow else NoisyDual(self.precision.agreement, 0, True)
        return self._formula_by(
            lambda: replace(self.point, layer=self.layer).formula_in(arithmetic)
        )
