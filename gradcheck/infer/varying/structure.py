"""The structure that a real array has, beyond what chance or an initialiser would give it."""

import math
from collections.abc import Iterator

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.declarations import PositiveDefinite, Structured
from gradcheck.model.dtypes import coarsest, epsilon
from gradcheck.model.layer import Array
from gradcheck.model.structures import (
    Binary,
    LogProbabilities,
    Probabilities,
    Sorted,
    Symmetric,
    Triangular,
    UnitNorm,
)

BY_CHANCE = 1e-3  # the odds, at most, that random values are sorted


def structure_of(array: Array) -> Structured | None:
    """A declaration without axes. Ones, zeros and the identity have none: they hide faults."""
    x = array.astype(float)
    if x.size < 2 or (x == x.flat[0]).all():
        return None
    # Values in float64 have often been through float32.
    slack = tolerances.MARGIN * epsilon(coarsest([array.dtype, np.dtype("float32")]))
    is_square = x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1
    if is_square and (x == np.eye(x.shape[-1])).all():
        return None
    found = (*(_of_matrix(x, slack) if is_square else ()), *_along_axes(x, slack), *_of_values(x))
    return next(iter(found), None)


def _is_sorted(x: Array) -> bool:
    """Along its last axis, and not by chance."""
    steps = np.diff(x) if x.ndim else np.zeros(0)
    length = int(np.count_nonzero(steps > 0, axis=-1).max(initial=0)) + 1
    odds = -x.size // max(steps.shape[-1] + 1, 1) * math.lgamma(length + 1)
    return bool((steps >= 0).all()) and odds < math.log(BY_CHANCE)


def _of_matrix(x: Array, slack: float) -> Iterator[Structured]:
    if not np.isfinite(x).all():
        return
    if np.abs(x - x.mT).max() <= slack * np.abs(x).max():
        spectrum = np.linalg.eigvalsh(x)
        yield PositiveDefinite(()) if spectrum.min() > -slack * spectrum.max() else Symmetric(())
    diagonal = np.diagonal(x, axis1=-2, axis2=-1)
    for is_lower, part in ((True, np.tril(x)), (False, np.triu(x))):
        # Zeros within the triangle would show that those outside it are chance, as after a ReLU.
        is_full = np.count_nonzero(x) * 2 >= x.size - diagonal.size
        if (x == part).all() and is_full:
            yield Triangular(
                (), is_lower=is_lower, has_positive_diagonal=bool((diagonal > 0).all())
            )


def _along_axes(x: Array, slack: float) -> Iterator[Structured]:
    for axis in (axis for axis in reversed(range(x.ndim)) if x.shape[axis] > 1):
        for kind, terms in ((Probabilities, x), (UnitNorm, x * x), (LogProbabilities, np.exp(x))):
            if (terms >= 0).all() and (np.abs(terms.sum(axis) - 1) <= slack).all():
                yield kind((), axis=axis)


def _of_values(x: Array) -> Iterator[Structured]:
    if ((x == 0) | (x == 1)).all():
        yield Binary(())
    elif _is_sorted(x):
        yield Sorted(())
