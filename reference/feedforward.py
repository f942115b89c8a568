"""Backpropagation through a feedforward network: the equations BP1 to BP4.

Samples are rows, so the w a of the equations is `a @ w.T` here. Layers count from 0, and z[l],
a[l] and delta[l] belong to weights[l].
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from gradcheck.reference.activations import ACTIVATIONS
from gradcheck.reference.common import Array, look_up
from gradcheck.reference.costs import cost_for


@dataclass(frozen=True)
class Trace:
    """All that one pass forward and back computes, layer by layer."""

    cost: float
    z: list[Array]
    a: list[Array]
    delta: list[Array]  # dC/dz
    dw: list[Array]
    db: list[Array]
    first_weights: Array

    @property
    def dx(self) -> Array:
        """Left until asked for: learning does not need it, and it costs a matrix product."""
        return self.delta[0] @ self.first_weights


@dataclass(frozen=True)
class Feedforward:
    weights: Sequence[Array]  # weights[l] has the shape (out, in)
    biases: Sequence[Array]
    activations: Sequence[str]  # one for each layer
    cost: str = "quadratic"

    def forward(self, x: Array) -> tuple[list[Array], list[Array]]:
        """z and a for every layer. The output is a[-1]."""
        self._check(x)
        z: list[Array] = []
        a: list[Array] = []
        for w, b, name in zip(self.weights, self.biases, self.activations):
            z.append((a[-1] if a else x) @ w.T + b)
            a.append(ACTIVATIONS[name].forward(z[-1]))
        return z, a

    def evaluate(self, x: Array, y: Array) -> float:
        """The cost alone."""
        z, a = self.forward(x)
        return cost_for(self.cost, self.activations[-1], z[-1], y).value(z[-1], a[-1], y)

    def trace(self, x: Array, y: Array) -> Trace:
        """Go forward, then back."""
        z, a = self.forward(x)
        cost = cost_for(self.cost, self.activations[-1], z[-1], y)
        delta = [cost.delta(z[-1], a[-1], y)] * len(z)  # BP1; the loop fills in the other layers
        for l in reversed(range(len(z) - 1)):
            sigma = ACTIVATIONS[self.activations[l]]
            delta[l] = sigma.backward(delta[l + 1] @ self.weights[l + 1], z[l])  # BP2
        db = [d.sum(axis=0) for d in delta]  # BP3
        dw = [d.T @ below for d, below in zip(delta, [x, *a])]  # BP4
        return Trace(cost.value(z[-1], a[-1], y), z, a, delta, dw, db, self.weights[0])

    def gradients(self, x: Array, y: Array) -> tuple[float, dict[str, Array]]:
        """The cost, and its gradient for each of `parameters()`."""
        trace = self.trace(x, y)
        return trace.cost, _by_name(trace.dw, trace.db)

    def parameters(self) -> dict[str, Array]:
        return _by_name(self.weights, self.biases)

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        weights, biases = ([parameters[f"{k}{l}"] for l in range(len(self.weights))] for k in "wb")
        return replace(self, weights=weights, biases=biases)

    @classmethod
    def random(
        cls,
        widths: Sequence[int],
        activations: str | Sequence[str] = "sigmoid",
        cost: str = "quadratic",
        seed: int = 0,
    ) -> Self:
        """A fresh network. `widths` starts with that of the input, as in [784, 30, 10]."""
        rng = np.random.default_rng(seed)
        weights = [rng.normal(size=(m, n)) / np.sqrt(n) for n, m in pairwise(widths)]
        biases = [np.zeros(m) for m in widths[1:]]
        return cls(weights, biases, _one_each(activations, len(weights)), cost)

    def _check(self, x: Array) -> None:
        if not len(self.weights) == len(self.biases) == len(self.activations) > 0:
            raise ValueError(
                f"There are {len(self.weights)} weight matrices, {len(self.biases)} biases and "
                f"{len(self.activations)} activations. Give one of each for every layer."
            )
        if x.ndim != 2 or len(x) == 0:
            raise ValueError(f"x has shape {x.shape}. Give one or more rows, one for each sample.")
        width = x.shape[1]
        for l, (w, b, name) in enumerate(zip(self.weights, self.biases, self.activations)):
            look_up(ACTIVATIONS, name, f"activation in layer {l},")
            if b.ndim != 1 or w.shape != (len(b), width):
                raise ValueError(
                    f"In layer {l}, weights of shape {w.shape} and biases of shape {b.shape} meet "
                    f"{width} inputs. They need the shapes (out, {width}) and (out,)."
                )
            width = len(b)

    def __str__(self) -> str:
        layers = (
            f"{name} {w.shape[1]}->{len(w)}" for w, name in zip(self.weights, self.activations)
        )
        return f"[{', '.join(layers)}] with the {self.cost} cost"


def backprop(
    weights: Sequence[Array],
    biases: Sequence[Array],
    x: Array,
    y: Array,
    activations: str | Sequence[str] = "sigmoid",
    cost: str = "quadratic",
) -> tuple[float, list[Array], list[Array]]:
    """The cost over the rows of x and y, and its gradients for the weights and the biases."""
    trace = Feedforward(weights, biases, _one_each(activations, len(weights)), cost).trace(x, y)
    return trace.cost, trace.dw, trace.db


def _one_each(activations: str | Sequence[str], depth: int) -> Sequence[str]:
    return [activations] * depth if isinstance(activations, str) else activations


def _by_name(weights: Sequence[Array], biases: Sequence[Array]) -> dict[str, Array]:
    return {f"{k}{l}": v for l, pair in enumerate(zip(weights, biases)) for k, v in zip("wb", pair)}
