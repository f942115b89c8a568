"""Whether two native runs gave the same result, up to the order of their sums."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.dtypes import coarsest
from gradcheck.model.layer import Array
from gradcheck.model.vectors import widened

K = TypeVar("K")


def differing(
    found: Mapping[K, Array],
    expected: Mapping[K, Array],
    terms: Iterable[Array] = (),
    is_strict: bool = False,
    slack: float = 0.0,
) -> list[K]:
    """The keys of `found` whose arrays lose half their digits against those expected.

    A sum that cancels has no digits of its own, so it may also differ by the rounding of the other
    results and of `terms`. Any kernel may add in float32, so none is held to more than that.
    If `is_strict`, that rounding is all that is allowed. `slack` allows a further share.
    """
    unequal = [key for key in found if not np.array_equal(found[key], expected[key])]
    if not unequal:
        return []
    arrays = [*expected.values(), *terms]
    dtypes = (np.dtype("float32"), *(array.dtype for array in arrays))
    precision = tolerances.precision_of(coarsest(dtypes))
    share = slack + (0.0 if is_strict else math.pow(precision.epsilon, tolerances.DIGITS_KEPT))
    floor = precision.stability * max(map(_largest, arrays))
    return [
        key
        for key in unequal
        if not _is_within(found[key], expected[key], share * _largest(expected[key]) + floor)
    ]


def same_outputs(
    found: Sequence[Array], expected: Sequence[Array], is_strict: bool = False
) -> bool:
    return len(found) == len(expected) and not differing(
        dict(enumerate(found)), dict(enumerate(expected)), is_strict=is_strict
    )


def _largest(array: Array) -> float:
    sizes = np.abs(widened(array))
    return float(sizes.max(initial=0, where=np.isfinite(sizes)))


def _is_within(found: Array, expected: Array, allowed: float) -> bool:
    """Where the expected value is not finite, there is nothing to hold the other to."""
    if found.shape != expected.shape:
        return False
    true = widened(expected)
    return bool(((np.abs(widened(found) - true) <= allowed) | ~np.isfinite(true)).all())
