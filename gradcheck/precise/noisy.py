"""mpmath with a deliberate error in every result, to measure what rounding can do to a forward."""

from typing import Any

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise.multiprecision import Multiprecision
from gradcheck.precise.table import Rule
from gradcheck.precise.watch import next_step


class Noisy(Multiprecision):
    """Scales each result by 1 + size * u, for a random u in [-1, 1].

    The errors depend only on the seed and on the order of operations. So the two ends of a finite
    difference get the same ones, and the noisy function still has a slope.
    """

    def __init__(self, bits: int, size: float, seed: int) -> None:
        super().__init__(bits)
        self._size, self._seed = size, seed
        self.smallest = self.largest = 1.0  # of the sizes of the results, bar zero

    def combine(self, ufunc: np.ufunc, operands: list[Array]) -> Any:
        return self._perturbed(super().combine(ufunc, operands))

    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        return self._perturbed(super().apply(name, operands, dtype))

    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        return self._perturbed(super().sum(data, axes, keepdims))

    def contract(self, function: Rule, operands: list[Array]) -> Any:
        return self._perturbed(super().contract(function, operands))

    def _perturbed(self, data: Any) -> Any:
        sizes = [abs(value) for value in np.ravel(data) if value]
        self.smallest, self.largest = min([self.smallest, *sizes]), max([self.largest, *sizes])
        rng = np.random.default_rng([self._seed, next_step()])
        errors = np.asarray(self._size * rng.uniform(-1, 1, np.shape(data)))
        return data + data * self.encode(errors)[()]
