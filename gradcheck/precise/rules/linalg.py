"""Linear algebra by finite algorithms, written once on lifted arrays for both arithmetics."""

import functools
import math
from collections import namedtuple
from typing import Any

import numpy as np

from gradcheck.precise.array import Lifted, lifted, operand, unpack
from gradcheck.precise.rules.loops import gather
from gradcheck.precise.rules.reductions import axes_of, squared_size
from gradcheck.precise.table import Rule, rule, rules
from gradcheck.precise.watch import unsupported

LINALG = "numpy.linalg"
SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
QRResult = namedtuple("QRResult", "Q R")


def stacked(function: Rule) -> Rule:
    """Extend a function of one matrix to stacks of them."""

    @functools.wraps(function)
    def apply(a: Any, *args: Any, **options: Any) -> Any:
        a = lifted(a)
        if a.ndim == 2:
            return function(a, *args, **options)
        stack = a.shape[:-2]
        return gather([function(a[i], *args, **options) for i in np.ndindex(stack)], stack)

    return apply


def identity(a: Lifted, n: int) -> Any:
    return a.arithmetic.constant(np.eye(n, dtype=a.dtype))


def _eliminate(a: Any) -> int:
    """Gaussian elimination in place. Returns the sign of the row exchanges."""
    sign = 1
    for k in range(len(a) - 1):
        # Any large pivot gives the same answer, so this choice is no tie.
        pivot = k + int(abs(a.arithmetic.lower(a[k:, k])).argmax())
        if pivot != k:
            a[[k, pivot]], sign = a[[pivot, k]], -sign
        if np.count_nonzero(a.data[k + 1 :, k]):
            a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] / a[k, k] * a[k, k + 1 :]
    return sign


def _substitute(upper: Any, b: Any) -> Any:
    """Solve with the upper triangle of a matrix."""
    x = np.array(b, np.result_type(upper, b), like=upper)
    for k in reversed(range(len(x))):
        x[k] = (x[k] - upper[k, k + 1 :] @ x[k + 1 :]) / upper[k, k]
    return x


@stacked
def _solve_augmented(system: Any) -> Any:
    _eliminate(system)
    if not system.data.diagonal().all():
        raise np.linalg.LinAlgError("Singular matrix")
    return _substitute(system[:, : len(system)], system[:, len(system) :])


@rule("solve", LINALG)
def solve(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sides = [np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)]
    return _solve_augmented(np.concatenate(sides, axis=-1))


@rule("inv", LINALG)
def inv(a: Any) -> Any:
    a = lifted(a)
    return solve(a, identity(a, a.shape[-1]))


@rule("det", LINALG)
@stacked
def det(a: Any) -> Any:
    a = a.copy()
    return _eliminate(a) * a.diagonal().prod()


@rule("slogdet", LINALG)
@stacked
def slogdet(a: Any) -> Any:
    a = a.copy()
    sign = _eliminate(a) * np.sign(a.diagonal()).prod()
    return SlogdetResult(sign, np.log(abs(a.diagonal())).sum())


@rule("cholesky", LINALG)
@stacked
def cholesky(a: Any, *, upper: bool = False) -> Any:
    if upper:
        return cholesky(a.T.conj()).T.conj()
    factor = np.zeros_like(a)
    for k in range(len(a)):
        column = a[k:, k] - factor[k:, :k] @ factor[k, :k].conj()
        if not column[0].real > 0:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        factor[k:, k] = column / np.sqrt(column[0].real)
    return factor


@rule("qr", LINALG)
@stacked
def qr(a: Any, mode: str = "reduced") -> Any:
    """By Householder reflections, with LAPACK's choice of signs."""
    if a.dtype.kind == "c" or mode == "raw":
        raise unsupported("a complex or raw QR factorisation")
    q, r = identity(a, len(a)), a.copy()
    for k in range(min(a.shape)):
        v = r[k:, k].copy()
        if np.count_nonzero(v.data[1:]):
            v[0] += np.copysign(np.sqrt(v @ v), v[0])
            scaled = 2 * v / (v @ v)
            r[k:] -= np.outer(scaled, v @ r[k:])
            q[:, k:] -= np.outer(q[:, k:] @ v, scaled)
    rank = len(a) if mode == "complete" else min(a.shape)
    return np.triu(r[:rank]) if mode == "r" else QRResult(q[:, :rank], np.triu(r[:rank]))


