"""The complex step: a difference with no cancellation, at the speed of float64.

It rounds as much as the layer does, so it may let clear agreement through but never accuse.
"""

from gradcheck.layer import Array
from gradcheck.oracle.point import Claim, Direction, Oracle, Slope, dot, negated
from gradcheck.precise import ComplexStep

SAME = 1e-14


class Screen(Oracle):
    name = "complex-step"

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        right, split_ties = self._one_sided(direction)
        if inward or not split_ties or abs(right - claim.value) <= SAME * claim.size:
            return Slope(right, right, split_ties=split_ties)
        left, split_backwards = self._one_sided(negated(direction))
        return Slope(-left, right, split_ties=max(split_ties, split_backwards))

    def terms(self, direction: Direction) -> list[Array]:
        """What each output adds to the slope."""
        return [dy * tangent for dy, tangent in zip(self.point.dy, self._tangents(direction)[0])]

    def _one_sided(self, direction: Direction) -> tuple[float, int]:
        tangents, split_ties = self._tangents(direction)
        return sum(map(dot, self.point.dy, tangents)), split_ties

    def _tangents(self, direction: Direction) -> tuple[list[Array], int]:
        arithmetic = ComplexStep()
        outputs, seen = self.point.run_lifted(arithmetic, direction)
        self.outputs = [arithmetic.lower(y) for y in outputs]
        self.coarsest = seen.coarsest
        return [arithmetic.tangent(y) for y in outputs], seen.split_ties
