"""Labels with a meaning of their own, such as an `ignore_index` of -100."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gradcheck.model import running
from gradcheck.model.example import Example
from gradcheck.model.layer import Array, Layer

MOST_CANDIDATES = 12


def sentinels(
    layer: Layer, example: Example, name: str, below: int, literals: Sequence[float]
) -> list[int]:
    """The integers outside range(below) that the forward singles out among these labels.

    A forward that takes a number's neighbour alike, or wraps it into range, gives it no meaning.
    """

    def outputs(label: int) -> list[Array] | None:
        labels = example.inputs[name].copy()
        labels.flat[:1] = label
        return running.try_forward(layer, replace(example, inputs={**example.inputs, name: labels}))

    def is_sentinel(label: int) -> bool:
        if (own := outputs(label)) is None:
            return False
        others = map(outputs, (label - 1 if label < 0 else label + 1, label % below))
        return not any(other and all(map(np.array_equal, own, other)) for other in others)

    whole = [int(n) for n in literals if n == int(n)][::-1][:MOST_CANDIDATES]
    # A small positive number would be an ordinary label at another length.
    candidates = [*(-n for n in whole), *(n for n in whole if n > max(below, 100))]
    return list(filter(is_sentinel, candidates))
