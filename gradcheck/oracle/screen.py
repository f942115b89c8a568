"""The screen: slopes from dual numbers, at the speed of float64.

It rounds as much as the layer does, so it may let clear agreement through but never accuse.
"""

import sys

from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot, negated
from gradcheck.oracle.point import Differentiator
from gradcheck.oracle.slope import Claim, Slope
from gradcheck.precise.dual import Dual, NoisyDual

DUAL = Dual()


class Screen(Differentiator):
    name = "complex-step"

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        right, split_ties = self._one_sided(direction)
        agrees = abs(right - claim.value) <= tolerances.DWARFS * sys.float_info.epsilon * claim.size
        if inward or not split_ties or agrees:
            return Slope(right, right, split_ties=split_ties)
        left, split_backwards = self._one_sided(negated(direction))
        return Slope(-left, right, split_ties=max(split_ties, split_backwards))

    def noisy_slope(self, direction: Direction, noise: NoisyDual) -> float:
        return sum(map(dot, self.point.dy, Screen(self.point)._tangents(direction, noise)[0]))

    def terms(self, direction: Direction) -> list[Array]:
        """What each output adds to the slope."""
        return [dy * tangent for dy, tangent in zip(self.point.dy, self._tangents(direction)[0])]

    def _one_sided(self, direction: Direction) -> tuple[float, int]:
        tangents, split_ties = self._tangents(direction)
        return sum(map(dot, self.point.dy, tangents)), split_ties

    def _tangents(self, direction: Direction, arithmetic: Dual = DUAL) -> tuple[list[Array], int]:
        outputs, seen = self.point.run_lifted(arithmetic, direction)
        self.outputs = [arithmetic.lower(y) for y in outputs]
        self.seen = seen
        return [arithmetic.tangent(y) for y in outputs], seen.split_ties
