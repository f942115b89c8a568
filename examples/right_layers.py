"""Correct layers, in the plain convention. Try: gradcheck audit examples/right_layers.py"""

import numpy as np
from hypothesis import strategies as st

from gradcheck import Spec, floats, indices


def dense_forward(x, w, b):
    return x @ w + b


def dense_backward(dy, x, w, b):
    return dy @ w.T, x.T @ dy, dy.sum(0)


dense = Spec(
    dense_forward,
    dense_backward,
    inputs={"x": floats("batch n"), "w": floats("n m"), "b": floats("m")},
)


def leaky_relu_forward(x, slope):
    return np.where(x > 0, x, slope * x)


def leaky_relu_backward(dy, x, slope):
    return np.where(x > 0, dy, slope * dy)


# A Hypothesis strategy is a hyperparameter: it is varied, and not differentiated.
leaky_relu = Spec(
    leaky_relu_forward,
    leaky_relu_backward,
    inputs={"x": floats("n"), "slope": st.sampled_from([0.0, 0.01, 0.2])},
)


def softmax_forward(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_backward(dy, x):
    p = softmax_forward(x)
    return p * (dy - (dy * p).sum(-1, keepdims=True))


softmax = Spec(softmax_forward, softmax_backward, inputs={"x": floats("batch classes")})


def embedding_forward(table, ids):
    return table[ids]


def embedding_backward(dy, table, ids):
    dtable = np.zeros_like(table)
    np.add.at(dtable, ids, dy)
    return dtable


embedding = Spec(
    embedding_forward,
    embedding_backward,
    inputs={"table": floats("words n"), "ids": indices("length", below="words")},
)
