"""Normalisation layers and the softmax family."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import logsumexp

from gradcheck import Spec, floats
from tests.zoo.case import Case


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def softmax_diagonal_backward(dy, x):
    p = softmax(x)
    return (dy * p * (1 - p),)


def softmax_backward(dy, x):
    p = softmax(x)
    return (p * (dy - (dy * p).sum(axis=-1, keepdims=True)),)


def log_softmax(x, axis=-1):
    return x - logsumexp(x, axis=axis, keepdims=True)


def log_softmax_axis_backward(dy, x, axis):
    return (dy - np.exp(log_softmax(x, axis)) * dy.sum(axis=-1, keepdims=True),)


def log_softmax_chained_backward(dy, x):
    return softmax_backward(dy / softmax(x), x)


def shifted_softmax(x, shift):
    return softmax(x + shift)


def shifted_softmax_backward(dy, x, shift):
    (dx,) = softmax_backward(dy, x + shift)
    return dx, dx.sum(axis=-1, keepdims=True)


def layer_norm(x, gain, eps):
    centred = x - x.mean(axis=-1, keepdims=True)
    return gain * centred / np.sqrt(x.var(axis=-1, keepdims=True) + eps)


def layer_norm_backward(dy, x, gain, eps):
    scale = x.std(axis=-1, keepdims=True) + eps
    unit = (x - x.mean(axis=-1, keepdims=True)) / scale
    g = dy * gain
    g = g - g.mean(axis=-1, keepdims=True) - unit * (g * unit).mean(axis=-1, keepdims=True)
    return g / scale, (dy * unit).sum(axis=0)


def biased_batch_norm(x, bias, gain):
    z = x + bias
    return gain * (z - z.mean(axis=0)) / np.sqrt(z.var(axis=0) + 1e-3)


def biased_batch_norm_backward(dy, x, bias, gain):
    scale = np.sqrt(x.var(axis=0) + 1e-3)
    unit = (x - x.mean(axis=0)) / scale
    dz = gain * (dy - dy.mean(axis=0) - unit * (dy * unit).mean(axis=0)) / scale
    return dz, dz.sum(axis=0), (dy * unit).sum(axis=0)


MATRIX = {"x": floats("batch n")}

CASES = [
    Case(
        "softmax_diagonal",
        Spec(softmax, softmax_diagonal_backward, inputs=MATRIX),
        "wrong",
        "Only the diagonal of the Jacobian is applied.",
        source="https://github.com/deeplearning4j/libnd4j/issues/440",
    ),
    Case(
        "log_softmax_axis",
        Spec(
            log_softmax,
            log_softmax_axis_backward,
            inputs={"x": floats("batch n"), "axis": st.sampled_from([-1, 0, 1])},
        ),
        "wrong",
        "dy is summed over the last axis whatever `axis` says.",
    ),
    Case(
        "layer_norm",
        Spec(
            layer_norm,
            layer_norm_backward,
            inputs={"x": floats("batch n"), "gain": floats("n"), "eps": 1e-5},
        ),
        "wrong",
        "The forward adds eps under the root and the backward outside it.",
    ),
    Case(
        "log_softmax_chained",
        Spec(log_softmax, log_softmax_chained_backward, inputs=MATRIX),
        "unstable",
        "dy is divided by a probability that underflows once logits are 710 apart.",
        source="https://github.com/FluxML/NNlib.jl/issues/68",
    ),
    Case(
        "shifted_softmax",
        Spec(
            shifted_softmax,
            shifted_softmax_backward,
            inputs={"x": floats("batch n"), "shift": floats("batch 1")},
        ),
        "pass",
        "The shift has no effect, so its gradient is rounding noise around zero.",
    ),
    Case(
        "biased_batch_norm",
        Spec(
            biased_batch_norm,
            biased_batch_norm_backward,
            inputs={
                "x": floats("batch n", -10, 10),
                "bias": floats("n", -10, 10),
                "gain": floats("n", -10, 10),
            },
        ),
        "pass",
        "Centring cancels the bias, so its gradient is rounding noise around zero.",
    ),
    Case(
        "softmax_float32",
        Spec(softmax, softmax_backward, inputs={"x": floats("batch n", -8, 8, "float32")}),
        "pass",
        "Right to single precision.",
    ),
]
