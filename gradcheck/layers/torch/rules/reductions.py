"""Rules that reduce, scan or sort along axes."""

from typing import Any

import numpy as np

from gradcheck.layers.formulas import Rule, special

SAME_NAME = "all amax amin any argmax argmin count_nonzero mean nansum prod sum"


def axes(x: Any, dim: Any) -> Any:
    """For torch an empty list means every axis, and a 0-d tensor has an axis 0."""
    if dim is None or dim == [] or not x.ndim:
        return None
    return tuple(dim) if isinstance(dim, list) else dim


def reduction(function: Rule) -> Rule:
    def reduce(x: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        return function(x, axis=axes(x, dim), keepdims=keepdim)

    return reduce


def along_axis(function: Rule) -> Rule:
    """For a function of an array and one of its axes. The caller restores a 0-d shape."""
    return lambda x, dim=-1, *unused, **dtype: function(np.atleast_1d(x), axis=dim)


def picked(x: Any, index: Any, dim: int) -> tuple[Any, Any]:
    return np.take_along_axis(np.atleast_1d(x), index, dim), index


def extreme(whole: Rule, find: Rule, pairwise: Rule) -> Rule:
    def pick(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return whole(x)
        if not isinstance(dim, int):
            return pairwise(x, dim)
        return picked(x, find(np.atleast_1d(x), axis=dim, keepdims=True), dim)

    return pick


def running_extreme(combine: np.ufunc) -> Rule:
    def scan(x: Any, dim: int) -> tuple[Any, Any]:
        x = np.moveaxis(np.atleast_1d(x), dim, -1)
        values = combine.accumulate(x, axis=-1)
        index = np.maximum.accumulate((x.data == values.data) * np.arange(x.shape[-1]), axis=-1)
        return np.moveaxis(values, -1, dim), np.moveaxis(index, -1, dim)

    return scan


def sort(x: Any, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Any, Any]:
    keys = np.atleast_1d(-x if descending else x)
    return picked(x, np.argsort(keys, axis=dim, kind="stable"), dim)


def topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return picked(x, sort(x, dim, largest)[1].take(range(k), dim), dim)


def kthvalue(x: Any, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    return picked(x, sort(x, dim)[1].take([k - 1], dim), dim)


def median(x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return median(x.reshape(-1), 0)[0]
    return kthvalue(x, (np.atleast_1d(x).shape[dim] + 1) // 2, dim)


def var(x: Any, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    ddof = 1 if correction is None else correction
    return np.var(x, axis=axes(x, dim), ddof=ddof, keepdims=keepdim)


def std(x: Any, dim: Any = None, **options: Any) -> Any:
    return np.sqrt(var(x, dim, **options))


def with_mean(spread: Rule) -> Rule:
    return lambda x, dim=None, **options: (spread(x, dim, **options), np.mean(x, axes(x, dim)))


def vector_norm(
    x: Any, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Any:
    return np.linalg.vector_norm(x, axis=axes(x, dim), ord=ord)


def safe_softmax(x: Any, axis: int) -> Any:
    """A row that is masked out entirely gives zeros."""
    return np.where(np.isneginf(x).all(axis, keepdims=True), 0, special("softmax")(x, axis))


RULES: dict[str, Rule] = {
    **{name: reduction(getattr(np, name)) for name in SAME_NAME.split()},
    "logsumexp": reduction(special("logsumexp")),
    "max": extreme(np.max, np.argmax, np.maximum),
    "min": extreme(np.min, np.argmin, np.minimum),
    "cumsum": along_axis(np.cumsum),
    "cumprod": along_axis(np.cumprod),
    "logcumsumexp": along_axis(np.logaddexp.accumulate),
    "cummax": running_extreme(np.maximum),
    "cummin": running_extreme(np.minimum),
    "_softmax": along_axis(special("softmax")),
    "_log_softmax": along_axis(special("log_softmax")),
    "_safe_softmax": along_axis(safe_softmax),
    "sort": sort,
    "topk": topk,
    "kthvalue": kthvalue,
    "median": median,
    "var": var,
    "std": std,
    "var_mean": with_mean(var),
    "std_mean": with_mean(std),
    "linalg_vector_norm": vector_norm,
    "equal": np.array_equal,
    "allclose": np.allclose,
}
