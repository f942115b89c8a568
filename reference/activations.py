"""Each sigma with its derivative, written to keep their digits far into both tails."""

# NumPy types most arithmetic as Any, and casts would bury the formulas.
# mypy: warn-return-any=False

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gradcheck.reference.common import Array

LEAK = 0.01


@np.errstate(over="ignore")  # 1 / inf is the right answer
def sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


@np.errstate(over="ignore")
def sigmoid_prime(z: Array) -> Array:
    # sigmoid(z) * (1 - sigmoid(z)) is the same function, but rounds to zero from z = 37 on.
    return 0.5 / (1 + np.cosh(z))


def tanh(z: Array) -> Array:
    return np.tanh(z)


def tanh_prime(z: Array) -> Array:
    return 4 * sigmoid_prime(2 * z)  # 1 - tanh(z)**2, without the cancellation


def relu(z: Array) -> Array:
    return np.maximum(z, 0)


def relu_prime(z: Array) -> Array:
    return z > 0


def leaky_relu(z: Array) -> Array:
    return np.where(z > 0, z, LEAK * z)


def leaky_relu_prime(z: Array) -> Array:
    return np.where(z > 0, 1, LEAK)


def softplus(z: Array) -> Array:
    return np.logaddexp(0, z)


def softplus_prime(z: Array) -> Array:
    return sigmoid(z)


def gelu(z: Array) -> Array:
    return z * _normal_cdf(z)


def gelu_prime(z: Array) -> Array:
    return _normal_cdf(z) + z * np.exp(-z * z / 2) / math.sqrt(2 * math.pi)


def _normal_cdf(z: Array) -> Array:
    return np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2  # NumPy has no error function


def identity(z: Array) -> Array:
    return z


def identity_prime(z: Array) -> Array:
    return np.ones_like(z)


def softmax(z: Array) -> Array:
    """Over axis 1: the units of a dense layer, or the channels of an image."""
    e = np.exp(z - z.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


def softmax_backward(da: Array, z: Array) -> Array:
    """Every output depends on every z, so this takes the full Jacobian, diag(a) - a a^T."""
    a = softmax(z)
    return a * (da - (a * da).sum(axis=1, keepdims=True))


class Sigma(NamedTuple):
    forward: Callable[[Array], Array]
    backward: Callable[[Array, Array], Array]  # from dC/da and z to dC/dz


def elementwise(sigma: Callable[[Array], Array], prime: Callable[[Array], Array]) -> Sigma:
    def backward(da: Array, z: Array) -> Array:
        return da * prime(z)

    return Sigma(sigma, backward)


ACTIVATIONS = {
    "identity": elementwise(identity, identity_prime),
    "sigmoid": elementwise(sigmoid, sigmoid_prime),
    "tanh": elementwise(tanh, tanh_prime),
    "relu": elementwise(relu, relu_prime),
    "leaky_relu": elementwise(leaky_relu, leaky_relu_prime),
    "softplus": elementwise(softplus, softplus_prime),
    "gelu": elementwise(gelu, gelu_prime),
    "softmax": Sigma(softmax, softmax_backward),
}
