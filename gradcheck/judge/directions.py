"""The random directions along which a whole gradient is compared as one number."""

import math

import numpy as np

from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import dot, signed
from gradcheck.oracle.point import Point


def probing(point: Point, name: str, gradient: Array, seed: int) -> Array:
    """A direction that a wrong gradient cannot hide from. Entries on a bound stay put."""
    direction = signed(gradient.shape, seed)
    if dot(gradient, direction) < 0:
        direction *= -1
    # Turn a few entries uphill, or the terms might cancel and hide a wrong factor.
    few = slice(None, None, math.isqrt(gradient.size))
    uphill = direction.reshape(-1)[few]
    np.copysign(uphill, gradient.flat[few], out=uphill)
    if gradient.size <= 4096 and not gradient.all():
        # Dead units then all cross their kinks together, and one side usually agrees at once.
        np.abs(direction, out=direction, where=gradient == 0)
    # Steps of ordinary size have room only inwards from a bound that is this near.
    domain, values = point.domains[name], point.values[name]
    for bound, sign in ((domain.min, 1), (domain.max, -1)):
        if bound is not None:
            is_near = np.abs(values - bound) < tolerances.ROUGH * np.abs(bound)
            direction = np.where(is_near, np.copysign(direction, sign), direction)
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
