"""The options and methods that every ufunc has, written once over its rule."""

from typing import Any

import numpy as np

from gradcheck.precise.array import Lifted, LiftedArray, lifted, operand
from gradcheck.precise.rules.reductions import fold, scan
from gradcheck.precise.table import OPERATIONS, name_of, rule
from gradcheck.precise.watch import leak, unsupported

REDUCTIONS: dict[np.ufunc, str] = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_and: "all",
    np.logical_or: "any",
}
ASSOCIATIVE = (np.fmax, np.fmin, np.hypot, np.logaddexp, np.logaddexp2)


@rule("__call__", "numpy.ufunc")
def call(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = None,
    **options: Any,
) -> Any:
    if options and ufunc.signature is None:
        raise unsupported(f"the option {next(iter(options))}= of {ufunc.__name__}")
    if dtype is not None:
        inputs = tuple(operand(x).astype(dtype) for x in inputs)
    inputs = tuple(operand(x) if type(x) in (list, tuple) else x for x in inputs)
    result = ufunc(*inputs, **options) if not options else _with_options(ufunc, inputs, options)
    out = out[0] if type(out) is tuple else out
    if out is None:
        return result
    if isinstance(result, Lifted) and result.origin.varies and not isinstance(out, Lifted):
        raise leak("a value was stored in a native array")
    out[...] = result if where is True else np.where(where, result, out)
    return out


def _with_options(ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return OPERATIONS[str(name_of(ufunc))](*inputs, **options)


@rule("reduce", "numpy.ufunc")
def reduce(ufunc: np.ufunc, a: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    a = lifted(a) if dtype is None else lifted(a).astype(dtype)
    if ufunc in REDUCTIONS:
        return OPERATIONS[f"numpy.{REDUCTIONS[ufunc]}"](a, axis, **options)
    if ufunc not in ASSOCIATIVE or "where" in options:
        raise unsupported(f"{ufunc.__name__}.reduce")
    return fold(ufunc, a, axis, options.get("keepdims", False), options.get("initial"))


@rule("accumulate", "numpy.ufunc")
def accumulate(ufunc: np.ufunc, a: Any, axis: int = 0, dtype: Any = None) -> Any:
    a = lifted(a) if dtype is None else lifted(a).astype(dtype)
    return a.cumsum(axis) if ufunc is np.add else scan(ufunc, a, axis)


@rule("outer", "numpy.ufunc")
def outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)


@rule("reduceat", "numpy.ufunc")
def reduceat(ufunc: np.ufunc, a: Any, indices: Any, axis: int = 0) -> Any:
    a = lifted(a).swapaxes(0, axis)
    spans = zip(indices, [*indices[1:], len(a)])
    parts = [reduce(ufunc, a[start : max(stop, start + 1)]) for start, stop in spans]
    return np.stack(parts).swapaxes(0, axis)


@rule("at", "numpy.ufunc")
def at(ufunc: np.ufunc, a: Any, index: Any, *values: Any) -> None:
    if not isinstance(a, LiftedArray):
        ufunc.at(a, index, *map(np.asarray, values))
    elif ufunc in (np.add, np.subtract):
        ufunc.at(a.data, index, a.admit(*values))
    else:
        places = np.arange(a.size).reshape(a.shape)[index]
        streams = [np.broadcast_to(operand(value), places.shape).flat for value in values]
        for place, *operands in zip(places.flat, *streams):
            a.flat[place] = ufunc(a.flat[place], *operands)
