"""Sums, products and moments along axes."""

import functools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradcheck.precise.array import Lifted, lifted, operand
from gradcheck.precise.table import OPERATIONS, Rule, rule, rules


@functools.lru_cache(maxsize=1024)
def axes_of(axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return tuple(range(ndim))
    return normalize_axis_tuple(axis, ndim)


def along_last_axis(a: Lifted, axis: Any, keepdims: bool) -> tuple[Any, list[int]]:
    """A matrix with one row for each result of a reduction, and the shape of those results."""
    axes = axes_of(axis, a.ndim)
    kept = [i for i in range(a.ndim) if i not in axes]
    shape = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
    length = math.prod([a.shape[i] for i in axes])
    return a.like(a.data.transpose(*kept, *axes).reshape(math.prod(shape), length)), shape


def with_initial(rows: Any, initial: Any) -> Any:
    if initial is None:
        return rows
    first = np.zeros_like(rows, shape=(len(rows), 1))
    first[...] = initial
    return np.concatenate([first, rows], axis=1)


def _as(a: Any, dtype: Any) -> Any:
    return lifted(a) if dtype is None else lifted(a).astype(dtype, copy=False)


@rule("sum")
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    a = _as(a if where is True else np.where(where, a, 0), dtype)
    if not isinstance(a, Lifted):  # summed as integers
        return a.sum(axis, keepdims=keepdims, initial=initial or 0)
    total = a.like(a.arithmetic.sum(a.data, axes_of(axis, a.ndim), keepdims))
    return total if initial is None else total + initial


def fold(combine: Rule, a: Any, axis: Any, keepdims: bool, initial: Any) -> Any:
    """Reduce with an associative function, by halves."""
    rows, shape = along_last_axis(a, axis, keepdims)
    rows = with_initial(rows, initial)
    while (length := rows.shape[1]) > 1:
        paired = combine(rows[:, : length - 1 : 2], rows[:, 1::2])
        rows = np.concatenate([paired, rows[:, -1:]], axis=1) if length % 2 else paired
    return rows.reshape(shape).copy()[()]


def scan(combine: Rule, a: Any, axis: int) -> Any:
    """The running results of a function along an axis."""
    result = a.copy()
    steps = result.swapaxes(0, axis)
    for i in range(1, len(steps)):
        steps[i] = combine(steps[i - 1], steps[i])
    return result


@rule("prod")
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = 1,
    where: Any = True,
) -> Any:
    a = _as(a if where is True else np.where(where, a, 1), dtype)
    return fold(np.multiply, a, axis, keepdims, initial)


@rule("cumsum")
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = _as(a, dtype)
    return a.like(a.data.cumsum(axis))


@rule("cumprod")
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a = _as(a, dtype)
    return scan(np.multiply, a.ravel() if axis is None else a, axis or 0)


def _count(a: Any, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return math.prod([a.shape[i] for i in axes_of(axis, a.ndim)])
    return np.broadcast_to(where, a.shape).sum(axis, keepdims=keepdims).astype(a.real.dtype)


@rule("mean")
def mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    a = lifted(a)
    return sum_(a, axis, dtype, keepdims=keepdims, where=where) / _count(a, axis, keepdims, where)


def squared_size(a: Any) -> Any:
    square = OPERATIONS["numpy.square"]
    return square(a.real) + square(a.imag) if a.dtype.kind == "c" else square(a)


@rule("var")
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = True,
    mean: Any = None,
    correction: float = 0,
) -> Any:
    a = _as(a, dtype)
    if mean is None:
        mean = OPERATIONS["numpy.mean"](a, axis, keepdims=True, where=where)
    freedom = _count(a, axis, keepdims, where) - float(ddof + correction)
    total = sum_(squared_size(a - mean), axis, keepdims=keepdims, where=where)
    return total / (freedom * (freedom > 0))


@rule("std")
@functools.wraps(var)
def std(*args: Any, **options: Any) -> Any:
    return np.sqrt(var(*args, **options))


@rule("average")
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = operand(a)
    weights = np.ones(a.shape, a.dtype) if weights is None else operand(weights)
    if weights.shape != a.shape:
        axes = axes_of(axis, a.ndim)
        others = [i for i in range(a.ndim) if i not in axes]
        weights = np.expand_dims(weights.transpose(np.argsort(axes)), others)
    total = np.broadcast_to(weights, a.shape).sum(axis, keepdims=keepdims)
    result = (a * weights).sum(axis, keepdims=keepdims) / total
    return (result, total) if returned else result


def _skipping_nan(reduce: Rule) -> Rule:
    def apply(a: Any, axis: Any = None, **options: Any) -> Any:
        a = lifted(a)
        return reduce(a, axis, where=~np.isnan(a), **options)

    return apply


@rule("ptp")
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return lifted(a).max(axis, keepdims=keepdims) - lifted(a).min(axis, keepdims=keepdims)


rules(
    cumulative_sum=lambda x, *, axis=None: cumsum(x, axis),
    cumulative_prod=lambda x, *, axis=None: cumprod(x, axis),
    nansum=_skipping_nan(sum_),
    nanprod=_skipping_nan(prod),
    nanmean=_skipping_nan(mean),
    nanvar=_skipping_nan(var),
    nanstd=_skipping_nan(std),
    nanmax=lambda a, axis=None, *, keepdims=False: fold(np.fmax, lifted(a), axis, keepdims, None),
    nanmin=lambda a, axis=None, *, keepdims=False: fold(np.fmin, lifted(a), axis, keepdims, None),
    trace=lambda a, offset=0, axis1=0, axis2=1: sum_(np.diagonal(a, offset, axis1, axis2), -1),
)
