"""Convolution and pooling."""

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from gradcheck import Spec, floats
from tests.zoo.case import Case


def strided_conv1d(x, w, stride):
    return sliding_window_view(x, 3)[::stride] @ w


def strided_conv1d_backward(dy, x, w, stride):
    dx = np.zeros(len(x))
    for i, g in enumerate(dy):
        dx[i : i + 3] += g * w
    return dx, dy @ sliding_window_view(x, 3)[::stride]


def padded_avg_pool(x, padding):
    totals = sliding_window_view(np.pad(x, padding), 3).sum(axis=1)
    counts = sliding_window_view(np.pad(np.ones(len(x)), padding), 3).sum(axis=1)
    return totals / counts


def padded_avg_pool_backward(dy, x, padding):
    padded = np.convolve(dy, np.ones(3) / 3)
    return (padded[padding : padding + len(x)],)


def max_pool1d(x, stride):
    return sliding_window_view(x, 2)[::stride].max(axis=1)


def max_pool1d_backward(dy, x, stride):
    dx = np.zeros(len(x))
    for i, g in enumerate(dy):
        start = i * stride
        dx[start + np.argmax(x[start : start + 2])] = g
    return (dx,)


def halving_pool(x):
    return np.array([x[i : i + 2].mean() for i in range(0, len(x), 2)])


def halving_pool_backward(dy, x):
    return (np.repeat(dy / 2, 2)[: len(x)],)


def global_avg_pool(x):
    return x.mean(axis=(1, 2))


def global_avg_pool_backward(dy, x):
    side = x.shape[1]
    return (np.ones_like(x) * dy[:, None, None] / side**2,)


def max_pool2d(x):
    return sliding_window_view(x, (2, 2)).max(axis=(2, 3))


def max_pool2d_backward(dy, x):
    dx = np.zeros(x.shape)
    for i, j in np.ndindex(dy.shape):
        row, column = divmod(np.argmax(x[i : i + 2, j : j + 2]), 2)
        dx[i + row, j + column] += dy[i, j]
    return (dx,)


def conv2d_patches(x, stride):
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1)))
    return sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::stride, ::stride]


def conv2d(x, w, stride):
    return np.einsum("chwij,ocij->ohw", conv2d_patches(x, stride), w)


def conv2d_backward(dy, x, w, stride):
    channels, height, width = x.shape
    padded = np.zeros((channels, height + 2, width + 2))
    for row, column in np.ndindex(dy.shape[1:]):
        top, left = row * stride, column * stride
        padded[:, top : top + 3, left : left + 3] += np.tensordot(dy[:, row, column], w, 1)
    return padded[:, 1:-1, 1:-1], np.einsum("ohw,chwij->ocij", dy, conv2d_patches(x, stride))


CASES = [
    Case(
        "strided_conv1d",
        Spec(
            strided_conv1d,
            strided_conv1d_backward,
            inputs={"x": floats("n"), "w": floats("3"), "stride": st.sampled_from([1, 2, 3])},
            sizes={"n": (3, None)},
        ),
        "wrong",
        "dx places the windows as if the stride were 1.",
        source="https://github.com/enggen/Deep-Learning-Coursera/issues/7",
    ),
    Case(
        "padded_avg_pool",
        Spec(
            padded_avg_pool,
            padded_avg_pool_backward,
            inputs={"x": floats("n"), "padding": st.sampled_from([0, 1])},
            sizes={"n": (3, None)},
        ),
        "wrong",
        "The forward leaves padding out of the count; the backward always divides by 3.",
    ),
    Case(
        "max_pool1d",
        Spec(
            max_pool1d,
            max_pool1d_backward,
            inputs={"x": floats("n"), "stride": st.sampled_from([2, 1])},
            sizes={"n": (2, None)},
        ),
        "wrong",
        "An element that wins two overlapping windows keeps only the second gradient.",
        source="https://github.com/jmschrei/tangermeme/pull/95",
    ),
    Case(
        "halving_pool",
        Spec(halving_pool, halving_pool_backward, inputs={"x": floats("n")}),
        "wrong",
        "At odd lengths the last window holds one element, yet its gradient is halved.",
        source="https://github.com/tracel-ai/burn/issues/5604",
    ),
    Case(
        "global_avg_pool",
        Spec(
            global_avg_pool, global_avg_pool_backward, inputs={"x": floats("channels height width")}
        ),
        "wrong",
        "The backward assumes a square image.",
    ),
    Case(
        "max_pool2d",
        Spec(
            max_pool2d,
            max_pool2d_backward,
            inputs={"x": floats("height width")},
            sizes={"height": (2, None), "width": (2, None)},
        ),
        "pass",
        "Overlapping windows accumulate, and the first of tied maxima wins.",
    ),
    Case(
        "conv2d",
        Spec(
            conv2d,
            conv2d_backward,
            inputs={
                "x": floats("channels height width"),
                "w": floats("2 channels 3 3"),
                "stride": st.sampled_from([1, 2]),
            },
        ),
        "pass",
        "Padding, strided window views and einsum.",
    ),
]
