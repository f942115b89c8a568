"""Layers with a planted slip each. Try: gradcheck audit examples/wrong_layers.py"""

import numpy as np

from gradcheck import Spec, floats, indices


def normalise(x):
    sigma = np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (x - x.mean(-1, keepdims=True)) / sigma, sigma


def layer_norm_forward(x, gamma, beta):
    return gamma * normalise(x)[0] + beta


def layer_norm_backward(dy, x, gamma, beta):
    z, sigma = normalise(x)
    # The slip: gamma belongs inside the means. The usual test, with gamma = 1, cannot tell.
    centred = dy - dy.mean(-1, keepdims=True) - z * (dy * z).mean(-1, keepdims=True)
    return gamma * centred / sigma, (dy * z).sum(0), dy.sum(0)


layer_norm = Spec(
    layer_norm_forward,
    layer_norm_backward,
    inputs={"x": floats("batch n"), "gamma": floats("n"), "beta": floats("n")},
)


def embedding_forward(table, ids):
    return table[ids]


def embedding_backward(dy, table, ids):
    dtable = np.zeros_like(table)
    dtable[ids] += dy  # The slip: a word that appears twice is counted once.
    return dtable


embedding = Spec(
    embedding_forward,
    embedding_backward,
    inputs={"table": floats("words n"), "ids": indices("length", below="words")},
)


def softplus_forward(x):
    return np.logaddexp(0, x)


def softplus_backward(dy, x):
    return dy * np.exp(x) / (1 + np.exp(x))  # The slip: inf / inf, though the formula is right.


softplus = Spec(softplus_forward, softplus_backward, inputs={"x": floats("n")})


def relu_forward(x):
    return np.maximum(x, 0)


def relu_backward(dy, x):
    dy[x <= 0] = 0  # The slip: a shortcut that shares this dy now gets the wrong one.
    return dy


relu = Spec(relu_forward, relu_backward, inputs={"x": floats("n")})
