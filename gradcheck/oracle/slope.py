"""A derivative along one direction: as a gradient claims it, and as it truly is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot, weighted_norm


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


def claim_of(gradients: Mapping[str, Array], direction: Direction) -> Claim:
    value = sum(dot(gradients[name], part) for name, part in direction.items())
    size = math.hypot(*(weighted_norm(gradients[name], part) for name, part in direction.items()))
    return Claim(value, max(size, abs(value)))
