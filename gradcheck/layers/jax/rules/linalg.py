"""Products, convolution, factorisations and Fourier transforms."""

import math
from typing import Any

import numpy as np

from gradcheck.layers import formulas, windows
from gradcheck.layers.formulas import Rule, lifted
from gradcheck.layers.jax.rules.reductions import sliding
from gradcheck.precise.watch import unsupported


def dot_general(a: Any, b: Any, dimension_numbers: Any, **_: Any) -> Any:
    def as_matrices(x: Any, summed: Any, batch: Any) -> tuple[Any, list[int]]:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *batch)]
        groups = [[x.shape[axis] for axis in axes] for axes in (batch, free, summed)]
        return x.transpose([*batch, *free, *summed]).reshape([*map(math.prod, groups)]), groups[1]

    (left, rows), (right, columns) = map(as_matrices, (a, b), *dimension_numbers)
    batch = [a.shape[axis] for axis in dimension_numbers[1][0]]
    return (left @ right.mT).reshape([*batch, *rows, *columns])


def convolution(x: Any, weight: Any, **settings: Any) -> Any:
    x_axes, weight_axes, y_axes = settings["dimension_numbers"]
    x, weight = x.transpose(x_axes), weight.transpose(weight_axes)
    batches = settings["batch_group_count"]  # groups of the batch act as groups of channels
    x = x.reshape(batches, -1, *x.shape[1:]).swapaxes(0, 1)
    x = x.reshape(len(x), -1, *x.shape[3:])
    keys = "window_strides", "padding", "rhs_dilation", "lhs_dilation"
    slides = sliding(weight.shape[2:], *(settings[key] for key in keys))
    y = windows.convolve(x, weight, slides, batches * settings["feature_group_count"])
    return y.transpose(np.argsort(y_axes))


def triangular_solve(
    a: Any,
    b: Any,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    a = a.conj() if conjugate_a else a
    a = a.mT if transpose_a else a
    return formulas.triangular_solve(a, b, lower != transpose_a, left_side, unit_diagonal)


def eigh(a: Any, lower: bool, subset_by_index: Any, **_: Any) -> Any:
    if subset_by_index is not None:
        raise unsupported("a subset of the eigenvalues")
    values, vectors = np.linalg.eigh(a, "L" if lower else "U")
    return vectors, values


def svd(a: Any, full_matrices: bool, compute_uv: bool, **_: Any) -> Any:
    if not compute_uv:
        return [np.linalg.svdvals(a)]
    u, values, vh = np.linalg.svd(a, full_matrices)
    return values, u, vh


def qr(a: Any, full_matrices: bool, pivoting: bool, **_: Any) -> Any:
    if pivoting:
        raise unsupported("a pivoted QR factorisation")
    return np.linalg.qr(a, "complete" if full_matrices else "reduced")


def fft(x: Any, fft_type: Any, fft_lengths: Any) -> Any:
    transform = getattr(np.fft, f"{fft_type.name.lower()}n")
    return transform(lifted(x), fft_lengths, range(-len(fft_lengths), 0))


RULES: dict[str, Rule] = {
    "dot_general": dot_general,
    "conv_general_dilated": convolution,
    "triangular_solve": triangular_solve,
    "cholesky": np.linalg.cholesky,
    "lu": formulas.lu,
    "eigh": eigh,
    "svd": svd,
    "qr": qr,
    "fft": fft,
}
