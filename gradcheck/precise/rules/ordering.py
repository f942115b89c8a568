"""Extremes, sorting and searching. Each notes the pairs of values that tied."""

from typing import Any

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise.array import Lifted, lifted, operand, unpack
from gradcheck.precise.rules.reductions import along_last_axis, with_initial
from gradcheck.precise.table import Rule, rule, rules
from gradcheck.precise.watch import unsupported


def _rounded(a: Lifted) -> Array:
    if a.dtype.kind == "c":
        raise unsupported("the order of complex numbers")
    return a.arithmetic.round(a.data)


def _winners(rows: Lifted, find: str) -> Array:
    """The index of the extreme of each row of a matrix."""

    def contest(keys: Array) -> tuple[Array, int]:
        index = getattr(keys, find)(1)
        winners = np.arange(len(keys)), index
        level = keys == keys[winners][:, None]
        level[winners] = False
        if not np.count_nonzero(level):
            return index, 0
        rivals = level.sum(1)
        return index, int(rivals @ (rivals + 1)) // 2

    index, close = contest(np.ascontiguousarray(_rounded(rows)))
    if close:
        index, exact = contest(rows.arithmetic.ranks(rows.data))
        rows.arithmetic.note_ties(exact, close)
    return index


def _arg_extreme(find: str) -> Rule:
    def locate(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        rows, shape = along_last_axis(lifted(a), axis, keepdims)
        return _winners(rows, find).reshape(shape)[()]

    return locate


def _extreme(find: str) -> Rule:
    def pick(
        a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = lifted(a) if where is True else np.where(where, a, initial)
        rows, shape = along_last_axis(a, axis, keepdims)
        rows = with_initial(rows, initial)
        return rows.like(rows.data[np.arange(len(rows)), _winners(rows, find)].reshape(shape)[()])

    return pick


rule("max amax")(_extreme("argmax"))
rule("min amin")(_extreme("argmin"))
rules(argmax=_arg_extreme("argmax"), argmin=_arg_extreme("argmin"))


def _equal_pairs(keys: Array, axis: int) -> int:
    keys = np.sort(keys.swapaxes(axis, -1))
    repeats = keys[..., 1:] == keys[..., :-1]
    if not np.count_nonzero(repeats):
        return 0
    total = repeats.cumsum(-1)
    return int((total - np.maximum.accumulate(np.where(repeats, 0, total), -1)).sum())


def sort_keys(a: Lifted, axis: int) -> Array:
    """A native array that sorts along this axis as `a` does."""
    keys = _rounded(a)
    if close := _equal_pairs(keys, axis):
        keys = a.arithmetic.ranks(a.data)
        a.arithmetic.note_ties(_equal_pairs(keys, axis), close)
    return keys


def _by_keys(find: Rule, a: Any, axis: int | None, *args: Any, **options: Any) -> Any:
    a, axis = (lifted(a).ravel(), 0) if axis is None else (lifted(a), axis)
    return find(sort_keys(a, axis), *args, axis=axis, **options)


@rule("argsort")
def argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _by_keys(np.argsort, a, axis, kind=kind, stable=stable)


@rule("argpartition")
def argpartition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return _by_keys(np.argpartition, a, axis, kth)


def _arranged(a: Any, order: Array, axis: int | None) -> Any:
    a = lifted(a)
    return a.ravel()[order] if axis is None else np.take_along_axis(a, order, axis)


@rule("sort")
def sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _arranged(a, argsort(a, axis, kind, stable=stable), axis)


@rule("partition")
def partition(a: Any, kth: Any, axis: int | None = -1) -> Any:
    return _arranged(a, argpartition(a, kth, axis), axis)


@rule("searchsorted")
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    model, (a, v) = unpack(a, v)
    arithmetic = model.arithmetic

    def matches(a: Array, v: Array) -> int:
        return int(np.sum(np.searchsorted(a, v, "right") - np.searchsorted(a, v, "left")))

    edges, points = arithmetic.round(a), arithmetic.round(v)
    if close := matches(edges, points):
        keys = arithmetic.ranks(np.append(a, v))
        edges, points = keys[: len(a)], keys[len(a) :].reshape(v.shape)
        arithmetic.note_ties(matches(edges, points), close)
    return np.searchsorted(edges, points, side)


@rule("digitize")
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = operand(bins)
    side = "left" if right else "right"
    if len(bins) > 1 and bins[0] > bins[-1]:
        return len(bins) - searchsorted(bins[::-1], x, side)
    return searchsorted(bins, x, side)


@rule("unique")
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    ar = lifted(ar)
    keys = sort_keys(ar.ravel(), 0).reshape(ar.shape)
    _, index, inverse, counts = np.unique(keys, True, True, True)
    wanted = zip((index, inverse, counts), (return_index, return_inverse, return_counts))
    extras = [extra for extra, asked in wanted if asked]
    return (ar.ravel()[index], *extras) if extras else ar.ravel()[index]
