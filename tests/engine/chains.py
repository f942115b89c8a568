"""Random chains of textbook layers. They are right by construction, so any fault is a false alarm.

Each step maps (x, w) to its output and its backward, where x is (batch, n) and w is (n, n).
"""

import random

import numpy as np

from gradcheck import Spec, floats


def dense(x, w):
    return x @ w, lambda dy: (dy @ w.T, x.T @ dy)


def bias(x, w):
    return x + w[0], lambda dy: (dy, np.vstack([dy.sum(0), 0 * w[1:]]))


def elementwise(function, slope):
    def step(x, w):
        y = function(x)
        return y, lambda dy: (dy * slope(x, y), 0)

    return step


def softmax(x, w):
    e = np.exp(x - x.max(1, keepdims=True))
    p = e / e.sum(1, keepdims=True)
    return p, lambda dy: (p * (dy - (dy * p).sum(1, keepdims=True)), 0)


def log_softmax(x, w):
    shifted = x - x.max(1, keepdims=True)
    y = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    return y, lambda dy: (dy - np.exp(y) * dy.sum(1, keepdims=True), 0)


def standardise(axis):
    def step(x, w):
        def mean(values):
            return 1 / x.shape[axis] * values.sum(axis, keepdims=True)

        scale = (x.var(axis, keepdims=True) + 1e-5) ** -0.5
        y = (x - x.mean(axis, keepdims=True)) * scale
        return y, lambda dy: (scale * (dy - mean(dy) - y * mean(dy * y)), 0)

    return step


def unit_rows(x, w):
    length = np.sqrt((x * x).sum(1, keepdims=True) + 1e-8)
    y = x / length
    return y, lambda dy: ((dy - y * (dy * y).sum(1, keepdims=True)) / length, 0)


def max_pool(x, w):
    """Each row becomes its largest entry, scaled apart so that what follows has work to do."""
    winners, scales = np.eye(x.shape[1], dtype=x.dtype)[x.argmax(1)], 1 + np.arange(x.shape[1]) % 3
    scales = scales.astype(x.dtype)
    y = x.max(1, keepdims=True) * scales
    return y, lambda dy: (winners * (dy * scales).sum(1, keepdims=True), 0)


def residual(x, w):
    h = np.maximum(x @ w, 0)
    return x + h, lambda dy: (dy + dy * (h > 0) @ w.T, x.T @ (dy * (h > 0)))


STEPS = {
    "dense": dense,
    "bias": bias,
    "relu": elementwise(lambda x: np.maximum(x, 0), lambda x, y: x > 0),
    "relu_closed": elementwise(lambda x: np.maximum(x, 0), lambda x, y: x >= 0),
    "leaky": elementwise(lambda x: np.where(x > 0, x, x / 8), lambda x, y: (7 * (x > 0) + 1) / 8),
    "abs": elementwise(abs, lambda x, y: np.sign(x)),
    "clip": elementwise(lambda x: np.clip(x, -1, 1), lambda x, y: abs(x) < 1),
    "sigmoid": elementwise(lambda x: 1 / (1 + np.exp(-x)), lambda x, y: y * (1 - y)),
    "tanh": elementwise(lambda x: np.tanh(x), lambda x, y: 1 - y * y),
    "softplus": elementwise(lambda x: np.logaddexp(0, x), lambda x, y: -np.expm1(-y)),
    "square": elementwise(lambda x: x * x, lambda x, y: 2 * x),
    "sine": elementwise(lambda x: np.sin(x), lambda x, y: np.cos(x)),
    "softmax": softmax,
    "log_softmax": log_softmax,
    "layer_norm": standardise(1),
    "batch_norm": standardise(0),
    "unit_rows": unit_rows,
    "max_pool": max_pool,
    "residual": residual,
}


def chain(seed, dtype):
    rng = random.Random(seed)
    names = rng.choices([*STEPS, "dense", "dense", "bias"], k=rng.randint(2, 4))

    def run(x, w):
        backwards = []
        for name in names:
            x, backward = STEPS[name](x, w)
            backwards.append(backward)
        return x, backwards

    def backward(dy, x, w):
        dw = np.zeros_like(w)
        for step in reversed(run(x, w)[1]):
            dy, share = step(dy)
            dw = dw + share
        return dy, dw

    inputs = {"x": floats("batch n", dtype=dtype), "w": floats("n n", dtype=dtype)}
    return Spec(lambda x, w: run(x, w)[0], backward, inputs=inputs, name=" > ".join(names))
