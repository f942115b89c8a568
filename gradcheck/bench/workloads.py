"""The layers that the checkers are timed on. Those without NumPy calls also run on tensors."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from gradcheck.model.declarations import floats
from gradcheck.model.dims import axes_in, length
from gradcheck.model.layer import Array
from gradcheck.model.spec import Spec
from gradcheck.reference.activations import softmax
from gradcheck.reference.operations import conv2d, conv2d_backward

Work: TypeAlias = Callable[[], object]  # what is timed
Pair: TypeAlias = tuple[Callable[..., Any], Callable[..., Any]]  # a forward and its backward


def peer(framework: str) -> Any:
    return import_module(f"gradcheck.bench.{framework}_peer")


def dense(x: Any, w: Any, b: Any) -> Any:
    return x @ w + b


def dense_backward(dy: Any, x: Any, w: Any, b: Any) -> Any:
    return dy @ w.T, x.T @ dy, dy.sum(0)


def convolution(x: Array, w: Array, b: Array) -> Any:
    return conv2d(x, w, b, stride=1, padding=1)


def convolution_backward(dy: Array, x: Array, w: Array, b: Array) -> Any:
    return conv2d_backward(dy, x, w, b, stride=1, padding=1)


def _standardise(x: Any) -> tuple[Any, Any]:
    centred = x - x.mean(1)[:, None]
    scale = ((centred * centred).mean(1)[:, None] + 1e-5) ** -0.5
    return centred * scale, scale


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    return _standardise(x)[0] * gain + bias


def layer_norm_backward(dy: Any, x: Any, gain: Any, bias: Any) -> Any:
    unit, scale = _standardise(x)
    g = dy * gain
    dx = scale * (g - g.mean(1)[:, None] - unit * (g * unit).mean(1)[:, None])
    return dx, (dy * unit).sum(0), dy.sum(0)


def dense_batch_norm(x: Any, w: Any, b: Any) -> Any:
    """The batch's mean takes b out again, so its gradient is a sum that cancels to zero."""
    return _standardise(dense(x, w, b).T)[0].T


def dense_batch_norm_backward(dy: Any, x: Any, w: Any, b: Any) -> Any:
    return dense_backward(layer_norm_backward(dy.T, dense(x, w, b).T, 1, 0)[0].T, x, w, b)


def attention_with(softmax: Callable[[Any], Any]) -> Pair:
    """`softmax` works along rows."""

    def weights(q: Any, k: Any) -> Any:
        return softmax(q @ k.T / math.sqrt(q.shape[1]))

    def attention(q: Any, k: Any, v: Any) -> Any:
        return weights(q, k) @ v

    def attention_backward(dy: Any, q: Any, k: Any, v: Any) -> Any:
        p, dp = weights(q, k), dy @ v.T
        ds = p * (dp - (dp * p).sum(1)[:, None]) / math.sqrt(q.shape[1])
        return ds @ k, ds.T @ q, p.T @ dy

    return attention, attention_backward


attention, attention_backward = attention_with(softmax)


@dataclass(frozen=True)
class Workload:
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    dims: dict[str, str]
    spoil: Callable[[Any], Any] | None = None  # plants an error in the first gradient

    def pair(self, library: str) -> Pair:
        """As written for this library."""
        own = {} if library == "numpy" else peer(library).REWRITTEN
        forward, backward = own.get(self.forward, (self.forward, self.backward))
        if (spoil := self.spoil) is None:
            return forward, backward

        @functools.wraps(backward)
        def spoilt(*arguments: Any, **keywords: Any) -> Any:
            first, *others = backward(*arguments, **keywords)
            return spoil(first), *others

        return forward, spoilt

    def spec(self) -> Spec:
        inputs = {name: floats(dims) for name, dims in self.dims.items()}
        return Spec(*self.pair("numpy"), inputs=inputs)

    def large_inputs(self, count: int) -> dict[str, Array]:
        """At least `count` numbers in all, with every free axis of one length."""
        n = 1
        while sum(map(math.prod, self._shapes([n] * len(self._axes())))) < count:
            n += 1
        return self.inputs(self._shapes([n] * len(self._axes())), seed=0)

    def small_shapes(self, count: int) -> list[list[tuple[int, ...]]]:
        lengths = np.random.default_rng(0).integers(1, 7, (count, len(self._axes())))
        return [self._shapes(row) for row in lengths.tolist()]

    def inputs(self, shapes: list[tuple[int, ...]], seed: int) -> dict[str, Array]:
        rng = np.random.default_rng(seed)
        return {name: rng.standard_normal(shape) for name, shape in zip(self.dims, shapes)}

    def _axes(self) -> list[str]:
        return axes_in(" ".join(self.dims.values()).split())

    def _shapes(self, lengths: list[int]) -> list[tuple[int, ...]]:
        sizes = dict(zip(self._axes(), lengths))
        return [tuple(length(term, sizes) for term in dims.split()) for dims in self.dims.values()]


WORKLOADS = {
    "dense": Workload(dense, dense_backward, {"x": "batch n", "w": "n m", "b": "m"}),
    "convolution": Workload(
        convolution, convolution_backward, {"x": "2 4 height width", "w": "4 4 3 3", "b": "4"}
    ),
    "normalisation": Workload(
        layer_norm, layer_norm_backward, {"x": "batch n", "gain": "n", "bias": "n"}
    ),
    "attention": Workload(
        attention, attention_backward, {"q": "queries d", "k": "keys d", "v": "keys m"}
    ),
}
CANCELLING = Workload(dense_batch_norm, dense_batch_norm_backward, WORKLOADS["dense"].dims)


def nudge_one_element(gradient: Any, by: float, convert: Callable[[Array], Any]) -> Any:
    """`by` is relative to a typical element. `convert` makes an array of the gradient's library."""
    nudge = np.zeros(gradient.shape)
    nudge.flat[nudge.size // 3] = by
    return gradient + convert(nudge) * (gradient * gradient).mean() ** 0.5
