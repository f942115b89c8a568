"""Reductions and order statistics."""

import numpy as np
from hypothesis import strategies as st

from gradcheck import Spec, floats
from tests.zoo.case import Case


def row_max(x):
    return x.max(axis=1)


def row_max_backward(dy, x):
    return (dy[:, None] * (x == x.max(axis=1, keepdims=True)),)


def sample_variance(x):
    return x.var(axis=1, ddof=1)


def sample_variance_backward(dy, x):
    return (dy[:, None] * 2 * (x - x.mean(axis=1, keepdims=True)) / x.shape[1],)


def spread(x):
    return np.sqrt(np.mean((x - x.mean()) ** 2) + 1e-12)


def spread_backward(dy, x):
    variance = max(np.mean(x**2) - x.mean() ** 2, 0)
    return (dy * (x - x.mean()) / (len(x) * np.sqrt(variance + 1e-12)),)


def lattice_energy(angles):
    return -np.cos(angles).sum()


def lattice_energy_backward(dy, angles):
    flat = angles.ravel()
    grad = np.zeros(flat.size)
    last = flat.size - 1
    grad[:last] = dy * np.sin(flat[:last])
    return (grad.reshape(angles.shape),)


def amax(x, axis):
    return np.max(x, axis=axis, keepdims=True)


def amax_backward(dy, x, axis):
    winners = (x == amax(x, axis)).astype(float)
    return (dy * winners / winners.sum(axis=axis, keepdims=True),)


def sort(x):
    return np.sort(x)


def sort_backward(dy, x):
    dx = np.empty_like(x)
    dx[np.argsort(x, kind="stable")] = dy
    return (dx,)


MATRIX = {"x": floats("batch n")}

CASES = [
    Case(
        "row_max",
        Spec(row_max, row_max_backward, inputs=MATRIX),
        "wrong",
        "Every tied maximum gets the whole gradient, which is no subgradient.",
        source="https://github.com/apache/mxnet/issues/18563",
    ),
    Case(
        "sample_variance",
        Spec(sample_variance, sample_variance_backward, inputs=MATRIX, sizes={"n": (2, None)}),
        "wrong",
        "The forward divides by n - 1 and the backward by n.",
    ),
    Case(
        "lattice_energy",
        Spec(lattice_energy, lattice_energy_backward, inputs={"angles": floats("40 50")}),
        "wrong",
        "The last of 2000 elements is left at zero.",
    ),
    Case(
        "spread",
        Spec(spread, spread_backward, inputs={"x": floats("n")}),
        "unstable",
        "The backward takes the variance as E[x^2] - E[x]^2, which cancels at a large mean.",
    ),
    Case(
        "amax",
        Spec(
            amax, amax_backward, inputs={"x": floats("batch n"), "axis": st.sampled_from([-1, 0])}
        ),
        "pass",
        "Tied maxima share the gradient equally.",
    ),
    Case(
        "sort",
        Spec(sort, sort_backward, inputs={"x": floats("n")}),
        "pass",
        "At ties, the stable order gives one of the limiting Jacobians.",
    ),
]
