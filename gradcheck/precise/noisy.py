"""mpmath with a deliberate error in every result, to measure what rounding can do to a forward."""

import math
from typing import Any

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise.multiprecision import Multiprecision, each
from gradcheck.precise.table import Rule


class Noisy(Multiprecision):
    """Scales each result by 1 + size * u, for some u in [-1, 1].

    Like real rounding, u depends on the value alone. So equal values stay equal, and the two ends
    of a finite difference get the same errors, which leaves the noisy function a slope.
    """

    def __init__(self, bits: int, size: float, seed: int) -> None:
        super().__init__(bits)
        self._size, self._seed = self.context.mpf(size), seed

    def combine(self, ufunc: np.ufunc, operands: list[Array]) -> Any:
        return self._perturbed(super().combine(ufunc, operands))

    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        return self._perturbed(super().apply(name, operands, dtype))

    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        return self._perturbed(super().sum(data, axes, keepdims))

    def contract(self, function: Rule, operands: list[Array]) -> Any:
        return self._perturbed(super().contract(function, operands))

    def _perturbed(self, data: Any) -> Any:
        def perturb(value: Any) -> Any:
            # A sum of floats often lies midway between two floats, where the least step would
            # change its key. Its multiple of pi does not.
            key = float(abs(value) * math.pi)
            if not 0 < key < math.inf:
                return value
            u = hash((key, self._seed, key)) % 2001 / 1000 - 1
            return value + value * self._size * u

        return each(perturb, data)[()]
