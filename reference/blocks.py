"""Residual blocks and networks, after He et al., and their plain twins."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from gradcheck.reference.common import look_up
from gradcheck.reference.layers import Activation, BatchNorm, Conv2d, Dense, GlobalAveragePool
from gradcheck.reference.network import Module, Network, Residual

MAX_RESNET_DEPTH = 10_000  # over a gigabyte of weights at the usual widths

# For each weight layer of a branch: is it spatial or 1x1, and by what is its width divided?
BRANCHES = {
    "basic": [(True, 1), (True, 1)],
    "bottleneck": [(False, 4), (True, 4), (False, 1)],
}


@dataclass(frozen=True)
class Design:
    """The choices that all the blocks of a network share."""

    branch: str = "basic"
    preactivation: bool = False
    activation: str = "relu"
    norm: Callable[[int], Module] | None = BatchNorm
    kernel: int | None = 3  # an odd size, or None for dense layers

    def __post_init__(self) -> None:
        look_up(BRANCHES, self.branch, "branch")
        if self.kernel is not None and self.kernel % 2 == 0:
            raise ValueError(f"The kernel is {self.kernel}. Only an odd one keeps an image's size.")

    def block(
        self, n_in: int, n_out: int, rng: Generator, stride: int = 1, project: bool = False
    ) -> list[Module]:
        """One block and its f. The shortcut is a projection if asked, or if the shape changes."""
        branch = self._branch(n_in, n_out, rng, stride)
        changes_shape = n_in != n_out or stride != 1
        shortcut = [self.weights(n_in, n_out, rng, stride)] if project or changes_shape else []
        if self.preactivation:  # nothing stands between one sum and the next, so R1 and R2 hold
            return [Residual([*self.activate(n_in), *branch], shortcut)]
        branch += self.normalise(n_out)
        shortcut += self.normalise(n_out) if shortcut else []
        return [Residual(branch, shortcut), Activation(self.activation)]

    def _branch(self, n_in: int, n_out: int, rng: Generator, stride: int) -> list[Module]:
        """From the first weight layer to the last. The first takes the stride."""
        spatial, divisors = zip(*BRANCHES[self.branch])
        widths = [-(-n_out // divisor) for divisor in divisors]
        layers = [self.weights(n_in, widths[0], rng, stride, spatial[0])]
        for (n, m), is_spatial in zip(pairwise(widths), spatial[1:]):
            layers += [*self.activate(n), self.weights(n, m, rng, 1, is_spatial)]
        return layers

    def weights(
        self, n_in: int, n_out: int, rng: Generator, stride: int = 1, spatial: bool = False
    ) -> Module:
        if self.kernel is None:
            return Dense(n_in, n_out, rng)
        kernel = self.kernel if spatial else 1
        return Conv2d(n_in, n_out, rng, kernel, stride, padding=kernel // 2)

    def normalise(self, width: int) -> list[Module]:
        return [self.norm(width)] if self.norm else []

    def activate(self, width: int) -> list[Module]:
        return [*self.normalise(width), Activation(self.activation)]


def resnet(
    depth: int = 20,
    n_in: int = 3,
    n_out: int = 10,
    widths: Sequence[int] = (16, 32, 64),
    design: Design = Design(),
    seed: int = 0,
) -> Network:
    """The CIFAR network: a stem, a stage for each width, and a dense layer that gives z[L].

    `depth` counts weight layers, apart from projections. Each later stage halves the image.
    """
    rng = np.random.default_rng(seed)
    blocks = _blocks_per_stage(depth, len(widths) * len(BRANCHES[design.branch]))
    layers = [design.weights(n_in, widths[0], rng, spatial=True)]
    layers += [] if design.preactivation else design.activate(widths[0])
    for stage, (before, width) in enumerate(pairwise([widths[0], *widths])):
        layers += design.block(before, width, rng, stride=2 if stage else 1)
        for _ in range(blocks - 1):
            layers += design.block(width, width, rng)
    layers += design.activate(widths[-1]) if design.preactivation else []
    layers += [] if design.kernel is None else [GlobalAveragePool()]
    return Network([*layers, Dense(widths[-1], n_out, rng)])


def plain_twin(network: Network) -> Network:
    """A copy with the same weights and no shortcuts."""
    layers = [layer.branch if isinstance(layer, Residual) else layer for layer in network.layers]
    return Network(copy.deepcopy(layers))


def _blocks_per_stage(depth: int, step: int) -> int:
    blocks, left_over = divmod(depth - 2, step)
    if left_over or blocks < 1 or depth > MAX_RESNET_DEPTH:
        raise ValueError(
            f"This network cannot have depth {depth}. Choose from {step + 2}, {2 * step + 2}, "
            f"{3 * step + 2} and so on, up to the limit of {MAX_RESNET_DEPTH:,}."
        )
    return blocks
