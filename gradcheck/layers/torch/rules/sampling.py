"""The rule for `grid_sample`, in two or three dimensions."""

from typing import Any

import numpy as np

from gradcheck.layers.formulas import Rule, lifted
from gradcheck.model.layer import Array

LINEAR, NEAREST, CUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)
SHARPNESS = -0.75  # of torch's cubic convolution


def grid_sampler(x: Any, grid: Any, mode: int, padding: int, aligned: bool) -> Any:
    """Each point is a weighted sum over the product of its taps along each axis."""
    batch, channels, *space = x.shape
    points = grid.reshape(batch, -1, len(space))
    places, weights = np.zeros((*points.shape[:2], 1), int), None
    for axis, length in enumerate(space):
        at = points[..., -1 - axis, None] + 1
        at = at / 2 * (length - 1) if aligned else (at * length - 1) / 2
        taps, shares = _taps(at, length, mode, padding, aligned)
        is_inside = (taps >= 0) & (taps < length)
        taps, shares = np.where(is_inside, taps, 0).astype(int), shares * is_inside
        places = _merged(places[..., None] * length + taps[..., None, :])
        weights = shares if weights is None else _merged(weights[..., None] * shares[..., None, :])
    planes = np.moveaxis(x.reshape(batch, channels, -1), 1, 0)
    y = (planes[:, np.arange(batch)[:, None, None], places] * weights).sum(-1)
    return np.moveaxis(y, 0, 1)


def _taps(at: Any, length: int, mode: int, padding: int, aligned: bool) -> tuple[Array, Any]:
    """The entries of one axis that each point reads, and their weights."""
    at = at if mode == CUBIC else _padded(at, length, padding, aligned)
    if mode == NEAREST:
        return lifted(np.round(at)).rounded(), np.ones(at.shape)
    whole = np.floor(at)
    first, t = lifted(whole).rounded(), at - whole
    if mode == LINEAR:
        return first + np.arange(2), np.concatenate([1 - t, t], -1)
    shares = [_far(1 + t), _near(t), _near(1 - t), _far(2 - t)]
    return _padded(first + np.arange(-1, 3), length, padding, aligned), np.concatenate(shares, -1)


def _padded(at: Any, length: int, padding: int, aligned: bool) -> Any:
    if padding == REFLECTION and length > 1:
        start, span = (0.0, length - 1) if aligned else (-0.5, length)
        at = start + span - abs(np.remainder(at - start, 2 * span) - span)
    return at if padding == ZEROS else np.clip(at, 0, length - 1)


def _near(t: Any) -> Any:
    return ((SHARPNESS + 2) * t - (SHARPNESS + 3)) * t * t + 1


def _far(t: Any) -> Any:
    return SHARPNESS * (((t - 5) * t + 8) * t - 4)


def _merged(pairs: Any) -> Any:
    return pairs.reshape(*pairs.shape[:-2], pairs.shape[-2] * pairs.shape[-1])


RULES: dict[str, Rule] = {"grid_sampler_2d": grid_sampler, "grid_sampler_3d": grid_sampler}
