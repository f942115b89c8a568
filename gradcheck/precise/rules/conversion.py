"""Making arrays and changing their dtype. A cast to a narrower float is noted, and never rounds."""

from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_real
from gradcheck.precise.array import Lifted, LiftedArray, Origin, lifted, operand
from gradcheck.precise.table import Rule, rule, rules
from gradcheck.precise.watch import unsupported


@rule("astype")
def astype(
    x: Any,
    dtype: Any,
    order: Any = "K",
    casting: Any = None,
    subok: Any = None,
    copy: bool | None = True,
) -> Any:
    x, dtype = lifted(x), np.dtype(dtype)
    if dtype.kind == "b":
        return x != 0
    if dtype.kind in "iu":
        return x.arithmetic.lower(np.trunc(x)).astype(dtype)[()]
    if dtype.kind == "c":
        x.arithmetic.encode(np.empty(0, dtype))  # not every arithmetic has complex numbers
    elif is_real(dtype):
        x = x.real
    else:
        raise unsupported(f"arrays of {dtype}")
    data = x.data.astype(x.data.dtype, order, copy=bool(copy) or dtype != x.dtype)
    if data is x.data:
        return x
    fresh = LiftedArray(data, dtype, x.arithmetic, Origin(x.origin.varies))
    return fresh.like(data if isinstance(x, LiftedArray) else data[()])


@rule("array")
def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    x = lifted(object)
    if not isinstance(x, LiftedArray):
        x = x.like(x.data.copy())
    x = astype(x, x.dtype if dtype is None else dtype, order or "K", copy=copy)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


@rule("asarray asanyarray asarray_chkfinite")
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


def _filled(a: Any, value: Any, dtype: Any, order: Any, shape: Any) -> Any:
    a = operand(a)
    layout = a.data if isinstance(a, Lifted) else a
    zeros = np.zeros_like(layout, a.dtype if dtype is None else dtype, order, shape=shape)
    if zeros.dtype.kind not in "biu":
        zeros = lifted(zeros, a if isinstance(a, Lifted) else value)
    if type(value) is not int or value:
        zeros[...] = value
    return zeros


def _like(value: int) -> Rule:
    def make(
        a: Any, dtype: Any = None, order: Any = "K", subok: Any = None, shape: Any = None
    ) -> Any:
        return _filled(a, value, dtype, order, shape)

    return make


@rule("full_like")
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", shape: Any = None
) -> Any:
    return _filled(a, fill_value, dtype, order, shape)


@rule("full")
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _filled(fill_value, fill_value, dtype, order, shape)


@rule("linspace")
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    span = np.subtract(stop, start)
    return (np.multiply.outer(np.linspace(0, 1, num, endpoint), span) + start).astype(span.dtype)


@rule("zeros ones empty eye identity")
def from_sizes(*args: Any, **options: Any) -> Any:
    """Listed for the sake of their substitutes, which lift what the originals return."""
    raise unsupported("a size that is not an integer")


def _by_dtype(function: Rule) -> Rule:
    return lambda *args: function(*(x.dtype if isinstance(x, Lifted) else x for x in args))


def _on_layout(function: Rule) -> Rule:
    """For what depends on shapes and memory, and not on values."""

    def inspect(*args: Any, **options: Any) -> Any:
        args = tuple(operand(x) if type(x) in (list, tuple) else x for x in args)
        return function(*(x.data if isinstance(x, Lifted) else x for x in args), **options)

    return inspect


def _on_rounded(function: Rule) -> Rule:
    """For what prints values, or cannot be changed by their last digits."""
    return lambda a, *args, **options: function(lifted(a).rounded(), *args, **options)


rule("zeros_like empty_like")(_like(0))
rules(
    ones_like=_like(1),
    copy=lambda a, order="K": array(a, order=order),
    ascontiguousarray=lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1),
    asfortranarray=lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1),
    result_type=_by_dtype(np.result_type),
    iscomplexobj=lambda x: operand(x).dtype.kind == "c",
    isrealobj=lambda x: operand(x).dtype.kind != "c",
)
for _name in (
    *("shape", "ndim", "size", "shares_memory", "may_share_memory"),
    *("diag_indices_from", "tril_indices_from", "triu_indices_from"),
):
    rule(_name)(_on_layout(getattr(np, _name)))
for _name in ("array2string", "array_repr", "array_str"):
    rule(_name)(_on_rounded(getattr(np, _name)))
