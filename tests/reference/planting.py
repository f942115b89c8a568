"""Faults planted in the reference, each an edit to the source of one function."""

import inspect
import textwrap
from typing import NamedTuple

from gradcheck.reference import Feedforward, Network, Residual, Trace, activations, costs
from gradcheck.reference import operations as ops


class Fault(NamedTuple):
    family: str  # the one that must notice
    function: object
    old: str
    new: str

    def plant(self, monkeypatch):
        function = inspect.unwrap(self.function)
        source = textwrap.dedent(inspect.getsource(function))
        assert source.count(self.old) == 1, f"{self.old!r} no longer names one place"
        namespace = dict(function.__globals__)
        exec(source.replace(self.old, self.new), namespace)
        edited = inspect.unwrap(namespace[function.__name__])
        monkeypatch.setattr(function, "__code__", getattr(edited, "fget", edited).__code__)


FF, CONV, DENSE_RES = "feedforward", "convolutional", "dense residual"
trace = Feedforward.trace

# fmt: off
FAULTS = {
    "sigma' at a in place of z": Fault(FF, trace, "[l + 1], z[l])", "[l + 1], a[l])"),
    "BP2 without its transpose": Fault(
        FF, trace, "@ self.weights[l + 1]", "@ (w := self.weights[l + 1]).T.reshape(w.shape)"
    ),
    "BP2 with the next layer's sigma": Fault(FF, trace, "activations[l]]", "activations[l + 1]]"),
    "BP3 as a mean": Fault(FF, trace, "d.sum(axis=0)", "d.mean(axis=0)"),
    "BP4 with z in place of a": Fault(FF, trace, "[x, *a]", "[x, *z]"),
    "dx off by 1e-9": Fault(FF, Trace.dx.fget, "first_weights", "first_weights * (1 + 1e-9)"),
    "BP1 without 1/n": Fault(FF, costs.quadratic_delta, " / len(z)", ""),
    "BP1 with its sign flipped": Fault(
        FF, costs.quadratic_delta, "a - y", "y - a"
    ),
    "cross entropy with targets swapped": Fault(
        FF, costs.sigmoid_cross_entropy_delta, "(1 - y) * a", "y * a"
    ),
    "targets assumed to sum to 1": Fault(
        FF, costs.softmax_cross_entropy_delta, " * y.sum(axis=1, keepdims=True)", ""
    ),
    "sigmoid' doubled": Fault(FF, activations.sigmoid_prime, "0.5 /", "1 /"),
    "tanh' at the wrong scale": Fault(FF, activations.tanh_prime, "(2 * z)", "(z)"),
    "relu' reversed": Fault(FF, activations.relu_prime, "z > 0", "z < 0"),
    "leak forgotten": Fault(FF, activations.leaky_relu_prime, "LEAK", "0"),
    "softplus' mirrored": Fault(FF, activations.softplus_prime, "sigmoid(z)", "sigmoid(-z)"),
    "gelu' with a rounded pi": Fault(FF, activations.gelu_prime, "math.pi", "3.14159265"),
    "softmax as if elementwise": Fault(
        FF, activations.softmax_backward, "(a * da).sum(axis=1, keepdims=True)", "a * da"
    ),
    "stride ignored": Fault(CONV, ops.conv2d_backward, "stride, padding), dw", "1, padding), dw"),
    "kernel flipped": Fault(CONV, ops.conv2d_backward, "w[..., u, v]", "w[..., ~u, ~v]"),
    "conv bias from one sample": Fault(CONV, ops.conv2d_backward, "dy.sum(", "dy[:1].sum("),
    "overlaps overwritten": Fault(CONV, ops.windows_backward, "+=", "="),
    "padding cut from one side": Fault(
        CONV, ops.windows_backward, "padding : padding + height", ":height"
    ),
    "max pool pays the minimum": Fault(CONV, ops.max_pool_backward, "patches.max", "patches.min"),
    "average pool divides by the side": Fault(CONV, ops.average_pool_backward, "size**2", "size"),
    "global pool divides by rows only": Fault(
        CONV, ops.global_average_pool_backward, " * x.shape[3]", ""
    ),
    "flatten in column order": Fault(
        CONV, ops.flatten_backward, "dy.reshape(x.shape)", "dy.reshape(x.shape, order='F')"
    ),
    "batch norm ignores the variance": Fault(
        CONV, ops.batch_norm_backward, " - through_variance", ""
    ),
    "batch norm counts samples, not pixels": Fault(
        CONV, ops.batch_norm_backward, "x.size // len(gamma)", "len(x)"
    ),
    "batch norm forgets gamma": Fault(
        DENSE_RES, ops.batch_norm_backward, "_per_channel(gamma, x) / std", "1 / std"
    ),
    "dense dw transposed": Fault(
        DENSE_RES, ops.dense_backward, "dy.T @ x", "(x.T @ dy).reshape(w.shape)"
    ),
    "shortcut dropped": Fault(DENSE_RES, Residual.backward, "through_shortcut + ", ""),
    "projection treated as the identity": Fault(
        DENSE_RES, Residual.backward, "dx = through_shortcut", "dx = dy"
    ),
    "paths averaged": Fault(
        "convolutional residual", Residual.backward, "return dx,", "return dx / 2,"
    ),
    "layers visited forwards": Fault(
        DENSE_RES, Network.backward, "reversed(range(len(self.layers)))", "range(len(self.layers))"
    ),
}

LAW_BREAKERS = [
    FAULTS["BP1 with its sign flipped"]._replace(family="BP1"),
    FAULTS["sigma' at a in place of z"]._replace(family="BP2"),
    Fault("BP3", trace, "z, a, delta,", "z, a, [2 * d for d in delta],"),
    Fault("BP4", trace, "z, a, delta,", "z, z, delta,"),
    Fault("batch is the mean of online", costs.quadratic, "(2 * len(z))", "2"),
    Fault("R1", Residual.forward, "h + F", "h * (1 + 1e-15) + F"),
    FAULTS["shortcut dropped"]._replace(family="R2"),
]
# fmt: on
