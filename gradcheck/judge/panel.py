"""The oracles for one example: the screen first, then mpmath, and Richardson if that leaks."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gradcheck.judge.precision import forward_error, precision_of
from gradcheck.layer import Array, Layer
from gradcheck.oracle.differences import Differences
from gradcheck.oracle.point import NO_SLOPE, Claim, Direction, Oracle, Point, Pole, Slope
from gradcheck.oracle.richardson import Richardson
from gradcheck.oracle.screen import Screen
from gradcheck.precise import Interpreter, Leak, OverBudget
from gradcheck.spec.dtypes import coarsest, epsilon


@dataclass
class History:
    """What earlier examples taught about one layer."""

    interpreter: Interpreter = field(default_factory=Interpreter)
    has_kinks: bool = False
    is_random: bool = False  # two native runs of one example differed
    screen_fails: bool = False
    forward_leak: str = ""
    backward_leak: str | None = None  # None until it has been tried


class Panel:
    def __init__(
        self, layer: Layer, point: Point, dtype: np.dtype[Any], history: History, screen: bool
    ) -> None:
        self.layer = layer  # the point's layer is another if there is a reference forward
        self.point = point
        self.history = history
        self.screen: Screen | None = Screen(point) if screen and not history.screen_fails else None
        self.oracle: Oracle = Differences(point)
        self.method = Screen.name  # until the oracle is consulted
        self.dtype = dtype  # the working precision, which the oracles may find to be coarser
        self.precision = precision_of(dtype)
        self.forward_error = 0.0
        self.narrowing = ""  # a dtype that the backward rounds through, and the forward does not
        self.formula_is_undefined = False  # in mpmath, as at 0 / 0
        self._noted: Oracle | None = None

    def screened(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope | None:
        """None if the screen is off, or has no rule for something in the forward."""
        if self.screen is None:
            return None
        try:
            slope = self.screen.slope(direction, claim, inward)
        except Leak as leak:
            self.screen, self.history.screen_fails = None, not isinstance(leak, Pole)
            return None
        if self._noted is None:
            self._note(self.screen)
        return slope

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        try:
            slope = self.oracle.slope(direction, claim, inward)
        except Pole:
            return NO_SLOPE
        except Leak as leak:
            if not isinstance(leak, OverBudget):
                self.history.forward_leak = self.history.forward_leak or str(leak)
            self.oracle = Richardson(self.point)
            slope = self.oracle.slope(direction, claim, inward)
        if self._noted is not self.oracle:
            self.method = self.oracle.name
            self._note(self.oracle)
        return slope

    def confirm(
        self, direction: Direction, claim: Claim, inward: bool, first: Slope | None = None
    ) -> Slope:
        """The slope from both sides and at a second step size, which Richardson's already is."""
        first = first or self.slope(direction, claim, inward)
        if not isinstance(self.oracle, Differences):
            return first
        try:
            return self.oracle.confirm(direction, claim, inward)
        except Leak:  # the other side takes a branch that cannot run precisely
            return NO_SLOPE

    def elsewhere(self, point: Point, direction: Direction, claim: Claim, quick: bool) -> Slope:
        """The slope at a neighbouring point. If `quick`, the screen's will do."""
        kinds = [Screen] * (quick and isinstance(self.oracle, Differences)) + [type(self.oracle)]
        for kind in kinds:
            try:
                return kind(point).slope(direction, claim)
            except Leak:
                continue
        return NO_SLOPE

    @cached_property
    def exact_gradients(self) -> dict[str, Array] | None:
        """The backward's own result in high precision, if it can run there."""
        if not isinstance(self.oracle, Differences):
            return None
        try:
            gradients, dtype = Differences(replace(self.point, layer=self.layer)).exact_gradients()
        except OverBudget:
            return None
        except Pole:
            self.formula_is_undefined = True
            return None
        except Leak as leak:
            self.history.backward_leak = str(leak)
            return None
        self.history.backward_leak = self.history.backward_leak or ""
        if dtype is not None and epsilon(coarsest([dtype])) > self.precision.epsilon:
            self.narrowing = dtype.name
        usable = all(
            gradients[name].shape == x.shape and np.isfinite(gradients[name]).all()
            for name, x in self.point.values.items()
        )
        self.formula_is_undefined = not usable
        return gradients if usable else None

    @property
    def forward_is_accurate(self) -> bool:
        """If not, the precise run may not even be of the same function."""
        return self.forward_error <= math.sqrt(self.precision.epsilon)

    def backward_is_opaque(self) -> bool:
        if self.history.backward_leak is None:
            return self.exact_gradients is None
        return bool(self.history.backward_leak) or not isinstance(self.oracle, Differences)

    def _note(self, oracle: Oracle) -> None:
        self._noted = oracle
        self.dtype = coarsest([self.dtype, oracle.coarsest])
        self.precision = precision_of(self.dtype)
        self.forward_error = forward_error(self.point, oracle.outputs, self.precision)
        if not self.forward_is_accurate and (
            again := self.point.nearby_outputs(self.point.example)
        ):
            change = forward_error(self.point, again, self.precision)
            self.history.is_random |= change > math.sqrt(self.precision.epsilon)