@rule("matrix_power", LINALG)
def matrix_power(a: Any, n: int) -> Any:
    a = lifted(a) if n >= 0 else inv(a)
    if n == 0:
        return np.zeros_like(a) + identity(a, a.shape[-1])
    half = matrix_power(a, abs(n) // 2)
    return half @ half @ a if n % 2 else half @ half


@rule("vector_norm", LINALG)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = lifted(x)
    if ord == 2:
        return np.sqrt(squared_size(x).sum(axis, keepdims=keepdims))
    if ord == 0:
        return (x != 0).sum(axis, keepdims=keepdims).astype(x.real.dtype)
    if ord in (1, math.inf, -math.inf):
        reduce: Rule = np.sum if ord == 1 else np.max if ord > 0 else np.min
        return reduce(abs(x), axis, keepdims=keepdims)
    return (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)


@rule("norm", LINALG)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = lifted(x)
    axes = axes_of(axis, x.ndim)
    if len(axes) == 1 or ord in (None, "fro"):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord in (None, "fro") else ord)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in (2, -2, "nuc"):
        sizes = np.linalg.svdvals(matrices)
    else:
        sizes = abs(matrices).sum(-2 if abs(ord) == 1 else -1)
    result = sizes.sum(-1) if ord == "nuc" else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return np.expand_dims(result, axes) if keepdims else result


rules(
    LINALG,
    diagonal=lambda x, *, offset=0: np.diagonal(x, offset, -2, -1),
    matrix_norm=lambda x, *, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims),
    matrix_transpose=lambda x: lifted(x).mT,
    multi_dot=lambda arrays: functools.reduce(np.dot, arrays),
    trace=lambda x, *, offset=0: np.trace(x, offset, -2, -1),
)


@rule("solve_triangular", "scipy.linalg")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    *,
    check_finite: bool = True,
) -> Any:
    model, _ = unpack(a, b)
    a, b = lifted(a, model), lifted(b, model)
    if unit_diagonal:
        a = np.where(np.eye(len(a), dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.T if trans in (1, "T") else a.T.conj(), not lower
    return _substitute(a[::-1, ::-1], b[::-1])[::-1] if lower else _substitute(a, b)


@rule("cho_solve", "scipy.linalg")
def cho_solve(c_and_lower: Any, b: Any, *, check_finite: bool = True) -> Any:
    factor, lower = c_and_lower
    halfway = solve_triangular(factor, b, "N" if lower else "C", lower)
    return solve_triangular(factor, halfway, "C" if lower else "N", lower)


@rule("solve", "scipy.linalg")
def scipy_solve(
    a: Any, b: Any, lower: bool = False, *, assume_a: Any = None, check_finite: bool = True
) -> Any:
    if assume_a in ("pos", "positive definite", "sym", "symmetric"):
        a = symmetric(operand(a), lower)
    elif assume_a not in (None, "gen", "general"):
        raise unsupported(f"scipy.linalg.solve with assume_a={assume_a!r}")
    return solve(a, b)


def symmetric(a: Any, lower: bool) -> Any:
    """The matrix that LAPACK sees when it reads one triangle."""
    below = np.tri(a.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, a, a.mT.conj())


def _scipy_cholesky(a: Any, lower: bool = False, *, check_finite: bool = True) -> Any:
    return cholesky(a, upper=not lower)


rules(
    "scipy.linalg",
    cholesky=_scipy_cholesky,
    cho_factor=lambda a, lower=False, *, check_finite=True: (_scipy_cholesky(a, lower), lower),
    det=lambda a, *, check_finite=True: det(lifted(a).astype(np.promote_types(a.dtype, float))),
    inv=lambda a, *, check_finite=True: inv(a),
    norm=lambda a, ord=None, axis=None, keepdims=False: norm(a, ord, axis, keepdims),
    qr=lambda a, *, mode="full": qr(
        a, {"full": "complete", "economic": "reduced"}.get(mode, "raw")
    ),
)
