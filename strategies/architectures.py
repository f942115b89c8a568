"""Strategies for networks, each with an input that fits. All shrink to the smallest network.

An argument that is a sequence lists the choices, the simplest first. As with arrays, Hypothesis
draws the structure and a seed, and the seed fills in the values.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from hypothesis import strategies as st
from numpy.random import Generator

from gradcheck import reference as ref
from gradcheck.reference.common import Array, look_up

T = TypeVar("T")
N = TypeVar("N", ref.Feedforward, ref.Network)

ALL_ACTIVATIONS = tuple(ref.ACTIVATIONS)
ELEMENTWISE = tuple(name for name in ALL_ACTIVATIONS if name != "softmax")
IMAGE_LAYERS = ("conv2d", "activation", "batch_norm", "max_pool", "average_pool")
HEADS = {"none": None, "flatten": ref.Flatten, "global_average_pool": ref.GlobalAveragePool}
SHORTCUTS = ("identity", "projection", "none")
EITHER = (False, True)

# Tiny batches often have next to no variance, which the usual 1e-5 would amplify 300-fold a layer.
BatchNorm = partial(ref.BatchNorm, epsilon=0.1)


class FeedforwardCase(NamedTuple):
    network: ref.Feedforward
    x: Array
    y: Array


class NetworkCase(NamedTuple):
    network: ref.Network
    x: Array


@st.composite
def feedforward_networks(
    draw: st.DrawFn,
    depths: Sequence[int] = (1, 2, 3, 4),
    activations: Sequence[str] = ALL_ACTIVATIONS,
    costs: Sequence[str] = tuple(ref.COSTS),
    outputs: Sequence[str] = ALL_ACTIVATIONS,
    scales: Sequence[float] = (1,),
    max_width: int = 4,
) -> FeedforwardCase:
    """`activations` are for hidden layers, `outputs` for the last, and `scales` multiply x."""
    endings = [(c, o) for c in costs for o in outputs if o in look_up(ref.COSTS, c, "cost")]
    cost, output = _pick(draw, endings)
    hidden = [_pick(draw, activations) for _ in range(_pick(draw, depths) - 1)]
    widths = [draw(_lengths(max_width)) for _ in range(len(hidden) + 2)]
    batch, scale, rng = draw(_lengths(3)), _pick(draw, scales), draw(_generators())
    network = ref.Feedforward.random(widths, [*hidden, output], cost, draw(_seeds()))
    x = scale * rng.normal(size=(batch, widths[0]))
    return FeedforwardCase(_generic(network, rng), x, rng.uniform(size=(batch, widths[-1])))


@st.composite
def convolutional_networks(
    draw: st.DrawFn,
    depths: Sequence[int] = (1, 2, 3),
    layers: Sequence[str] = IMAGE_LAYERS,
    kernels: Sequence[int] = (1, 2, 3),
    strides: Sequence[int] = (1, 2, 3),
    paddings: Sequence[int] = (0, 1, 2),
    heads: Sequence[str] = tuple(HEADS),
    max_width: int = 3,
    max_side: int = 5,
) -> NetworkCase:
    """Image layers in a row, then perhaps a dense head. Kernels are cut down to fit the image."""
    rng = draw(_generators())

    def conv2d(channels: int, *sides: int) -> ref.Module:
        padding = _pick(draw, paddings)
        rows, columns = (min(_pick(draw, kernels), side + 2 * padding) for side in sides)
        n_out, stride = draw(_lengths(max_width)), _pick(draw, strides)
        return ref.Conv2d(channels, n_out, rng, (rows, columns), stride, padding)

    def pool(kind: Callable[[int, int], ref.Module], channels: int, *sides: int) -> ref.Module:
        return kind(min(_pick(draw, kernels), *sides), _pick(draw, strides))

    makers: dict[str, Callable[..., ref.Module]] = {
        "conv2d": conv2d,
        "activation": lambda *shape: ref.Activation(_pick(draw, ALL_ACTIVATIONS)),
        "batch_norm": lambda channels, *sides: BatchNorm(channels),
        "max_pool": partial(pool, ref.MaxPool),
        "average_pool": partial(pool, ref.AveragePool),
    }
    x = a = rng.normal(size=[draw(_lengths(most)) for most in (2, max_width, max_side, max_side)])
    chain = []
    for _ in range(_pick(draw, depths)):
        chain.append(look_up(makers, _pick(draw, layers), "layer")(*a.shape[1:]))
        a, _ = chain[-1].forward(a)
    if head := look_up(HEADS, _pick(draw, heads), "head"):
        a, _ = head().forward(a)
        chain += [head(), ref.Dense(a.shape[1], draw(_lengths(max_width)), rng)]
    return NetworkCase(_generic(ref.Network(chain), rng), x)


@st.composite
def residual_networks(
    draw: st.DrawFn,
    blocks: Sequence[int] = (1, 2, 3),
    kernels: Sequence[int | None] = (None, 1, 3),
    branches: Sequence[str] = tuple(ref.BRANCHES),
    shortcuts: Sequence[str] = SHORTCUTS,
    preactivation: Sequence[bool] = EITHER,
    batch_norm: Sequence[bool] = EITHER,
    activations: Sequence[str] = ELEMENTWISE,
    max_width: int = 3,
    max_side: int = 3,
) -> NetworkCase:
    """Blocks in a row. The kernel None makes them dense, and the shortcut "none" plain."""
    design = ref.Design(
        _pick(draw, branches),
        _pick(draw, preactivation),
        _pick(draw, activations),
        BatchNorm if _pick(draw, batch_norm) else None,
        _pick(draw, kernels),
    )
    rng, width = draw(_generators()), draw(_lengths(max_width))
    x = _inputs(draw, rng, width, max_side if design.kernel else None)
    chain: list[ref.Module] = []
    for _ in range(_pick(draw, blocks)):
        shortcut = _pick(draw, shortcuts)
        keeps_shape = look_up({s: s == "identity" for s in SHORTCUTS}, shortcut, "shortcut")
        n_out = width if keeps_shape else draw(_lengths(max_width))
        stride = 1 if keeps_shape or not design.kernel else _pick(draw, (1, 2))
        block = ref.Network(design.block(width, n_out, rng, stride, project=not keeps_shape))
        chain += (ref.plain_twin(block) if shortcut == "none" else block).layers
        width = n_out
    return NetworkCase(_generic(ref.Network(chain), rng), x)


@st.composite
def networks_around(
    draw: st.DrawFn,
    make_layer: Callable[[int, Generator], ref.Module],
    blocks: Sequence[int] = (1, 2, 3),
    shortcuts: Sequence[str] = ("none", "identity", "projection"),
    widths: Sequence[int] = (1, 2, 3, 4),
    images: bool = False,
) -> NetworkCase:
    """Plain and residual blocks that each hold a `make_layer(width, rng)`, which keeps its shape.

    The layer may stand first, where it shares x with the shortcut, or last, where it shares dy.
    """
    rng, width = draw(_generators()), _pick(draw, widths)
    design = ref.Design(kernel=1 if images else None)

    def weights() -> list[ref.Module]:
        return [design.weights(width, width, rng)]

    joins: dict[str, Callable[[list[ref.Module]], list[ref.Module]]] = {
        "none": lambda branch: branch,
        "identity": lambda branch: [ref.Residual(branch)],
        "projection": lambda branch: [ref.Residual(branch, weights())],
    }
    x = _inputs(draw, rng, width, 4 if images else None)
    chain: list[ref.Module] = []
    for _ in range(_pick(draw, blocks)):
        before, after = (weights() if _pick(draw, EITHER) else [] for _ in range(2))
        join = look_up(joins, _pick(draw, shortcuts), "shortcut")
        chain += join([*before, make_layer(width, rng), *after])
    return NetworkCase(_generic(ref.Network(chain), rng), x)


def _pick(draw: st.DrawFn, choices: Sequence[T]) -> T:
    return draw(st.sampled_from(choices))


def _lengths(most: int) -> st.SearchStrategy[int]:
    """An axis of 1 hides most slips, so it is the rarest."""
    return st.sampled_from([1, *[*range(2, most + 1)] * (8 // most + 1)])


def _seeds() -> st.SearchStrategy[int]:
    return st.integers(0, 2**32)


def _generators() -> st.SearchStrategy[Generator]:
    return _seeds().map(np.random.default_rng)


def _inputs(draw: st.DrawFn, rng: Generator, width: int, max_side: int | None) -> Array:
    if max_side is None:
        return rng.normal(size=(draw(_lengths(4)), width))
    batch, rows, columns = (draw(_lengths(most)) for most in (2, max_side, max_side))
    return rng.normal(size=(batch, width, rows, columns))


def _generic(network: N, rng: Generator) -> N:
    """Move every parameter off its first value: biases of 0 and scales of 1 hide slips."""
    return network.with_parameters(
        {name: p + rng.normal(0, 0.3, p.shape) for name, p in network.parameters().items()}
    )
