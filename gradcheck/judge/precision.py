"""How much error each dtype is allowed. Nothing depends on a fixed atol, or on array size."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gradcheck.layer import Array
from gradcheck.oracle.point import Point
from gradcheck.spec.dtypes import epsilon, limits

# Roundings, relative to the size of the terms, for agreement and for stability.
ROUNDINGS = {
    "float64": (1000, 4000),
    "float32": (30, 100),
    "float16": (4, 16),
    "bfloat16": (2, 8),
}


class Precision(NamedTuple):
    epsilon: float
    agreement: float  # within this relative error, two slopes are the same
    stability: float  # past this, a right formula has lost too many digits
    smallest: float  # the smallest normal number
    largest: float

    @property
    def underflow(self) -> float:
        """A result below this may have passed through a subnormal number."""
        return self.smallest / self.epsilon


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> Precision:
    eps, info = epsilon(dtype), limits(dtype)
    agreement, stability = ROUNDINGS[dtype.name]
    return Precision(eps, agreement * eps, stability * eps, float(info.tiny), float(info.max))


def forward_error(point: Point, exact_outputs: list[Array], precision: Precision) -> float:
    """The native forward's own relative error."""
    difference = point.weigh(y - exact for y, exact in zip(point.outputs, exact_outputs))
    if not difference:
        return 0.0
    size = point.output_size
    if difference > size * precision.stability:
        size += point.weigh(np.array(precision.underflow) for _ in point.dy)
    return difference / size if math.isfinite(difference) else math.inf
