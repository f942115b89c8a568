"""The size of the gradient at each layer of a plain network and of its residual twin.

    plain      x[l+1] = F(x[l])
    residual   x[l+1] = x[l] + F(x[l])          F(x) = w sigma(x), with the same w in both

A thousand layers take a gradient far outside float64, so it travels with its own exponent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gradcheck.reference.common import Array
from gradcheck.reference.layers import Activation, BatchNorm, Layer
from gradcheck.reference.network import Module, Network
from gradcheck.reference.operations import dense, dense_backward

MAX_DEPTH = 100_000
MAX_WEIGHTS = 2**27  # a gibibyte
GAINS = (1e-3, 1e3)
BATCH = 8
DECADES = 4  # a change of more than 10**4 from end to end is vanishing or explosion


@dataclass(frozen=True)
class Flow:
    """log10 of |dloss/dx[l]| / |dloss/dx[L]|, for l from 0 to L. A zero gradient is -inf."""

    plain: Array
    residual: Array
    shortcut: Array  # the two terms of R2: the I,
    branch: Array  # and the derivative of the sum of branches


@dataclass(frozen=True)
class Twins:
    depth: int
    width: int = 32
    activation: str = "sigmoid"
    gain: float = 1.0  # weights have the standard deviation gain / sqrt(width)
    batch_norm: bool = False  # in front of each sigma
    seed: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.depth <= MAX_DEPTH:
            raise ValueError(f"The depth is {self.depth:,}. Give one from 1 to {MAX_DEPTH:,}.")
        if not 1 <= self.width <= (widest := math.isqrt(MAX_WEIGHTS // self.depth)):
            raise ValueError(
                f"The width is {self.width:,}. At depth {self.depth:,}, give one from 1 to "
                f"{widest:,}: the weights may take up to 1 GiB."
            )
        if not GAINS[0] <= self.gain <= GAINS[1]:
            raise ValueError(f"The gain is {self.gain}. Give one from {GAINS[0]} to {GAINS[1]:g}.")

    def build(self) -> tuple[list[Network], Array, Array]:
        """Each layer's F, an input x[0], and a gradient dloss/dx[L] of size 1."""
        rng = np.random.default_rng(self.seed)
        x, dy = rng.normal(size=(2, BATCH, self.width))
        w = rng.normal(0, self.gain / math.sqrt(self.width), (self.depth, self.width, self.width))
        b = np.zeros(self.width)
        front = [BatchNorm(self.width)] * self.batch_norm + [Activation(self.activation)]
        branches = [Network([*front, Layer(dense, dense_backward, {"w": m, "b": b})]) for m in w]
        return branches, x, dy / np.linalg.norm(dy)

    def flow(self) -> Flow:
        branches, x, dy = self.build()
        flow = Flow(_plain(branches, x, dy), *_residual(branches, x, dy))
        # Only a ReLU is ever truly flat. Any other zero is a sigma' too small for float64.
        if self.activation != "relu" and np.isinf([flow.plain[0], *flow.branch[:-1]]).any():
            raise ValueError(
                f"A whole layer of {self.activation} units is too saturated to measure. "
                "Lower the gain, or raise the width."
            )
        return flow


def trend(log_sizes: Array) -> str:
    change = log_sizes[0] - log_sizes[-1]
    return "vanishes" if change < -DECADES else "explodes" if change > DECADES else "holds"


class Scaled(NamedTuple):
    """The array mantissa * 2**exponent. A backward is linear in dy, so it can take the mantissa."""

    mantissa: Array
    exponent: int = 0

    def normalised(self) -> "Scaled":
        _, shift = math.frexp(np.abs(self.mantissa).max())
        return Scaled(np.ldexp(self.mantissa, -shift), self.exponent + shift)

    def back_through(self, module: Module, cache: Any) -> "Scaled":
        return Scaled(module.backward(self.mantissa, cache)[0], self.exponent).normalised()

    def plus(self, other: "Scaled") -> "Scaled":
        top = max(self.exponent, other.exponent)
        mine, theirs = (np.ldexp(term.mantissa, term.exponent - top) for term in (self, other))
        return Scaled(mine + theirs, top).normalised()

    def log10_size(self) -> float:
        size = np.linalg.norm(self.mantissa)
        return math.log10(size) + self.exponent * math.log10(2) if size else -math.inf


def _plain(branches: Sequence[Module], x: Array, dy: Array) -> Array:
    gradient = Scaled(dy)
    sizes = [gradient.log10_size()]
    for F, cache in reversed(_forward(branches, x, shortcuts=False)):
        gradient = gradient.back_through(F, cache)
        sizes.append(gradient.log10_size())
    return np.array(sizes[::-1])


def _residual(branches: Sequence[Module], x: Array, dy: Array) -> Array:
    """Three rows: the sizes of the gradient, of its shortcut term, and of its branch term."""
    gradient = shortcut = Scaled(dy)
    branch = Scaled(np.zeros_like(dy))
    sizes = [[term.log10_size() for term in (gradient, shortcut, branch)]]
    for F, cache in reversed(_forward(branches, x, shortcuts=True)):
        step = gradient.back_through(F, cache)
        gradient, branch = gradient.plus(step), branch.plus(step)
        sizes.append([term.log10_size() for term in (gradient, shortcut, branch)])
    return np.array(sizes[::-1]).T


def _forward(branches: Sequence[Module], x: Array, shortcuts: bool) -> list[tuple[Module, Any]]:
    tape = []
    for F in branches:
        y, cache = F.forward(x)
        tape.append((F, cache))
        x = _within_range(x + y if shortcuts else y)
    return tape


def _within_range(x: Array) -> Array:
    """Hold each sample between 2**-200 and 2**200, which changes no Jacobian.

    Any sigma that lets x get so far is, out there, linear on each side of zero.
    """
    _, exponent = np.frexp(np.abs(x).max(axis=1, keepdims=True))
    return np.asarray(np.ldexp(x, np.clip(exponent, -200, 200) - exponent))
