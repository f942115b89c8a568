"""The same work, done by JAX."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.test_util import check_grads

from gradcheck.bench import workloads
from gradcheck.bench.workloads import Pair, Work
from gradcheck.layers.jax.staging import enable_x64
from gradcheck.model.layer import Array


def _dense(x: Any, w: Any, b: Any) -> Any:
    return x @ w.T + b


LAYERS: dict[str, Callable[..., Any]] = {
    "dense": _dense,
    "convolution": lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
    "residual": lambda x, w1, b1, w2, b2: x + _dense(jax.nn.relu(_dense(x, w1, b1)), w2, b2),
}


def _convolution_backward(dy: Any, x: Any, w: Any, b: Any) -> Any:
    dx = jax.lax.conv(dy, w[:, :, ::-1, ::-1].swapaxes(0, 1), (1, 1), "SAME")
    dw = jax.lax.conv_with_general_padding(
        x.swapaxes(0, 1), dy.swapaxes(0, 1), (1, 1), [(1, 1), (1, 1)], None, None
    )
    return dx, dw.swapaxes(0, 1), dy.sum((0, 2, 3))


# The workloads whose NumPy code does not run on JAX's arrays.
REWRITTEN: dict[Any, Pair] = {
    workloads.convolution: (LAYERS["convolution"], _convolution_backward),
    workloads.attention: workloads.attention_with(jax.nn.softmax),
}
LENIENT = {"eps": 1e-2, "atol": float("inf")}  # below float64 the peer fails right layers


def array(values: Array, dtype: str = "float64") -> Any:
    with enable_x64(True):
        return jax.numpy.asarray(values, dtype)


def custom(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """A `custom_vjp` function from a pair that works on JAX arrays."""
    layer = jax.custom_vjp(forward)
    layer.defvjp(
        lambda *arrays: (forward(*arrays), arrays),
        lambda arrays, dy: backward(*jax.tree.leaves(dy), *arrays),
    )
    return layer


def wrap(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """A `custom_vjp` function from a NumPy pair."""

    def on_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arrays: jax.device_put(function(*map(np.asarray, arrays)))

    return custom(on_arrays(forward), on_arrays(backward))


def checks(
    function: Callable[..., Any], points: Sequence[Iterable[Array]], dtype: str = "float64"
) -> Work:
    arguments = [tuple(array(values, dtype) for values in point) for point in points]
    options = {} if dtype == "float64" else LENIENT

    def check_each() -> None:
        for arrays in arguments:
            check_grads(function, arrays, order=1, modes=["rev"], **options)  # type: ignore[no-untyped-call]

    return _in_float64(check_each)


def native(function: Callable[..., Any], arrays: Sequence[Any]) -> Work:
    """One forward and its backward, compiled."""

    @jax.jit
    def both(dy: Any, *arrays: Any) -> Any:
        y, pullback = jax.vjp(function, *arrays)
        return y, pullback(dy)

    with enable_x64(True):
        dy = jax.numpy.ones_like(function(*arrays))
    return _in_float64(lambda: both(dy, *arrays))


def passes(layer: str, arrays: Sequence[Array], dy: Array) -> dict[str, Work]:
    with enable_x64(True):
        primals, upstream = jax.device_put((arrays, dy))
        pullback = jax.vjp(LAYERS[layer], *primals)[1]
    forward, backward = jax.jit(LAYERS[layer]), jax.jit(lambda pull, g: pull(g))
    return {
        "forward": _in_float64(lambda: forward(*primals)),
        "backward": _in_float64(lambda: backward(pullback, upstream)),
    }


def forget_compilations() -> None:
    jax.clear_caches()  # type: ignore[no-untyped-call]


def _in_float64(function: Callable[[], Any]) -> Work:
    def call() -> Any:
        with enable_x64(True):
            return jax.block_until_ready(function())  # type: ignore[no-untyped-call]

    return call
