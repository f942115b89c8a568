"""Memory layout, blocks, and assumptions about the upstream gradient."""

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

from gradcheck import Spec, floats
from tests.zoo.case import Case


def flatten(x):
    return x.ravel()


def flatten_any_order_backward(dy, x):
    return (dy.reshape(x.shape, order="F" if np.isfortran(x) else "C"),)


def sine(x):
    return np.sin(x)


def sine_memory_order_backward(dy, x):
    return ((dy.ravel(order="K") * np.cos(x).ravel()).reshape(x.shape),)


def sine_flat_view_backward(dy, x):
    dx = np.zeros_like(x)
    dx.reshape(-1)[:] = (dy * np.cos(x)).reshape(-1)
    return (dx,)


def sine_flat_copy_backward(dy, x):
    dx = np.zeros(x.shape)
    dx.reshape(-1)[:] = (dy * np.cos(x)).reshape(-1)
    return (dx,)


def sine_scratch_backward(dy, x):
    dx = np.ascontiguousarray(dy)
    dx *= np.cos(x)
    return (dx,)


def sine_unrolled_backward(dy, x):
    dx = np.zeros(len(x))
    for start in range(0, max(len(x) - 7, 1), 8):
        dx[start : start + 8] = dy[start : start + 8] * np.cos(x[start : start + 8])
    return (dx,)


def sine_clipped_backward(dy, x):
    return (np.clip(dy, -10, 10) * np.cos(x),)


def sine_sparse_backward(dy, x):
    return (np.where(np.abs(dy) > 1e-6, dy * np.cos(x), 0),)


def pair_sums(x):
    return x[1:] + x[:-1]


def pair_sums_strided_backward(dy, x):
    inner = as_strided(dy, (len(dy) - 1, 2), (dy.itemsize, dy.itemsize)).sum(axis=1)
    return (np.concatenate([dy[:1], inner, dy[-1:]]),)


def windows(x):
    return as_strided(x, (len(x) - 2, 3), x.strides * 2)


def smooth(x, w):
    return windows(x) @ w


def smooth_backward(dy, x, w):
    return np.convolve(dy, w), dy @ windows(x)


def rectify(x):
    return np.maximum(x, 0)


def rectify_guided_backward(dy, x):
    return (np.maximum(dy, 0) * (x > 0),)


def rectify_in_place(x):
    return np.maximum(x, 0, out=x)


def rectify_backward(dy, x):
    return (dy * (x > 0),)


def scale_rows(x, gain):
    return x * gain


