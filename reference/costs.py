"""Each cost C, a mean over samples, with its delta[L] = dC/dz[L]. This is BP1.

Costs get z[L] as well as a[L], since the logarithm of a saturated a[L] has no digits left.
"""

# NumPy types most arithmetic as Any, and casts would bury the formulas.
# mypy: warn-return-any=False

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gradcheck.reference.activations import ACTIVATIONS, Sigma, sigmoid, softplus
from gradcheck.reference.common import Array, look_up


def quadratic(z: Array, a: Array, y: Array) -> float:
    return ((a - y) ** 2).sum() / (2 * len(z))


def quadratic_delta(z: Array, a: Array, y: Array, sigma: Sigma) -> Array:
    return sigma.backward((a - y) / len(z), z)


def sigmoid_cross_entropy(z: Array, a: Array, y: Array) -> float:
    """-y log(a) - (1 - y) log(1 - a), where -log(a) is softplus(-z)."""
    return (y * softplus(-z) + (1 - y) * softplus(z)).sum() / len(z)


def sigmoid_cross_entropy_delta(z: Array, a: Array, y: Array) -> Array:
    """a - y, arranged to keep its digits where a rounds to 1."""
    return ((1 - y) * a - y * sigmoid(-z)) / len(z)


def softmax_cross_entropy(z: Array, a: Array, y: Array) -> float:
    shifted = z - z.max(axis=1, keepdims=True)
    log_a = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -(y * log_a).sum() / len(z)


def softmax_cross_entropy_delta(z: Array, a: Array, y: Array) -> Array:
    """a - y, where each target sums to 1."""
    return (a * y.sum(axis=1, keepdims=True) - y) / len(z)


class Cost(NamedTuple):
    value: Callable[[Array, Array, Array], float]
    delta: Callable[[Array, Array, Array], Array]


# By the name of the cost, then by the activation of the last layer.
COSTS = {
    "quadratic": {
        name: Cost(quadratic, partial(quadratic_delta, sigma=sigma))
        for name, sigma in ACTIVATIONS.items()
    },
    "cross_entropy": {
        "sigmoid": Cost(sigmoid_cross_entropy, sigmoid_cross_entropy_delta),
        "softmax": Cost(softmax_cross_entropy, softmax_cross_entropy_delta),
    },
}


def cost_for(cost: str, output: str, z: Array, y: Array) -> Cost:
    """The cost by this name, for a last layer that gives z and has the activation `output`."""
    if y.shape != z.shape:
        raise ValueError(
            f"The last layer gives shape {z.shape}, but y has shape {y.shape}. "
            "Give one row of targets for each sample, with classes one-hot."
        )
    by_output = look_up(COSTS, cost, "cost")
    if output not in by_output:
        raise ValueError(
            f"The {cost} cost cannot follow {output!r}. End in one of: {', '.join(by_output)}."
        )
    return by_output[output]
