"""Operations that only move elements. NumPy runs them on the data, so views stay views."""

import functools
from typing import Any

import numpy as np
from numpy.lib import array_utils, stride_tricks

from gradcheck.precise.array import Lifted, LiftedArray, holds_lifted, lifted, operand, unpack
from gradcheck.precise.rules.decisions import truth
from gradcheck.precise.table import Rule, original, rule, rules
from gradcheck.precise.watch import leak, unsupported

MOVES = """
    array_split broadcast_to delete diagonal dsplit expand_dims flip fliplr flipud hsplit
    matrix_transpose moveaxis ravel repeat reshape resize roll rollaxis rot90 split squeeze swapaxes
    take take_along_axis tile transpose unstack vsplit
"""
MOVES_AMONG_ZEROS = "diag diagflat tril triu"
JOINS = "column_stack concatenate dstack hstack stack vstack"


def _wrap(model: Lifted, result: Any) -> Any:
    if type(result) in (list, tuple):
        return type(result)(map(model.like, result))
    return model.like(result)


def move(function: Rule, fills: bool = False) -> Rule:
    """The rule for a function that rearranges its first argument, and perhaps adds zeros."""

    def rearrange(a: Any, /, *args: Any, **options: Any) -> Any:
        a = lifted(a)
        result = function(a.data, *args, **options)
        if fills and result.dtype == object and result.flags.owndata:
            result = a.arithmetic.encode(result)
        return _wrap(a, result)

    return rearrange


def _join(function: Rule) -> Rule:
    def join(arrays: Any, /, *args: Any, dtype: Any = None, **options: Any) -> Any:
        # Unlike a ufunc, these take a Python float for a float64.
        model, data = unpack(*map(operand, arrays))
        joined = _result(model, function(data, *args, **options))
        return joined if dtype is None else joined.astype(dtype)

    return join


def _result(model: Lifted, data: Any) -> Any:
    """Wrap a selection, which may have come from native operands alone."""
    return model.like(np.asarray(data, model.data.dtype))


def _each(function: Rule) -> Rule:
    def apply(*arrays: Any) -> Any:
        results = [move(function)(a) if holds_lifted(a) else function(a) for a in arrays]
        return results[0] if len(results) == 1 else tuple(results)

    return apply


def _together(function: Rule) -> Rule:
    """For a function that returns one rearranged array for each that it is given."""

    def apply(*arrays: Any, **options: Any) -> Any:
        arrays = tuple(map(operand, arrays))
        results = function(*(a.data if isinstance(a, Lifted) else a for a in arrays), **options)
        return tuple(a.like(r) if isinstance(a, Lifted) else r for a, r in zip(arrays, results))

    return apply


for _name in MOVES.split():
    rule(_name)(move(getattr(np, _name)))
for _name in MOVES_AMONG_ZEROS.split():
    rule(_name)(move(getattr(np, _name), fills=True))
for _name in JOINS.split():
    rule(_name)(_join(getattr(np, _name)))
for _name in ("atleast_1d", "atleast_2d", "atleast_3d"):
    rule(_name)(_each(getattr(np, _name)))
rules(broadcast_arrays=_together(np.broadcast_arrays), meshgrid=_together(np.meshgrid))
rules("numpy.lib.stride_tricks", sliding_window_view=move(stride_tricks.sliding_window_view))


@rule("as_strided", "numpy.lib.stride_tricks")
def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = True
) -> Any:
    if strides is not None:
        if any(stride % x.itemsize for stride in strides):
            raise unsupported("strides that split an element")
        strides = [stride // x.itemsize * x.data.itemsize for stride in strides]
    view = stride_tricks.as_strided(x.data, shape, strides, writeable=writeable)
    owner = x.data
    while owner.base is not None:
        owner = owner.base
    (low, high), (start, end) = array_utils.byte_bounds(view), array_utils.byte_bounds(owner)
    if view.size and (low < start or high > end):  # a stray pointer would crash the process
        raise unsupported("a strided view that reaches outside its array")
    return x.like(view)


@rule("where")
def where(condition: Any, *choices: Any) -> Any:
    if holds_lifted(condition):
        condition = truth(condition)
    if not holds_lifted(choices):
        return np.where(condition, *choices)
    model, data = unpack(*choices)
    return model.like(np.where(condition, *data))


@rule("select")
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    cases = reversed(list(zip(condlist, choicelist)))
    return functools.reduce(lambda rest, case: where(*case, rest), cases, default)


@rule("piecewise")
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Any:
    x = np.asarray(x, like=lifted(x))
    conditions = list(np.reshape(condlist, (-1, *x.shape)))
    conditions.append(~np.any(conditions, axis=0))
    y = np.zeros_like(x)
    for chosen, piece in zip(conditions, funclist):
        if chosen.any():
            y[chosen] = piece(x[chosen], *args, **options) if callable(piece) else piece
    return y


@rule("choose")
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    model, data = unpack(*choices)
    return model.like(np.choose(a, data, mode=mode))


@rule("block")
def block(arrays: Any) -> Any:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if type(part) is list else 0

    def assemble(part: Any) -> Any:
        if type(part) is not list:
            return operand(part)
        pieces = [assemble(piece) for piece in part]
        ndim = max(depth(arrays), *(piece.ndim for piece in pieces))
        pieces = [piece.reshape((1,) * (ndim - piece.ndim) + piece.shape) for piece in pieces]
        return np.concatenate(pieces, axis=-depth(part))

    return assemble(arrays)


@rule("append")
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    model, (arr, values) = unpack(operand(arr), operand(values))
    return model.like(np.append(arr, values, axis))


@rule("insert")
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    target = lifted(arr, operand(values)).copy()
    return target.like(np.insert(target.data, obj, target.admit(values), axis))


def _write(name: str, position: int, keyword: str) -> Rule:
    """The rule for a function that writes one of its arguments into the first."""
    function = original(f"numpy.{name}")

    def write(target: Any, *args: Any, **options: Any) -> None:
        if not isinstance(target, LiftedArray):
            admit, data = _native, target
        else:
            admit, data = target.admit, target.data
        if keyword in options:
            options[keyword] = admit(options[keyword])
        else:
            args = (*args[:position], admit(args[position]), *args[position + 1 :])
        function(data, *args, **options)

    return write


def _native(value: Any) -> Any:
    value = operand(value)
    if isinstance(value, Lifted) and value.origin.varies:
        raise leak("a value was stored in a native array")
    return np.asarray(value)


rules(
    copyto=_write("copyto", 0, "src"),
    fill_diagonal=_write("fill_diagonal", 0, "val"),
    put=_write("put", 1, "v"),
    put_along_axis=_write("put_along_axis", 1, "values"),
    putmask=_write("putmask", 1, "values"),
    place=lambda arr, mask, vals: np.put(arr, np.flatnonzero(mask), vals),
    compress=lambda condition, a, axis=None: np.take(a, np.flatnonzero(condition), axis),
    extract=lambda condition, arr: np.take(arr, np.flatnonzero(condition)),
)
