"""Eigenvalues and singular values: LAPACK's answer, signs included, refined in the arithmetic."""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from gradcheck.model.dtypes import epsilon
from gradcheck.model.layer import Array
from gradcheck.precise.array import Lifted, lifted, operand, unpack
from gradcheck.precise.dual import Dual
from gradcheck.precise.rules.linalg import LINALG, identity, qr, stacked, symmetric
from gradcheck.precise.table import rule, rules
from gradcheck.precise.watch import unsupported

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")

GAP = 1e-6  # float64 tells eigenvectors apart well enough when their values differ by this much
GUARD_BITS = 16
MAX_STEPS = 12  # each doubles the correct digits


def _rounded(a: Lifted) -> Array:
    if a.dtype.kind == "c":
        raise unsupported("the spectrum of a complex matrix")
    rough = a.arithmetic.lower(a)
    if not np.isfinite(rough).all():
        raise np.linalg.LinAlgError("The matrix is not finite")
    return rough


def _without_tangent(x: Any) -> Any:
    """The screen's way to say that there may be no derivative here."""
    return x.arithmetic.lift(x.arithmetic.lower(x), np.full(x.shape, np.nan)).astype(x.dtype)


def _refine(a: Any, vectors: Any, apart: Array) -> Any:
    """Newton steps towards orthonormal vectors that decouple the pairs of values marked `apart`."""
    for _ in range(MAX_STEPS):
        defect, reduced = identity(a, len(a)) - vectors.T @ vectors, vectors.T @ a @ vectors
        values = reduced.diagonal() / (1 - defect.diagonal())
        gaps = np.where(apart, values - values[:, None], 2)
        correction = np.where(apart, reduced + values * defect, defect) / gaps
        vectors = vectors + vectors @ correction
        if abs(_rounded(correction)).max() ** 2 <= math.ldexp(GAP, -a.arithmetic.bits):
            break
    return vectors


def _eigen(a: Any, noise: float | None = None) -> tuple[Any, Any]:
    rough, start = np.linalg.eigh(_rounded(a))
    size = float(abs(rough).max())
    noise = math.ldexp(size, GUARD_BITS - a.arithmetic.bits) if noise is None else noise
    cluster = np.cumsum(np.diff(rough, prepend=rough[0]) > GAP * size)
    crowded = [cluster == label for label in np.flatnonzero(np.bincount(cluster) > 1)]
    vectors = a.arithmetic.constant(start)
    if crowded and isinstance(a.arithmetic, Dual):
        return _without_tangent(a.arithmetic.constant(rough)), _without_tangent(vectors)
    for _ in range(2 if crowded else 1):  # Newton is slow until the clusters are resolved once
        vectors = _refine(a, vectors, cluster != cluster[:, None])
        reduced = vectors.T @ a @ vectors
        values = reduced.diagonal().copy()
        for members in crowded:
            values[members], rotation = _resolve(reduced[np.ix_(members, members)], noise)
            vectors[:, members] = vectors[:, members] @ rotation
    return values, vectors


def _resolve(block: Any, noise: float) -> tuple[Any, Any]:
    """Shifted to zero, a cluster of close values is far apart again, unless they are equal."""
    centre, unit = block.diagonal().mean(), np.eye(len(block))
    shifted = (block + block.T) / 2 - centre * unit
    if abs(_rounded(shifted)).max() <= noise:
        return centre, unit
    offsets, rotation = _eigen(shifted, noise)
    return centre + offsets, rotation


def _signs(columns: Any, native: Array) -> Array:
    return np.where((_rounded(columns) * native).sum(axis=0) < 0, -1, 1)


@rule("eigh", LINALG)
@stacked
def eigh(a: Any, UPLO: Any = "L") -> Any:
    values, vectors = _eigen(symmetric(a, UPLO.upper() == "L"))
    vectors = vectors * _signs(vectors, np.linalg.eigh(a.rounded(), UPLO)[1])
    return EighResult(np.sort(values).astype(a.dtype), vectors.astype(a.dtype))  # notes the ties


