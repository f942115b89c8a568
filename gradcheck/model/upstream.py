"""Generating dy, the gradient that a backward is given."""

from collections.abc import Sequence

import numpy as np

from gradcheck.model.example import Example, Upstream
from gradcheck.model.layer import Array
from gradcheck.model.vectors import signed

SCALES = {Upstream.LARGE: 2.0**10, Upstream.SMALL: 2.0**-20}


def upstream_for(outputs: Sequence[Array], example: Example) -> tuple[Array, ...]:
    """A dy for these outputs, of the kind that the example asks for."""
    parts, kind = [], example.upstream
    for index, y in enumerate(outputs):
        dy = signed(y.shape, example.seed + 7919 * (index + 1), power=3)
        dy *= (SCALES.get(kind, 1) if y.dtype.itemsize > 2 else 1) / 4  # halves lack the range
        if kind is Upstream.PARTLY_ZERO and y.size > 1:
            dy.flat[example.seed % 2 :: 3] = 0
        parts.append(np.asarray(abs(dy) if kind is Upstream.POSITIVE else dy, y.dtype))
    return tuple(parts)
