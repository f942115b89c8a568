"""Scans, recurrences and attention."""

import numpy as np

from gradcheck import Spec, floats
from tests.zoo.case import Case


def chunked_cumsum(x):
    y = np.zeros(len(x))
    carry = 0.0
    for start in range(0, len(x), 16):
        y[start : start + 16] = carry + np.cumsum(x[start : start + 16])
        carry = y[start : start + 16][-1]
    return y


def chunked_cumsum_backward(dy, x):
    dx = np.zeros(len(x))
    for start in range(0, len(x), 16):
        dx[start : start + 16] = np.cumsum(dy[start : start + 16][::-1])[::-1]
    return (dx,)


def elman(x, w, h0):
    states = np.zeros(x.shape)
    h = h0
    for t in range(len(x)):
        h = np.tanh(x[t] + h @ w / len(h0))
        states[t] = h
    return states


def elman_backward(dy, x, w, h0):
    states = np.vstack([h0, elman(x, w, h0)])
    dx, dw, dh = np.zeros_like(x), np.zeros_like(w), np.zeros_like(h0)
    for t in reversed(range(len(x))):
        dx[t] = (dy[t] + dh) * (1 - states[t + 1] ** 2)
        dw += np.outer(states[t], dx[t]) / len(h0)
        dh = w @ dx[t] / len(h0)
    return dx, dw, dh


def attention_weights(q, k):
    scores = q @ k.T / np.sqrt(q.shape[1])
    scores -= scores.max(axis=1, keepdims=True)
    weights = np.exp(scores)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def attention(q, k, v):
    return attention_weights(q, k) @ v


def attention_backward(dy, q, k, v):
    p = attention_weights(q, k)
    dp = dy @ v.T
    ds = p * (dp - (dp * p).sum(axis=1, keepdims=True)) / np.sqrt(q.shape[1])
    return ds @ k, ds.T @ q, p.T @ dy


CASES = [
    Case(
        "chunked_cumsum",
        Spec(chunked_cumsum, chunked_cumsum_backward, inputs={"x": floats("time")}),
        "wrong",
        "No gradient is carried from one chunk of 16 to the one before.",
        source="https://github.com/NX-AI/mlstm_kernels/pull/10",
    ),
    Case(
        "elman",
        Spec(
            elman,
            elman_backward,
            inputs={"x": floats("time n"), "w": floats("n n", -1, 1), "h0": floats("n", -1, 1)},
        ),
        "pass",
        "Backpropagation through time, with units that may saturate.",
    ),
    Case(
        "attention",
        Spec(
            attention,
            attention_backward,
            inputs={
                "q": floats("queries d", -8, 8),
                "k": floats("keys d", -8, 8),
                "v": floats("keys m", -8, 8),
            },
        ),
        "pass",
        "Nearly one-hot weights leave dq and dk tiny beside dv.",
    ),
]
