"""The backward's slope beside the true one, along one direction."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gradcheck.judge.panel import Panel
from gradcheck.layer import Array
from gradcheck.oracle.point import Claim, Direction, Slope, dot, norm, weighted_norm


def claim_of(gradients: Mapping[str, Array], direction: Direction) -> Claim:
    value = sum(dot(gradients[name], part) for name, part in direction.items())
    size = math.hypot(*(weighted_norm(gradients[name], part) for name, part in direction.items()))
    return Claim(value, max(size, abs(value)))


@dataclass(frozen=True)
class Reading:
    panel: Panel
    gradients: Mapping[str, Array]
    rtol: float
    direction: Direction
    claim: Claim
    slope: Slope

    @property
    def scale(self) -> float:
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
        precision = self.panel.precision
        relative = (precision.agreement + self.rtol) * self.scale
        return relative + 4 * self.slope.error + precision.smallest * precision.agreement

    @property
    def unexplained(self) -> float:
        return self.excess - self.tolerance

    @property
    def is_kink(self) -> bool:
        return self.slope.gap > self.panel.precision.agreement * self.scale + 4 * self.slope.error

    @cached_property
    def length(self) -> float:
        """The largest entry of the direction, which converts gradients to slopes."""
        return max(float(np.abs(part).max(initial=0)) for part in self.direction.values())

    @property
    def output_scale(self) -> float:
        """The slope at which the output would change by its own size in one unit."""
        return self.panel.point.output_size * self.length

    @property
    def gradient_scale(self) -> float:
        """The slope that the largest of all the gradients would give."""
        return max(map(norm, self.gradients.values())) * self.length
