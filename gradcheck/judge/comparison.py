"""The backward's slope beside the true one, along one direction."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.vectors import Direction, norm
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.slope import Claim, Slope


@dataclass(frozen=True)
class Comparison:
    """A claimed slope and a true one, and the sizes by which their difference is measured."""

    oracle: Oracle
    rtol: float
    direction: Direction
    claim: Claim
    slope: Slope

    @property
    def scale(self) -> float:
        """The size of the terms that add up to the slope."""
        return max(self.claim.size, abs(self.slope.left), abs(self.slope.right))

    @property
    def miss(self) -> float:
        """How far the claim lies from the nearer of the two sides."""
        return self.slope.miss(self.claim.value)

    @property
    def excess(self) -> float:
        """How far the claim lies outside the two sides."""
        return self.slope.distance(self.claim.value)

    @property
    def tolerance(self) -> float:
        """The part of the allowance that costs nothing to find."""
        precision = self.oracle.precision
        rounding = precision.agreement * (self.scale + precision.smallest)
        return rounding + self.rtol * self.scale + tolerances.MARGIN * self.slope.error

    @property
    def is_kink(self) -> bool:
        rounding = self.oracle.precision.agreement * self.scale
        return self.slope.gap > rounding + tolerances.MARGIN * self.slope.error

    @cached_property
    def length(self) -> float:
        """The largest entry of the direction, which converts gradients to slopes."""
        return max(float(np.abs(part).max(initial=0)) for part in self.direction.values())

    @property
    def output_scale(self) -> float:
        """The slope at which the output would change by its own size in one unit."""
        return self.oracle.point.output_size * self.length

    @property
    def gradient_scale(self) -> float:
        """The slope that the largest of all the gradients would give."""
        norms = map(norm, self.oracle.point.gradients.values())
        return max(filter(math.isfinite, norms), default=0) * self.length
