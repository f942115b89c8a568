"""Primitives that move entries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jax import lax

from gradcheck.layers.formulas import Rule, combine_at, writable
from gradcheck.model.layer import Array


def broadcast_in_dim(x: Any, shape: Sequence[int], broadcast_dimensions: Any, **_: Any) -> Any:
    lengths = dict(zip(broadcast_dimensions, x.shape))
    return np.broadcast_to(x.reshape([lengths.get(axis, 1) for axis in range(len(shape))]), shape)


def reshape(x: Any, new_sizes: Any, dimensions: Any, **_: Any) -> Any:
    return (x if dimensions is None else x.transpose(dimensions)).reshape(new_sizes)


def slice_(x: Any, start_indices: Any, limit_indices: Any, strides: Any) -> Any:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def clamped_box(shape: Sequence[int], starts: Any, sizes: Sequence[int]) -> tuple[slice, ...]:
    firsts = [min(max(int(start), 0), n - size) for start, n, size in zip(starts, shape, sizes)]
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes))


def dynamic_update_slice(x: Any, update: Any, *starts: Any) -> Any:
    x = writable(x)
    x[clamped_box(x.shape, starts, update.shape)] = update
    return x


def pad(x: Any, value: Any, padding_config: Any) -> Any:
    for axis, (before, after, between) in enumerate(padding_config):
        n = x.shape[axis]
        extent = before + n + max(n - 1, 0) * between + after
        index, off_grid = np.divmod(np.arange(extent) - before, between + 1)
        filler = np.broadcast_to(value, (*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        index = np.where((off_grid == 0) & (index >= 0) & (index < n), index, n)
        x = np.concatenate([x, filler], axis).take(index, axis)
    return x


def window_places(
    shape: Sequence[int], indices: Array, sizes: Sequence[int], numbers: Any
) -> tuple[Array, Array]:
    """The flat places that a gather reads, or a scatter writes, and whether each is in bounds."""
    window_axes, collapsed, indexed, batched, index_batched = numbers
    batch, rank = indices.shape[:-1], len(shape)
    starts = dict(zip(indexed, np.moveaxis(indices.astype(int), -1, 0)))
    starts |= {axis: np.indices(batch)[source] for axis, source in zip(batched, index_batched)}
    places, inside = np.zeros((*batch, *sizes), int), np.ones((*batch, *sizes), bool)
    for axis, offsets in enumerate(np.indices(sizes, sparse=True)):
        start = np.asarray(starts.get(axis, 0))[(..., *[None] * rank)]
        clamped = np.clip(start, 0, shape[axis] - sizes[axis])
        places, inside = places * shape[axis] + clamped + offsets, inside & (start == clamped)
    kept = [size for axis, size in enumerate(sizes) if axis not in (*collapsed, *batched)]

    def arranged(array: Array) -> Array:
        return np.moveaxis(array.reshape((*batch, *kept)), range(-len(kept), 0), window_axes)

    return arranged(places), arranged(inside)


def gather(
    x: Any,
    indices: Array,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
    **_: Any,
) -> Any:
    places, inside = window_places(x.shape, indices, slice_sizes, dimension_numbers)
    taken = x.reshape(-1)[places]
    fills = mode is lax.GatherScatterMode.FILL_OR_DROP and not inside.all()
    return np.where(inside, taken, np.asarray(fill_value, x.dtype)) if fills else taken


def scatter(combine: Any) -> Rule:
    """`combine` is a ufunc, anything else with its `at`, or None to overwrite."""

    def write(
        x: Any, indices: Array, updates: Any, dimension_numbers: Any, mode: Any, **_: Any
    ) -> Any:
        window_axes, inserted, _indexed, batched, _index_batched = dimension_numbers
        lengths = (updates.shape[axis] for axis in window_axes)
        sizes = [1 if axis in (*inserted, *batched) else next(lengths) for axis in range(x.ndim)]
        places, inside = window_places(x.shape, indices, sizes, dimension_numbers)
        kept = (inside | (mode is lax.GatherScatterMode.CLIP)).reshape(-1)
        return combine_at(x, places.reshape(-1)[kept], updates.reshape(-1)[kept], combine)

    return write


RULES: dict[str, Rule] = {
    "broadcast_in_dim": broadcast_in_dim,
    "reshape": reshape,
    "squeeze": lambda x, dimensions: np.squeeze(x, tuple(dimensions)),
    "transpose": lambda x, permutation: np.transpose(x, permutation),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "tile": lambda x, reps: np.tile(x, reps),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "unstack": lambda x, axis: np.unstack(x, axis=axis),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    "iota": lambda shape, dimension, **_: np.indices(shape)[dimension],
    "slice": slice_,
    "dynamic_slice": lambda x, *starts, slice_sizes: x[clamped_box(x.shape, starts, slice_sizes)],
    "dynamic_update_slice": dynamic_update_slice,
    "pad": pad,
    "gather": gather,
    "scatter-add": scatter(np.add),
    "scatter-sub": scatter(np.subtract),
    "scatter-mul": scatter(np.multiply),
    "scatter-min": scatter(np.minimum),
    "scatter-max": scatter(np.maximum),
}
