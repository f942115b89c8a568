"""Several kinks in one layer, where the chain rule need not give a subgradient of the whole."""

import numpy as np

from gradcheck import Spec, floats
from tests.zoo.case import Case


def relu_network(x, w1, w2):
    return np.maximum(x @ w1, 0) @ w2


def relu_network_backward(dy, x, w1, w2):
    z = x @ w1
    dz = (dy @ w2.T) * (z > 0)
    return dz @ w1.T, x.T @ dz, np.maximum(z, 0).T @ dy


CASES = [
    Case(
        "relu_network",
        Spec(
            relu_network,
            relu_network_backward,
            inputs={"x": floats("batch n"), "w1": floats("n hidden"), "w2": floats("hidden m")},
        ),
        "pass",
        "A zero row of x puts every unit on its kink; dx = 0 is what autograd gives there too.",
    ),
]
