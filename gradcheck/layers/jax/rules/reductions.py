"""Primitives that reduce, scan or sort: along axes, or within sliding windows."""

from typing import Any

import numpy as np

from gradcheck.layers import windows
from gradcheck.layers.formulas import Rule
from gradcheck.layers.windows import Window


def reduction(function: Rule) -> Rule:
    return lambda x, axes, **_: function(x, axis=tuple(axes))


def cumulative(combine: np.ufunc) -> Rule:
    def scan(x: Any, axis: int, reverse: bool) -> Any:
        flipped = (axis,) * reverse
        return np.flip(combine.accumulate(np.flip(x, flipped), axis=axis), flipped)

    return scan


def sort(*operands: Any, dimension: int, num_keys: int, **_: Any) -> Any:
    for key in reversed(range(num_keys)):
        order = np.argsort(operands[key], axis=dimension, kind="stable")
        operands = tuple(np.take_along_axis(x, order, dimension) for x in operands)
    return operands


def top_k(x: Any, k: int, axis: int = -1, **_: Any) -> Any:
    keys = ~x if x.dtype.kind in "biu" else -x
    order = np.argsort(keys, axis=axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order


def sliding(
    window_dimensions: Any,
    window_strides: Any,
    padding: Any,
    window_dilation: Any = None,
    base_dilation: Any = None,
) -> tuple[Window, ...]:
    ones = [1] * len(padding)
    settings = window_dimensions, window_strides, *zip(*padding)
    return tuple(map(Window, *settings, window_dilation or ones, base_dilation or ones))


def windowed(function: Rule, fill: float) -> Rule:
    return lambda x, **settings: function(windows.patches(x, sliding(**settings), fill), axis=-1)


def winners(x: Any, select_prim: Any, slides: tuple[Window, ...]) -> Any:
    """A mask of the entry that each window of a max or min pool picks."""
    parts = windows.patches(x if select_prim.name == "ge" else -x, slides, -np.inf)
    return np.argmax(parts, axis=-1, keepdims=True) == np.arange(parts.shape[-1])


def select_and_scatter_add(dy: Any, x: Any, select_prim: Any, **settings: Any) -> Any:
    slides = sliding(**settings)
    return windows.overlap_add(dy[..., None] * winners(x, select_prim, slides), x.shape, slides)


def select_and_gather_add(tangent: Any, x: Any, select_prim: Any, **settings: Any) -> Any:
    slides = sliding(**settings)
    return (windows.patches(tangent, slides) * winners(x, select_prim, slides)).sum(-1)


RULES: dict[str, Rule] = {
    "reduce_sum": reduction(np.sum),
    "reduce_prod": reduction(np.prod),
    "reduce_max": reduction(np.max),
    "reduce_min": reduction(np.min),
    "reduce_and": reduction(np.bitwise_and.reduce),
    "reduce_or": reduction(np.bitwise_or.reduce),
    "argmax": lambda x, axes, **_: np.argmax(x, axis=axes[0]),
    "argmin": lambda x, axes, **_: np.argmin(x, axis=axes[0]),
    "cumsum": cumulative(np.add),
    "cumprod": cumulative(np.multiply),
    "cummax": cumulative(np.maximum),
    "cummin": cumulative(np.minimum),
    "cumlogsumexp": cumulative(np.logaddexp),
    "sort": sort,
    "top_k": top_k,
    "reduce_window_sum": windowed(np.sum, 0),
    "reduce_window_max": windowed(np.max, -np.inf),
    "reduce_window_min": windowed(np.min, np.inf),
    "select_and_scatter_add": select_and_scatter_add,
    "select_and_gather_add": select_and_gather_add,
}
