"""Convolution and pooling as indexing, for arrays laid out as (batch, channel, *space)."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gradcheck.model.layer import Array


class Window(NamedTuple):
    """How a window slides along one axis."""

    size: int
    stride: int = 1
    before: int = 0  # padding, which may be negative
    after: int = 0
    dilation: int = 1
    spacing: int = 1  # of the input's own entries


@functools.lru_cache(maxsize=16)
def places(space: tuple[int, ...], windows: tuple[Window, ...]) -> Array:
    """For each window, the flat index of its entries. Padding points one past the end."""
    flat, inside, rank = np.zeros((), int), np.ones((), bool), len(space)
    for axis, (length, w) in enumerate(zip(space, windows)):
        extent = (length - 1) * w.spacing + 1 + w.before + w.after
        starts = np.arange(0, extent - (w.size - 1) * w.dilation, w.stride) - w.before
        index, between = np.divmod(np.add.outer(starts, np.arange(w.size) * w.dilation), w.spacing)
        shape = [1] * 2 * rank
        shape[axis], shape[rank + axis] = index.shape
        flat = flat * length + index.reshape(shape)
        inside = inside & ((between == 0) & (index >= 0) & (index < length)).reshape(shape)
    taps = math.prod(w.size for w in windows)
    return np.where(inside, flat, math.prod(space)).reshape(*flat.shape[:rank], taps)


def patches(x: Any, windows: tuple[Window, ...], fill: Any = 0) -> Any:
    """The last axes of x, one for each window, become (*positions, taps)."""
    lead, space = x.shape[: x.ndim - len(windows)], x.shape[x.ndim - len(windows) :]
    flat = x.reshape(*lead, math.prod(space))
    padded = np.concatenate([flat, np.full_like(flat, fill, shape=(*lead, 1))], axis=-1)
    return padded[..., places(space, windows)]


def overlap_add(parts: Any, space: tuple[int, ...], windows: tuple[Window, ...]) -> Any:
    """The adjoint of `patches`."""
    lead = parts.shape[: parts.ndim - len(windows) - 1]
    total = np.zeros_like(parts, shape=(*lead, math.prod(space) + 1))
    index: Any = (..., places(space, windows))
    np.add.at(total, index, parts)
    return total[..., :-1].reshape(*lead, *space)


def convolve(x: Any, weight: Any, windows: tuple[Window, ...], groups: int) -> Any:
    """Cross-correlation with a weight of shape (out, in / groups, *kernel)."""
    y = _by_group(weight, groups) @ _columns(x, windows, groups)
    return y.reshape(len(x), len(weight), *places(x.shape[2:], windows).shape[:-1])


def convolve_back(
    dy: Any, weight: Any, space: tuple[int, ...], windows: tuple[Window, ...], groups: int
) -> Any:
    """The adjoint of `convolve` in x, whose spatial shape was `space`."""
    columns = _by_group(weight, groups).mT @ dy.reshape(len(dy), groups, len(weight) // groups, -1)
    parts = columns.reshape(len(dy), groups * weight.shape[1], -1, *dy.shape[2:])
    return overlap_add(np.moveaxis(parts, 2, -1), space, windows)


def correlate(x: Any, dy: Any, windows: tuple[Window, ...], groups: int) -> Any:
    """The adjoint of `convolve` in the weight, flat."""
    rows = dy.reshape(len(dy), groups, dy.shape[1] // groups, -1)
    return (rows @ _columns(x, windows, groups).mT).sum(0)


def _by_group(weight: Any, groups: int) -> Any:
    return weight.reshape(groups, len(weight) // groups, -1)


def _columns(x: Any, windows: tuple[Window, ...], groups: int) -> Any:
    """Shaped (batch, group, channel and tap, position)."""
    parts = np.moveaxis(patches(x, windows), -1, 2)
    return parts.reshape(len(x), groups, -1, math.prod(parts.shape[3:]))
