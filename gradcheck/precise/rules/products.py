"""Contractions. Each is arranged as a product of matrices, which both arithmetics do quickly."""

import functools
import math
import string
from typing import Any

import numpy as np

from gradcheck.precise.array import lifted, operand, unpack
from gradcheck.precise.table import rule, rules


@rule("matmul")
def matmul(a: Any, b: Any) -> Any:
    model, (a, b) = unpack(a, b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"matmul: shapes {a.shape} and {b.shape} are not aligned")
    if a.ndim > 2 and b.ndim <= 2:  # one large product is quicker than a stack of small ones
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        product = model.arithmetic.matmul(rows, b if b.ndim == 2 else b[:, None])
        return model.like(product.reshape(a.shape[:-1] + b.shape[1:]))
    product = model.arithmetic.matmul(a if a.ndim > 1 else a[None], b if b.ndim > 1 else b[:, None])
    if a.ndim == 1:
        product = product[..., 0, :]
    return model.like(product if b.ndim > 1 else product[..., 0][()])


@rule("tensordot")
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = operand(a), operand(b)
    if not np.iterable(axes):
        axes = range(-axes, 0), range(axes)
    left, right = (
        [i % x.ndim for i in (s if np.iterable(s) else [s])] for x, s in zip((a, b), axes)
    )
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError("shape-mismatch for sum")
    rows = [i for i in range(a.ndim) if i not in left]
    columns = [i for i in range(b.ndim) if i not in right]
    product = matmul(_grouped(a, rows, left), _grouped(b, right, columns))
    return product.reshape([a.shape[i] for i in rows] + [b.shape[i] for i in columns])


def _grouped(x: Any, *groups: list[int]) -> Any:
    """Merge each group of axes into one."""
    shape = x.shape
    order = [axis for group in groups for axis in group]
    return x.transpose(order).reshape([math.prod([shape[i] for i in group]) for group in groups])


@rule("dot")
def dot(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@rule("inner")
def inner(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1))[()] if a.ndim and b.ndim else a * b


@rule("einsum")
def einsum(*args: Any, optimize: Any = None, dtype: Any = None, order: Any = None) -> Any:
    subscripts, arrays = (args[0], args[1:]) if isinstance(args[0], str) else _spelled_out(args)
    model, _ = unpack(*arrays) if len(arrays) > 2 else (None, None)
    arrays = [operand(x) if model is None else lifted(x, model) for x in arrays]
    labels, output = _parse(subscripts, tuple(x.ndim for x in arrays))
    terms = [_without_repeats(*term) for term in zip(arrays, labels)]
    while len(terms) > 1:
        first = terms.pop(0)
        # Joining the term that shares most labels keeps the intermediate results small.
        nearest = max(range(len(terms)), key=lambda i: len(set(terms[i][1]) & set(first[1])))
        second = terms.pop(nearest)
        terms.insert(0, _contract(first, second, output + "".join(term[1] for term in terms)))
    x, names = _summed(*terms[0], output)
    result = x.transpose([names.index(label) for label in output])
    result = result if dtype is None else result.astype(dtype)
    return result if output else result[()]


def _spelled_out(args: tuple[Any, ...]) -> tuple[str, Any]:
    """From `einsum(a, [0, 1], b, [1], [0])` to subscripts and arrays."""

    def spell(axes: Any) -> str:
        return "".join("..." if i is Ellipsis else sorted(string.ascii_letters)[i] for i in axes)

    output = f"->{spell(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(spell, args[1::2])) + output, args[: len(args) // 2 * 2 : 2]


@functools.lru_cache(maxsize=1024)
def _parse(subscripts: str, ndims: tuple[int, ...]) -> tuple[list[str], str]:
    """One label for each axis of each operand and of the result, with `...` spelled out."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    hidden = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    spare = "".join(chr(0x100 + i) for i in range(max(hidden)))
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    labels = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden)]
    return labels, output.replace("...", spare)


def _without_repeats(x: Any, labels: str) -> tuple[Any, str]:
    if len(set(labels)) == len(labels):
        return x, labels
    unique = "".join(dict.fromkeys(labels))
    diagonal = functools.partial(np.einsum, _letters(f"{labels}->{unique}"))
    return x.like(diagonal(x.data)) if hasattr(x, "like") else diagonal(x), unique


def _letters(subscripts: str) -> str:
    labels = dict.fromkeys(subscripts.replace("->", ""))
    return subscripts.translate(str.maketrans(dict(zip(labels, string.ascii_letters))))


def _summed(x: Any, labels: str, wanted: str) -> tuple[Any, str]:
    axes = tuple(i for i, label in enumerate(labels) if label not in wanted)
    return x.sum(axes) if axes else x, "".join(label for label in labels if label in wanted)


def _contract(first: tuple[Any, str], second: tuple[Any, str], wanted: str) -> tuple[Any, str]:
    """Multiply two terms, and sum over the labels that nothing else needs."""
    (a, left), (b, right) = _summed(*first, wanted + second[1]), _summed(*second, wanted + first[1])
    sizes = dict(zip(left, a.shape))
    if any(sizes.setdefault(label, n) != n for label, n in zip(right, b.shape)):
        sizes.update({label: n for label, n in zip(right, b.shape) if sizes[label] == 1})
        a, b = (np.broadcast_to(x, [sizes[c] for c in s]) for x, s in ((a, left), (b, right)))
    batch = [c for c in left if c in right and c in wanted]
    summed = [c for c in left if c in right and c not in wanted]
    rows, columns = [c for c in left if c not in right], [c for c in right if c not in left]
    a = _grouped(a, *([left.index(c) for c in group] for group in (batch, rows, summed)))
    b = _grouped(b, *([right.index(c) for c in group] for group in (batch, summed, columns)))
    labels = "".join(batch + rows + columns)
    return (a @ b if summed else a * b).reshape([sizes[c] for c in labels]), labels


@rule("kron")
def kron(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    ndim = max(a.ndim, b.ndim)
    left, right = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([n for length in left for n in (length, 1)])
    b = b.reshape([n for length in right for n in (1, length)])
    return (a * b).reshape([m * n for m, n in zip(left, right)])


@rule("cross")
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(operand(x), axis, -1) for x in (a, b))
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    after, before = [1, 2, 0], [2, 0, 1]
    return np.moveaxis(a[..., after] * b[..., before] - a[..., before] * b[..., after], -1, axis)


@rule("vecdot")
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(operand(x), axis, -1) for x in (a, b))
    return (a.conj() * b).sum(-1)


rules(
    outer=lambda a, b: operand(a).reshape(-1, 1) * operand(b).reshape(1, -1),
    vdot=lambda a, b: matmul(operand(a).ravel().conj(), operand(b).ravel()),
    matvec=lambda a, v: matmul(a, operand(v)[..., None])[..., 0],
    vecmat=lambda v, a: matmul(operand(v).conj()[..., None, :], a)[..., 0, :],
)