def scale_rows_tiled_backward(dy, x, gain):
    partial = np.zeros((-(-len(x) // 128), len(gain)))
    for tile in range(len(partial)):
        rows = slice(128 * tile, 128 * (tile + 1))
        partial[tile] = np.sum(dy[rows] * x[rows], axis=0)
    return dy * gain, partial.sum(axis=0)


def scale_rows_one_tile_backward(dy, x, gain):
    return dy * gain, np.sum(dy[:128] * x[:128], axis=0)


def peak(x):
    return x.max()


def peak_byte_index_backward(dy, x):
    dx = np.zeros(len(x))
    dx[x.argmax().astype(np.uint8)] = dy
    return (dx,)


def permute(x, axes):
    return x.transpose(axes)


def permute_twice_backward(dy, x, axes):
    return (dy.transpose(axes),)


def shift(x, steps):
    return np.roll(x, steps)


def shift_backward(dy, x, steps):
    return (np.roll(dy, -steps),)


def add(a, b):
    return a + b


def add_backward(dy, a, b):
    return dy, dy


def add_column_backward(dy, a, b):
    return dy, dy.sum(axis=1)


def dropout(x):
    return x * (np.random.default_rng(0).random(x.shape) > 0.1) / 0.9


def dropout_unscaled_backward(dy, x):
    return (dy * (np.random.default_rng(0).random(x.shape) > 0.1),)


VECTOR = {"x": floats("n")}
MATRIX = {"x": floats("rows n")}
SCALED = {"x": floats("rows n"), "gain": floats("n")}

CASES = [
    Case(
        "flatten_any_order",
        Spec(flatten, flatten_any_order_backward, inputs=MATRIX),
        "wrong",
        "The backward follows the memory order of x, which ravel does not.",
    ),
    Case(
        "sine_memory_order",
        Spec(sine, sine_memory_order_backward, inputs=MATRIX),
        "wrong",
        "dy is read in memory order, so a transposed dy is scrambled.",
    ),
    Case(
        "sine_flat_view",
        Spec(sine, sine_flat_view_backward, inputs=MATRIX),
        "wrong",
        "For a transposed x, reshape copies and the gradient is written to the copy.",
    ),
    Case(
        "sine_flat_copy",
        Spec(sine, sine_flat_copy_backward, inputs=MATRIX),
        "pass",
        "Written through a flat view of a buffer that is always contiguous.",
    ),
    Case(
        "sine_scratch",
        Spec(sine, sine_scratch_backward, inputs=MATRIX),
        "unsafe",
        "ascontiguousarray does not copy a dy that is contiguous already.",
    ),
    Case(
        "sine_unrolled",
        Spec(sine, sine_unrolled_backward, inputs=VECTOR),
        "wrong",
        "Past 8 elements, the remainder of the unrolled loop is skipped.",
    ),
    Case(
        "sine_clipped",
        Spec(sine, sine_clipped_backward, inputs=VECTOR),
        "wrong",
        "dy is clipped to 10.",
    ),
    Case(
        "sine_sparse",
        Spec(sine, sine_sparse_backward, inputs=VECTOR),
        "wrong",
        "Entries of dy below 1e-6 are skipped.",
    ),
    Case(
        "pair_sums_strided",
        Spec(pair_sums, pair_sums_strided_backward, inputs=VECTOR, sizes={"n": (2, None)}),
        "wrong",
        "The strides of dy are assumed to be one item.",
    ),
    Case(
        "smooth",
        Spec(smooth, smooth_backward, inputs={**VECTOR, "w": floats("3")}, sizes={"n": (3, None)}),
        "pass",
        "as_strided, with the strides that x really has.",
    ),
    Case(
        "rectify_guided",
        Spec(rectify, rectify_guided_backward, inputs=VECTOR),
        "wrong",
        "Negative entries of dy are dropped, as in guided backpropagation.",
    ),
    Case(
        "rectify_in_place",
        Spec(rectify_in_place, rectify_backward, inputs=MATRIX),
        "pass",
        "The forward works in place; the backward overwrites nothing.",
    ),
    Case(
        "scale_rows_tiled",
        Spec(scale_rows, scale_rows_tiled_backward, inputs=SCALED),
        "pass",
        "Tiles of 128 rows, the last one partial.",
    ),
    Case(
        "scale_rows_one_tile",
        Spec(scale_rows, scale_rows_one_tile_backward, inputs=SCALED),
        "wrong",
        "Rows past the first 128 are left out of dgain.",
    ),
    Case(
        "peak_byte_index",
        Spec(peak, peak_byte_index_backward, inputs=VECTOR),
        "wrong",
        "The position of the maximum is kept in a byte, which wraps at 256.",
    ),
    Case(
        "permute_twice",
        Spec(
            permute,
            permute_twice_backward,
            inputs={"x": floats("n n n"), "axes": st.permutations([0, 1, 2])},
        ),
        "wrong",
        "The permutation is applied again, which undoes swaps but not cycles.",
    ),
    Case(
        "shift",
        Spec(shift, shift_backward, inputs={**MATRIX, "steps": st.integers(-9, 9)}),
        "pass",
        "Entries only move, so the gradient is exact.",
    ),
    Case(
        "add",
        Spec(add, add_backward, inputs={"a": floats("rows n"), "b": floats("rows n")}),
        "pass",
        "Both gradients are dy itself, which is not overwritten.",
    ),
    Case(
        "add_column",
        Spec(add, add_column_backward, inputs={"a": floats("rows n"), "b": floats("rows 1")}),
        "wrong",
        "db has shape (rows,) instead of (rows, 1).",
    ),
    Case(
        "dropout_unscaled",
        Spec(dropout, dropout_unscaled_backward, inputs=MATRIX),
        "wrong",
        "The division by the keep probability is missing.",
    ),
]
