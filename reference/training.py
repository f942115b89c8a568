"""Gradient descent: online, in mini-batches, or on the whole batch."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradcheck.reference.activations import ACTIVATIONS
from gradcheck.reference.common import Array
from gradcheck.reference.costs import cost_for
from gradcheck.reference.feedforward import Feedforward
from gradcheck.reference.network import Module, Named


@dataclass(frozen=True)
class Model:
    """A network that gives z[L], with the last activation and the cost that follow it."""

    network: Module
    output: str = "softmax"
    cost: str = "cross_entropy"

    def gradients(self, x: Array, y: Array) -> tuple[float, Named]:
        """The cost, and its gradient for each of `parameters()`."""
        z, cache = self.network.forward(x)
        cost = cost_for(self.cost, self.output, z, y)
        a = ACTIVATIONS[self.output].forward(z)
        return cost.value(z, a, y), self.network.backward(cost.delta(z, a, y), cache)[1]

    def parameters(self) -> Named:
        return self.network.parameters()


def descend(
    model: Feedforward | Model,
    x: Array,
    y: Array,
    rate: float,
    batch_size: int | None = None,
    momentum: float = 0.0,
    seed: int = 0,
) -> Iterator[float]:
    """Each `next` trains the model in place for one epoch, and gives the mean cost that it met.

    A `batch_size` of 1 is online learning, and None is batch learning.
    """
    size = len(x) if batch_size is None else batch_size
    if size < 1 or not len(x) == len(y) > 0:
        raise ValueError(
            f"Cannot learn from {len(x)} samples and {len(y)} targets in batches of {size}. "
            "Give one target for each sample, and a batch size of at least 1."
        )
    rng = np.random.default_rng(seed)
    parameters = model.parameters()
    velocity = {name: np.zeros_like(array) for name, array in parameters.items()}
    while True:
        total = 0.0
        for batch in np.split(rng.permutation(len(x)), range(size, len(x), size)):
            cost, gradients = model.gradients(x[batch], y[batch])
            for name, gradient in gradients.items():
                velocity[name] = momentum * velocity[name] + gradient
                parameters[name] -= rate * velocity[name]
            total += cost * len(batch)
        yield float(total / len(x))
