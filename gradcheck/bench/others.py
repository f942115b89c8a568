"""The work of the jobs that check nothing: start-up, and the reference's layers."""

import subprocess
import sys
from functools import partial

import numpy as np

from gradcheck import reference
from gradcheck.bench.results import OURS
from gradcheck.bench.workloads import Work, peer
from gradcheck.model.layer import Array
from gradcheck.reference import Activation, Conv2d, Dense, Feedforward, Module, Residual

WIDE = (8, 64, 16, 16)  # images for a convolution that its products should dominate


def start_up(program: str) -> Work:
    command = [sys.executable, "-c", program, "--help"]
    return partial(subprocess.run, command, check=True, capture_output=True)


def backprop(widths: list[int], batch: int) -> Work:
    network, x, y = _feedforward(widths, batch)
    return partial(reference.backprop, network.weights, network.biases, x, y)


def torch_backprop(widths: list[int], batch: int) -> Work:
    network, x, y = _feedforward(widths, batch)
    work: Work = peer("torch").backprop(network.weights, network.biases, x, y)
    return work


def backprop_products(widths: list[int], batch: int) -> Work:
    network, x, y = _feedforward(widths, batch)
    trace = network.trace(x, y)
    below = [x, *trace.a[:-1]]
    factors = [(a, w.T) for a, w in zip(below, network.weights)]
    factors += zip(trace.delta[1:], network.weights[1:])
    factors += [(delta.T, a) for delta, a in zip(trace.delta, below)]
    return lambda: [left @ right for left, right in factors]


def _feedforward(widths: list[int], batch: int) -> tuple[Feedforward, Array, Array]:
    rng = np.random.default_rng(0)
    x, y = rng.random((batch, widths[0])), rng.random((batch, widths[-1]))
    return Feedforward.random(widths), x, y


def one_pass(name: str, part: str, contender: str) -> Work:
    rng = np.random.default_rng(0)
    layers: dict[str, tuple[Module, tuple[int, ...]]] = {
        "dense": (Dense(256, 256, rng), (64, 256)),
        "convolution": (Conv2d(16, 16, rng, padding=1), (8, 16, 16, 16)),
        "residual": (
            Residual([Dense(256, 256, rng), Activation("relu"), Dense(256, 256, rng)]),
            (64, 256),
        ),
    }
    layer, shape = layers[name]
    x, dy = rng.standard_normal((2, *shape))
    passes: dict[str, Work]
    if contender == OURS:
        backward = partial(layer.backward, dy, layer.forward(x)[1])
        passes = {"forward": partial(layer.forward, x), "backward": backward}
    else:
        passes = peer(contender).passes(name, [x, *layer.parameters().values()], dy)
    return passes[part]


def convolution() -> Work:
    rng = np.random.default_rng(0)
    layer, (x, dy) = Conv2d(WIDE[1], WIDE[1], rng, padding=1), rng.standard_normal((2, *WIDE))
    return lambda: layer.backward(dy, layer.forward(x)[1])


def convolution_products() -> Work:
    """The three of that convolution, with the patches already laid out as a matrix."""
    (n, c, height, width), draw = WIDE, np.random.default_rng(0).standard_normal
    places = n * height * width
    patches, w, dy = draw((places, 9 * c)), draw((9 * c, c)), draw((places, c))
    return lambda: (patches @ w, dy @ w.T, patches.T @ dy)
