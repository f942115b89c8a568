"""Small operations on arrays, taken as vectors."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from gradcheck.model.layer import Array

Direction: TypeAlias = Mapping[str, Array]  # a change for each of some inputs

BLOCK = 2**14
POOL = 65_537  # a prime, so that no axis length lines up with the period


def signed(shape: tuple[int, ...], seed: int, power: int = 1) -> Array:
    """Random values of either sign, with sizes in [1, 2**power) so that none is overlooked."""
    size, start = math.prod(shape), seed * 40_503 % POOL
    window = _pool(power)[start : start + min(size, POOL)]
    if size <= POOL:
        return window.reshape(shape).copy()
    return np.concatenate([window] * (size // POOL) + [window[: size % POOL]]).reshape(shape)


def signed_like(arrays: Mapping[str, Array], seed: int) -> dict[str, Array]:
    return {name: signed(arrays[name].shape, own) for name, own in seeds(arrays, seed).items()}


def seeds(names: Iterable[str], seed: int) -> dict[str, int]:
    return {name: seed + 104_729 * index for index, name in enumerate(names)}


@functools.cache
def _pool(power: int) -> Array:
    """Slicing these is far quicker than drawing anew."""
    values = np.random.default_rng(0).uniform(-1, 1, POOL)
    return np.tile(np.copysign((1 + abs(values)) ** power, values), 2)


def dot(first: Array, second: Array) -> float:
    return float(np.vdot(first, second))


def unit(like: Array, flat_index: int) -> Array:
    """The direction that moves one entry."""
    direction = np.zeros(like.shape)
    direction.flat[flat_index] = 1
    return direction


def negated(direction: Direction) -> Direction:
    return {name: -part for name, part in direction.items()}


def weighted_norm(weights: Array, values: Array) -> float:
    """The norm of their product, in blocks that stay in the cache."""
    if weights.size <= BLOCK or weights.shape != values.shape:
        return norm(weights * values)
    weights, values = weights.ravel(), values.ravel()
    blocks = (slice(start, start + BLOCK) for start in range(0, weights.size, BLOCK))
    return math.hypot(*(norm(weights[block] * values[block]) for block in blocks))


def norm(values: Array) -> float:
    """The Euclidean norm, without overflow or underflow in its squares."""
    squares = dot(values, values)
    if 1e-280 < squares < 1e280:
        return math.sqrt(squares)
    largest = float(np.abs(values).max(initial=0))
    if not 0 < largest < math.inf:
        return largest
    return largest * norm(values / largest)


def joined(arrays: Sequence[Array]) -> Array:
    """The entries of several arrays as one float64 vector."""
    return np.concatenate([np.asarray(array, float).ravel() for array in arrays])


def split_like(vector: Array, arrays: Sequence[Array]) -> list[Array]:
    """The reverse of `joined`."""
    parts = np.split(vector, np.cumsum([array.size for array in arrays]))
    return [part.reshape(array.shape) for part, array in zip(parts, arrays)]


def random_like(array: Array, rng: np.random.Generator) -> Array:
    """Signed values of about unit size, in the shape and dtype of `array`."""
    real, imaginary = rng.standard_normal((2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real, array.dtype)


def widened(value: Any) -> Any:
    """As float64 or complex128, so that our own arithmetic adds no rounding to the layer's."""
    array = value if hasattr(value, "dtype") else np.asarray(value)
    return array.astype(complex if array.dtype.kind == "c" else float)


def tiled(array: Array, shape: Sequence[int]) -> Array:
    """Cut short along each axis, or repeated along it."""
    places = np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape)))
    return np.asarray(array[places])


def worst_part(direction: Array, residual: Callable[[Array], float], width: int = 1) -> int:
    """Bisect a direction, keeping the half that is further off, down to `width` entries.

    It gives the flat index of their first. `residual` is linear in the direction.
    """
    whole = direction.reshape(-1, width)

    def of(start: int, stop: int) -> float:
        part = np.zeros(whole.shape)
        part[start:stop] = whole[start:stop]
        return residual(part.reshape(direction.shape)) if part.any() else 0.0

    start, stop, total = 0, len(whole), residual(direction)
    # If only one part is off, weighing each by its place tells which at once.
    places = np.arange(1, stop + 1)[:, None]
    place = residual((whole * places).reshape(direction.shape)) / total if total else math.nan
    is_lone = 0.5 < place < stop + 0.5 and abs(place - round(place)) < 0.01
    if is_lone and abs(of(round(place) - 1, round(place))) * 2 > abs(total):
        return (round(place) - 1) * width
    while stop - start > 1:
        middle = (start + stop) // 2
        first = of(start, middle)
        if abs(first) >= abs(total - first):
            stop, total = middle, first
        else:
            start, total = middle, total - first
    return start * width
