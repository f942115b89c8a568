"""The random vectors that turn a whole Jacobian into one number: dy, and directions in x."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from gradcheck.layer import Array
from gradcheck.oracle.point import Point, dot
from gradcheck.spec.dtypes import epsilon

PLAIN_SEED = 7 * 11  # its multiples give a dy of ordinary size, with no zeros
POOL = 65_537  # a prime, so that no axis length lines up with the period


def signed(shape: tuple[int, ...], seed: int, power: int = 1) -> Array:
    """Random values of either sign, with sizes in [1, 2**power) so that none is overlooked."""
    size, start = math.prod(shape), seed * 40_503 % POOL
    window = _pool(power)[start : start + min(size, POOL)]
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


def upstream(outputs: Sequence[Array], seed: int) -> tuple[Array, ...]:
    """A dy of varied sign and size. Some seeds make it large, small, partly zero or positive."""
    parts = []
    for index, y in enumerate(outputs):
        dy = signed(y.shape, seed + 7919 * (index + 1), power=3)
        has_range = epsilon(y.dtype) < 1e-5  # half precision has none to spare
        dy *= {3: 2.0**8, 6: 2.0**-22}.get(seed % 7, 0.25) if has_range else 0.25
        if seed % 11 == 5 and y.size > 1:
            dy.flat[seed % 2 :: 3] = 0
        elif seed % 11 == 7 and 100 < y.size < 5000:
            np.abs(dy, out=dy)
        parts.append(dy.astype(y.dtype, copy=False))
    return tuple(parts)


def same_sign_seed(seed: int) -> int:
    """A nearby seed whose dy is positive, if it is long."""
    return seed - seed % 11 + 7


def probing(point: Point, name: str, gradient: Array, seed: int) -> Array:
    """A direction that a wrong gradient cannot hide from. Entries on a bound stay put."""
    direction = signed(gradient.shape, seed)
    if dot(gradient, direction) < 0:
        direction *= -1
    # Turn a few entries uphill, or the terms might cancel and hide a wrong factor.
    few = slice(None, None, math.isqrt(gradient.size))
    flat = direction.reshape(-1)
    flat[few] = np.copysign(flat[few], gradient.flat[few])
    if gradient.size <= 4096:
        # Dead units then all cross their kinks together, and one side usually agrees at once.
        np.abs(direction, out=direction, where=gradient == 0)
    return valid(point, name, direction)


def valid(point: Point, name: str, direction: Array) -> Array:
    """The part of a direction along which steps either way stay within the domain."""
    domain, values = point.domains[name], point.values[name]
    for bound in (domain.min, domain.max):
        if bound is not None:
            direction = np.where(values == bound, 0, direction)
    return np.asarray(domain.tangent(direction, values))


def inward(point: Point, name: str, seed: int) -> Array | None:
    """A direction that moves only the entries on a bound, into the domain."""
    domain, values = point.domains[name], point.values[name]
    if domain.min is None and domain.max is None:
        return None
    signs = (values == domain.min).astype(float) - (values == domain.max)
    return np.asarray(signs * np.abs(signed(values.shape, seed))) if signs.any() else None
