"""Rules for products, factorisations and Fourier transforms."""

from typing import Any

import numpy as np

from gradcheck.layers.formulas import Rule, lu, solve, triangular_solve
from gradcheck.layers.torch.private import solve_factors_transpose
from gradcheck.layers.torch.rules.elementwise import times
from gradcheck.model.layer import Array

SUCCESS = 0  # LAPACK's `info`
# torch numbers the scalings 0, 1 and 2 for none, 1 / sqrt(n) and 1 / n.
FORWARD_NORMS, INVERSE_NORMS = ("backward", "ortho", "forward"), ("forward", "ortho", "backward")


def added(product: Rule) -> Rule:
    def add(x: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1) -> Any:
        scaled = times(alpha, product(a, b))
        return scaled + times(beta, x) if beta else scaled

    return add


def lu_factor(a: Any, **options: Any) -> tuple[Any, Array, int]:
    factors, pivots, _ = lu(a)
    return factors, pivots + 1, SUCCESS


def saved_factors(a: Any) -> tuple[Any, Array, int]:
    """A determinant saves a copy by factoring the transpose of a row-major real matrix."""
    return lu_factor(a.mT if a.data.flags.c_contiguous and a.dtype.kind != "c" else a)


def lu_solve(factors: Any, pivots: Array, b: Any, left: bool = True, adjoint: bool = False) -> Any:
    a = (np.tril(factors, -1) + np.eye(factors.shape[-1])) @ np.triu(factors)
    for matrix in np.ndindex(pivots.shape[:-1]):
        for k, pivot in reversed(list(enumerate(pivots[matrix] - 1))):
            a[matrix][[k, pivot]] = a[matrix][[pivot, k]]
    return solve(a.mT.conj() if adjoint else a, b, left)


def solve_ex(a: Any, b: Any, left: bool = True, check_errors: bool = False) -> Any:
    is_vector = b.ndim == 1 or b.shape == a.shape[:-1]
    factors = saved_factors(a) if solve_factors_transpose() else lu_factor(a)
    return solve(a, b[..., None] if is_vector else b, left), *factors


def solve_triangular(
    a: Any, b: Any, upper: bool, left: bool = True, unitriangular: bool = False
) -> Any:
    return triangular_solve(a, b, not upper, left, unitriangular)


def cholesky(a: Any, upper: bool = False, check_errors: bool = False) -> Any:
    return np.linalg.cholesky(a, upper=upper), SUCCESS


def cholesky_solve(b: Any, factor: Any, upper: bool = False) -> Any:
    lower = np.triu(factor).mT.conj() if upper else np.tril(factor)
    return np.linalg.solve(lower @ lower.mT.conj(), b)


def eigh(a: Any, UPLO: str = "L", compute_v: bool = True) -> Any:
    values, vectors = np.linalg.eigh(a, UPLO)  # type: ignore[call-overload]
    return values, vectors if compute_v else None


def svd(a: Any, full_matrices: bool = False, compute_uv: bool = True, driver: Any = None) -> Any:
    return np.linalg.svd(a, full_matrices) if compute_uv else (None, np.linalg.svdvals(a), None)


def qr(a: Any, mode: Any = "reduced") -> Any:
    return (None, np.linalg.qr(a, "r")) if mode == "r" else np.linalg.qr(a, mode)


def cdist(a: Any, b: Any, p: float, compute_mode: Any) -> Any:
    return np.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], axis=-1, ord=p)


def pdist(x: Any, p: float = 2) -> Any:
    first, second = np.triu_indices(len(x), 1)
    return np.linalg.vector_norm(x[first] - x[second], axis=-1, ord=p)


def fft_c2c(x: Any, dim: list[int], norm: int, forward: bool) -> Any:
    transform: Rule = np.fft.fftn if forward else np.fft.ifftn
    return transform(x, axes=dim, norm=(FORWARD_NORMS if forward else INVERSE_NORMS)[norm])


def fft_r2c(x: Any, dim: list[int], norm: int, onesided: bool) -> Any:
    transform: Rule = np.fft.rfftn if onesided else np.fft.fftn
    return transform(x, axes=dim, norm=FORWARD_NORMS[norm])


def fft_c2r(x: Any, dim: list[int], norm: int, last_length: int) -> Any:
    transform: Rule = np.fft.irfftn
    lengths = [*(x.shape[axis] for axis in dim[:-1]), last_length]
    return transform(x, lengths, axes=dim, norm=INVERSE_NORMS[norm])


RULES: dict[str, Rule] = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), np.matmul),
    **dict.fromkeys(("addmm", "addmv", "baddbmm"), added(np.matmul)),
    "addbmm": added(lambda a, b: (a @ b).sum(0)),
    "addr": added(np.outer),
    "vdot": np.vdot,
    "trace": np.trace,
    "linalg_lu_factor_ex": lu_factor,
    "linalg_lu_solve": lu_solve,
    "_linalg_solve_ex": solve_ex,
    "_linalg_det": lambda a: (np.linalg.det(a), *saved_factors(a)),
    "_linalg_slogdet": lambda a: (*np.linalg.slogdet(a), *saved_factors(a)),
    "linalg_inv_ex": lambda a, check_errors=False: (np.linalg.inv(a), SUCCESS),
    "linalg_solve_triangular": solve_triangular,
    "linalg_cholesky_ex": cholesky,
    "cholesky_solve": cholesky_solve,
    "_linalg_eigh": eigh,
    "_linalg_svd": svd,
    "linalg_qr": qr,
    "_cdist_forward": cdist,
    "_pdist_forward": pdist,
    "_fft_c2c": fft_c2c,
    "_fft_r2c": fft_r2c,
    "_fft_c2r": fft_c2r,
}
