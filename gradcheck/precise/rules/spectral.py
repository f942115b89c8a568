"""Eigenvalues and singular values, by mpmath's iterations, with the signs that LAPACK picks."""

from collections import namedtuple
from typing import Any

import numpy as np

from gradcheck.precise.array import Lifted, lifted, operand, unpack
from gradcheck.precise.multiprecision import Multiprecision
from gradcheck.precise.rules.linalg import LINALG, stacked, symmetric
from gradcheck.precise.table import rule, rules
from gradcheck.precise.watch import unsupported
from gradcheck.spec.dtypes import epsilon

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")


def _by_mpmath(name: str, a: Lifted, **options: Any) -> list[Any]:
    """The matrices that an mpmath function returns for this one."""
    if not isinstance(a.arithmetic, Multiprecision) or a.dtype.kind == "c":
        raise unsupported(f"{name} of {a.dtype} in {a.arithmetic.name} arithmetic")
    if not np.isfinite(a.arithmetic.lower(a)).all():
        raise np.linalg.LinAlgError("The matrix is not finite")
    mp = a.arithmetic.context
    results = getattr(mp, name)(mp.matrix(a.data.tolist()), **options)
    results = results if isinstance(results, tuple) else (results,)
    return [a.like(np.array(matrix.tolist(), object)) for matrix in results]


def _signs(columns: Any, native: Any) -> Any:
    agreement = (columns.arithmetic.lower(columns) * native).sum(axis=0)
    return np.where(agreement < 0, -1, 1).astype(columns.dtype)


@rule("eigh", LINALG)
@stacked
def eigh(a: Any, UPLO: str = "L") -> Any:
    a = symmetric(a, UPLO.upper() == "L")
    values, vectors = _by_mpmath("eigsy", a)
    signs = _signs(vectors, np.linalg.eigh(a.rounded(), UPLO)[1])  # type: ignore[arg-type]
    return EighResult(np.sort(values[:, 0]), vectors * signs)  # sorting notes the ties


@rule("svd", LINALG)
@stacked
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    u, values, vh = _by_mpmath("svd_r", a, full_matrices=full_matrices and compute_uv)
    rank = min(a.shape)
    values = np.sort(abs(values[:rank, 0]))[::-1]  # notes the ties, also those with zero
    if not compute_uv:
        return values
    native_u, _, native_vh = np.linalg.svd(a.rounded(), full_matrices)
    u, vh = u[:, : native_u.shape[1]], vh[: len(native_vh)]
    left, right = _signs(u, native_u), _signs(vh.T, native_vh.T)
    right[:rank] = left[:rank]
    return SVDResult(u * left, values, vh * right[:, None])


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
    expm=stacked(lambda a: _by_mpmath("expm", a)[0]),
    pinv=lambda a: pinv(a, epsilon(a.dtype) * max(a.shape[-2:])),
    svd=svd,
    svdvals=lambda a: svd(a, compute_uv=False),
)
