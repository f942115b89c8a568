"""Sums of products. The arithmetic runs NumPy's own function on plain numbers, so on BLAS."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradcheck.precise.array import lifted, operand, unpack
from gradcheck.precise.table import Rule, rule, rules

WORTH_PLANNING = (
    2000  # elements; below this, einsum's search for a BLAS path costs more than it saves
)


def contract(function: Rule, arrays: Sequence[Any]) -> Any:
    model, data = unpack(*map(operand, arrays))
    return model.like(model.arithmetic.contract(function, data))


def bilinear(function: Rule) -> Rule:
    def apply(a: Any, b: Any, /, *args: Any, **options: Any) -> Any:
        return contract(lambda a, b: function(a, b, *args, **options), (a, b))

    return apply


for _name in ("convolve", "cross", "dot", "inner", "kron", "matmul", "outer", "tensordot"):
    rule(_name)(bilinear(getattr(np, _name)))
for _name in ("cross", "matmul", "outer", "tensordot"):
    rule(_name, "numpy.linalg")(bilinear(getattr(np.linalg, _name)))


@rule("einsum")
def einsum(*args: Any, optimize: Any = False, dtype: Any = None, order: Any = "K") -> Any:
    places = slice(1, None) if isinstance(args[0], str) else slice(0, len(args) // 2 * 2, 2)
    arrays = [operand(x) if dtype is None else operand(x).astype(dtype) for x in args[places]]
    plan = len(arrays) > 1 and max(x.size for x in arrays) > WORTH_PLANNING

    def function(*data: Any) -> Any:
        spliced = list(args)
        spliced[places] = data
        return np.einsum(*spliced, optimize=plan, order=order)

    if len(arrays) == 1 and arrays[0].size:  # may be a view, to be written through
        return lifted(arrays[0]).like(function(arrays[0].data))
    return contract(function, arrays)


@rule("correlate")
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    a, v = operand(a), operand(v)
    if v.dtype.kind == "c":  # it is conjugated, which is not linear
        return correlate(a, v.real, mode) - 1j * correlate(a, v.imag, mode)
    return contract(functools.partial(np.correlate, mode=mode), (a, v))


@rule("vecdot")
@rule("vecdot", "numpy.linalg")
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(operand(x), axis, -1) for x in (a, b))
    return einsum("...i,...i", a.conj(), b)


rules(
    vdot=lambda a, b: operand(a).ravel().conj() @ operand(b).ravel(),
    matvec=lambda a, v: (operand(a) @ operand(v)[..., None])[..., 0],
    vecmat=lambda v, a: (operand(v).conj()[..., None, :] @ operand(a))[..., 0, :],
)