def _singular(a: Any) -> tuple[Any, Any, Any]:
    """The thin decomposition of a tall matrix."""
    u, rough, vh = np.linalg.svd(_rounded(a), full_matrices=False)
    if rough[-1] > GAP * rough[0]:
        squares, v = _eigen(a.T @ a)
        values, v = np.sqrt(squares[::-1]), v[:, ::-1]
        return a @ v / values, values, v.T
    # Squaring would halve the digits of a value near zero.
    if isinstance(a.arithmetic, Dual):
        return tuple(_without_tangent(a.arithmetic.constant(x)) for x in (u, rough, vh))
    mp = a.arithmetic.context
    u, values, vh = (np.array(m.tolist(), object) for m in mp.svd_r(mp.matrix(a.data.tolist())))
    return a.like(u), a.like(values[:, 0]), a.like(vh)


def _completed(columns: Any, count: int) -> Any:
    rank = columns.shape[1]
    return np.hstack([columns, qr(columns, "complete")[0][:, rank:]]) if count > rank else columns


@rule("svd", LINALG)
@stacked
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    tall = a.shape[0] >= a.shape[1]
    u, values, vh = _singular(a if tall else a.T)
    u, v = (u, vh.T) if tall else (vh.T, u)
    values = np.sort(abs(values))[::-1].astype(a.dtype)  # notes the ties, also those with zero
    if not compute_uv:
        return values
    native_u, _, native_vh = np.linalg.svd(a.rounded(), full_matrices)
    u, v = _completed(u, native_u.shape[1]), _completed(v, len(native_vh))
    left, right = _signs(u, native_u), _signs(v, native_vh.T)
    right[: len(values)] = left[: len(values)]
    return SVDResult((u * left).astype(a.dtype), values, (v * right).T.astype(a.dtype))


@rule("expm", "scipy.linalg")
@stacked
def expm(a: Any) -> Any:
    """A Taylor series of the matrix scaled down, squared back up."""
    shrink = math.isqrt(a.arithmetic.bits) // 2
    halvings = max(math.frexp(abs(a.arithmetic.lower(a)).sum(axis=0).max())[1] + shrink, 0)
    small, total = a / 2.0**halvings, identity(a, len(a))
    for k in range(a.arithmetic.bits // shrink, 0, -1):
        total = identity(a, len(a)) + small @ total / k
    for _ in range(halvings):
        total = total @ total
    return total


@rule("pinv", LINALG)
@stacked
def pinv(a: Any, rcond: float = 1e-15, *, rtol: float | None = None) -> Any:
    u, values, vh = svd(a, full_matrices=False)
    kept = values > (rcond if rtol is None else rtol) * values[0]
    return vh[kept].T / values[kept] @ u[:, kept].T


@rule("lstsq", LINALG)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> Any:
    model, _ = unpack(a, b)
    a, b = lifted(a, model), operand(b)
    if rcond is None or rcond < 0:
        rcond = epsilon(model.dtype) * (max(a.shape) if rcond is None else 1)
    x, values = pinv(a, rcond) @ b, svd(a, compute_uv=False)
    rank = np.int32(np.count_nonzero(values > rcond * values[0]))
    residuals = np.atleast_1d(np.square(b - a @ x).sum(axis=0))
    return x, residuals if a.shape[0] > a.shape[1] == rank else residuals[:0], rank, values


rules(
    LINALG,
    eigvalsh=lambda a, UPLO="L": eigh(a, UPLO)[0],
    svdvals=lambda x: svd(x, compute_uv=False),
    matrix_rank=lambda A, tol=None: np.linalg.matrix_rank(lifted(A).rounded(), tol),
)
rules(
    "scipy.linalg",
    eigvalsh=lambda a, *, lower=True: eigh(a, "L" if lower else "U")[0],
    pinv=lambda a: pinv(a, epsilon(a.dtype) * max(a.shape[-2:])),
    svd=svd,
    svdvals=lambda a: svd(a, compute_uv=False),
)
