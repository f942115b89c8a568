"""The same work, done by JAX."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.test_util import check_grads

from gradcheck.bench.stopwatch import Call
from gradcheck.layers.jax.staging import enable_x64
from gradcheck.model.layer import Array


def _dense(x: Any, w: Any, b: Any) -> Any:
    return x @ w.T + b


LAYERS: dict[str, Callable[..., Any]] = {
    "dense": _dense,
    "convolution": lambda x, w, b: jax.lax.conv(x, w, (1, 1), "SAME") + b[:, None, None],
    "residual": lambda x, w1, b1, w2, b2: x + _dense(jax.nn.relu(_dense(x, w1, b1)), w2, b2),
}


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


def checks(function: Callable[..., Any], points: Sequence[Iterable[Array]]) -> Call:
    with enable_x64(True):
        arguments = [jax.device_put(tuple(point)) for point in points]

    def check_each() -> None:
        for arrays in arguments:
            check_grads(function, arrays, order=1, modes=["rev"])  # type: ignore[no-untyped-call]

    return _in_float64(check_each)


def passes(layer: str, arrays: Sequence[Array], dy: Array) -> dict[str, Call]:
    with enable_x64(True):
        primals, upstream = jax.device_put((arrays, dy))
        pullback = jax.vjp(LAYERS[layer], *primals)[1]
    forward, backward = jax.jit(LAYERS[layer]), jax.jit(lambda pull, g: pull(g))
    return {
        "forward": _in_float64(lambda: forward(*primals)),
        "backward": _in_float64(lambda: backward(pullback, upstream)),
    }


def forget_compilations() -> tuple[()]:
    """A check is run once a process, so what it compiles is part of its cost."""
    jax.clear_caches()  # type: ignore[no-untyped-call]
    return ()


def _in_float64(function: Callable[[], Any]) -> Call:
    def call() -> Any:
        with enable_x64(True):
            return jax.block_until_ready(function())  # type: ignore[no-untyped-call]

    return Call(call)
