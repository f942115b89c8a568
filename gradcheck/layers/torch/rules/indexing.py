"""Rules that write or accumulate at indices."""

from typing import Any

import numpy as np

from gradcheck.layers.formulas import Rule, combine_at, lifted
from gradcheck.model.layer import Array

COMBINE: dict[str | None, np.ufunc | None] = {
    None: None,
    "add": np.add,
    "sum": np.add,
    "mean": np.add,
    "multiply": np.multiply,
    "prod": np.multiply,
    "amax": np.maximum,
    "amin": np.minimum,
}
NEUTRAL = {"sum": 0.0, "mean": 0.0, "prod": 1.0, "amax": -np.inf, "amin": np.inf}


def numbered(x: Any) -> Array:
    return np.arange(x.size).reshape(x.shape)


def index_put(
    x: Any, indices: list[Any], values: Any, accumulate: bool = False, *unsafe: Any
) -> Any:
    places = numbered(x)[tuple(slice(None) if index is None else index for index in indices)]
    return combine_at(x, places, values, np.add if accumulate else None)


def put(x: Any, index: Array, values: Any, accumulate: bool = False) -> Any:
    return combine_at(x, index.ravel(), values.ravel(), np.add if accumulate else None)


def index_add(x: Any, dim: int, index: Array, source: Any, alpha: Any = 1) -> Any:
    places = np.atleast_1d(numbered(x)).take(np.atleast_1d(index), dim)
    return combine_at(x, places, alpha * source, np.add)


def scatter(x: Any, dim: int, index: Array, source: Any, reduce: str | None = None) -> Any:
    index = np.atleast_1d(index)
    coordinates: list[Array] = list(np.indices(index.shape, sparse=True))
    updates = source[tuple(coordinates)] if np.ndim(source) else source
    coordinates[dim] = index
    places = np.atleast_1d(numbered(x))[tuple(coordinates)]
    return combine_at(x, places, updates, COMBINE[reduce])


def scatter_reduce(
    x: Any, dim: int, index: Array, source: Any, reduce: str, include_self: bool = True
) -> Any:
    start = x if include_self else scatter(x, dim, index, NEUTRAL[reduce])
    total = scatter(start, dim, index, source, reduce)
    if reduce != "mean":
        return total
    counts = scatter(np.full(x.shape, int(include_self)), dim, index, 1, "add")
    return total / np.maximum(counts, 1)


def searchsorted(
    edges: Any, x: Any, right: bool = False, side: str | None = None, out_int32: bool = False
) -> Any:
    edges = lifted(edges) if edges.ndim == 1 else edges[..., None, :]
    x = lifted(x)[..., None]
    return (edges <= x if right or side == "right" else edges < x).sum(-1)


RULES: dict[str, Rule] = {
    "index_put": index_put,
    "_index_put_impl": index_put,
    "_unsafe_index_put": index_put,
    "put": put,
    "index_add": index_add,
    "scatter": scatter,
    "scatter_add": lambda x, dim, index, source: scatter(x, dim, index, source, "add"),
    "scatter_reduce": scatter_reduce,
    "searchsorted": searchsorted,
    "bucketize": lambda x, edges, **options: searchsorted(edges, x, **options),
}
