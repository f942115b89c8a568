"""Factorisations, matrix functions and iterative solvers."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, expm, expm_frechet, solve_triangular

from gradcheck import Spec, floats, positive_definite
from tests.zoo.case import Case


def cholesky(a):
    return np.linalg.cholesky(a)


def cholesky_backward(dy, a, diagonal=0.5):
    lower = cholesky(a)
    inner = np.tril(lower.T @ dy)
    inner[np.diag_indices(len(a))] *= diagonal
    half = solve_triangular(lower.T, inner)
    da = solve_triangular(lower.T, half.T)
    return ((da + da.T) / 2,)


def cholesky_whole_diagonal_backward(dy, a):
    return cholesky_backward(dy, a, diagonal=1.0)


def resolvent(a):
    return np.linalg.inv(2 * len(a) * np.eye(len(a)) - a)


def resolvent_backward(dy, a):
    return (resolvent(a).T @ dy @ resolvent(a).T,)


def resolvent_untransposed_backward(dy, a):
    return (resolvent(a) @ dy @ resolvent(a),)


def matrix_sqrt(a):
    values, vectors = np.linalg.eigh(a)
    return (vectors * np.sqrt(values)) @ vectors.T


def matrix_sqrt_backward(dy, a):
    values, vectors = np.linalg.eigh(a)
    slopes = 1 / np.add.outer(np.sqrt(values), np.sqrt(values))
    return (vectors @ (slopes * (vectors.T @ dy @ vectors)) @ vectors.T,)


def matrix_sqrt_gap_backward(dy, a):
    values, vectors = np.linalg.eigh(a)
    roots = np.sqrt(values)
    slopes = np.subtract.outer(roots, roots) / np.subtract.outer(values, values)
    np.fill_diagonal(slopes, 0.5 / roots)
    return (vectors @ (slopes * (vectors.T @ dy @ vectors)) @ vectors.T,)


def spectral_norm(w):
    return np.linalg.svd(w, compute_uv=False)[0]


def spectral_norm_backward(dy, w):
    left, _, right = np.linalg.svd(w)
    return (dy * np.outer(left[:, 0], right[0]),)


def gaussian_energy(x, covariance):
    factor = cho_factor(covariance)
    return 0.5 * x @ cho_solve(factor, x) + np.log(np.diag(factor[0])).sum()


def gaussian_energy_backward(dy, x, covariance):
    precision = np.linalg.inv(covariance)
    pull = precision @ x
    return dy * pull, dy * 0.5 * (precision - np.outer(pull, pull))


def quadratic_form(x, a):
    return x @ a @ x


def quadratic_form_backward(dy, x, a):
    return dy * 2 * a @ x, dy * np.outer(x, x)


def determinant(a):
    return np.linalg.det(a)


def determinant_backward(dy, a):
    return (dy * np.cross(np.roll(a, -1, axis=0), np.roll(a, -2, axis=0)),)


def matrix_exp(a):
    return expm(a)


def matrix_exp_backward(dy, a):
    return (expm_frechet(a.T, dy, compute_expm=False),)


def matrix_exp_commuting_backward(dy, a):
    return (expm(a).T @ dy,)


def equilibrium(x, w):
    z = np.zeros(len(x))
    for _ in range(200):
        previous, z = z, np.tanh(w @ z / len(x) + x)
        if np.abs(z - previous).max() <= 1e-15 * np.abs(z).max():
            break
    return z


def equilibrium_backward(dy, x, w):
    z = equilibrium(x, w)
    slope = 1 - z**2
    dx = slope * np.linalg.solve(np.eye(len(x)) - w.T * slope / len(x), dy)
    return dx, np.outer(dx, z) / len(x)


def equilibrium_truncated_backward(dy, x, w):
    z = equilibrium(x, w)
    dx = np.zeros(len(x))
    for _ in range(8):
        dx = (1 - z**2) * (dy + w.T @ dx / len(x))
    return dx, np.outer(dx, z) / len(x)


def jacobi(a, b):
    """Solves (4 n I + a) x = b."""
    x = np.zeros_like(b)
    for _ in range(40):
        x = (b - a @ x) / (4 * len(b))
    return x


def jacobi_backward(dy, a, b):
    db = jacobi(a.T, dy)
    return -np.outer(db, jacobi(a, b)), db


def sinkhorn_steps(scores):
    plans = [np.exp(scores)]
    for step in range(10):
        plans.append(plans[-1] / plans[-1].sum(axis=step % 2, keepdims=True))
    return plans


def sinkhorn(scores):
    return sinkhorn_steps(scores)[-1]


def sinkhorn_backward(dy, scores):
    plans = sinkhorn_steps(scores)
    for step in reversed(range(10)):
        along = np.sum(dy * plans[step + 1], axis=step % 2, keepdims=True)
        dy = (dy - along) / plans[step].sum(axis=step % 2, keepdims=True)
    return (dy * plans[0],)


def power_spectrum(x):
    return np.abs(np.fft.rfft(x)) ** 2


def power_spectrum_backward(dy, x):
    return (2 * len(x) * np.fft.ifft(dy * np.fft.rfft(x), len(x)).real,)


def power_spectrum_halved_backward(dy, x):
    weighted = dy * np.fft.rfft(x)
    weighted[0] *= 2
    return (len(x) * np.fft.irfft(weighted, len(x)),)


DEFINITE = {"a": positive_definite("n n")}
SMALL = {"a": floats("n n", -1, 1)}
CONTRACTION = {"x": floats("n", -3, 3), "w": floats("n n", -0.5, 0.5)}

CASES = [
    Case(
        "cholesky",
        Spec(cholesky, cholesky_backward, inputs=DEFINITE),
        "pass",
        "LAPACK reads one triangle; the gradient is right along symmetric directions.",
    ),
    Case(
        "cholesky_whole_diagonal",
        Spec(cholesky, cholesky_whole_diagonal_backward, inputs=DEFINITE),
        "wrong",
        "The diagonal of the inner triangle is not halved.",
    ),
    Case(
        "resolvent",
        Spec(resolvent, resolvent_backward, inputs=SMALL),
        "pass",
        "The inverse of a diagonally dominant matrix.",
    ),
    Case(
        "resolvent_untransposed",
        Spec(resolvent, resolvent_untransposed_backward, inputs=SMALL),
        "wrong",
        "The inverse is not transposed, which suits symmetric matrices only.",
    ),
    Case(
        "matrix_sqrt",
        Spec(matrix_sqrt, matrix_sqrt_backward, inputs=DEFINITE),
        "pass",
        "Smooth even at repeated eigenvalues, where the eigenvectors jump.",
    ),
    Case(
        "matrix_sqrt_gap",
        Spec(matrix_sqrt, matrix_sqrt_gap_backward, inputs=DEFINITE),
        "unstable",
        "Dividing by the gap between eigenvalues gives 0 / 0 at the identity.",
    ),
    Case(
        "spectral_norm",
        Spec(spectral_norm, spectral_norm_backward, inputs={"w": floats("n m")}),
        "pass",
        "At a repeated or zero singular value, any top pair gives a subgradient.",
    ),
    Case(
        "gaussian_energy",
        Spec(
            gaussian_energy,
            gaussian_energy_backward,
            inputs={"x": floats("n"), "covariance": positive_definite("n n")},
        ),
        "pass",
        "SciPy's Cholesky solve, with a symmetric input.",
    ),
    Case(
        "quadratic_form",
        Spec(
            quadratic_form, quadratic_form_backward, inputs={"x": floats("n"), "a": floats("n n")}
        ),
        "wrong",
        "dx = 2 A x holds only for a symmetric matrix.",
    ),
    Case(
        "quadratic_form_symmetric",
        Spec(quadratic_form, quadratic_form_backward, inputs={"x": floats("n"), **DEFINITE}),
        "pass",
        "dx = 2 A x is right, since the matrix is declared symmetric.",
    ),
    Case(
        "determinant",
        Spec(determinant, determinant_backward, inputs={"a": floats("3 3")}),
        "pass",
        "Cofactors stay right at singular matrices, where the LU pivots tie or vanish.",
    ),
    Case(
        "matrix_exp",
        Spec(matrix_exp, matrix_exp_backward, inputs=SMALL, sizes={"n": (1, 6)}),
        "pass",
        "A compiled Pade approximant, and its Frechet derivative.",
    ),
    Case(
        "matrix_exp_commuting",
        Spec(matrix_exp, matrix_exp_commuting_backward, inputs=SMALL, sizes={"n": (1, 6)}),
        "wrong",
        "The scalar rule, which needs dy to commute with the matrix.",
    ),
    Case(
        "equilibrium",
        Spec(equilibrium, equilibrium_backward, inputs=CONTRACTION),
        "pass",
        "Iterated until it stops moving, and differentiated implicitly.",
    ),
    Case(
        "equilibrium_truncated",
        Spec(equilibrium, equilibrium_truncated_backward, inputs=CONTRACTION),
        "wrong",
        "The adjoint series is cut after eight terms, an error of at most 4e-3.",
    ),
    Case(
        "jacobi",
        Spec(jacobi, jacobi_backward, inputs={**SMALL, "b": floats("n")}),
        "pass",
        "Forty sweeps converge to 1e-24, so the implicit gradient is right.",
    ),
    Case(
        "sinkhorn",
        Spec(sinkhorn, sinkhorn_backward, inputs={"scores": floats("n m", -20, 20)}),
        "pass",
        "Ten unrolled normalisations, each of which cancels most of the gradient.",
    ),
    Case(
        "power_spectrum",
        Spec(power_spectrum, power_spectrum_backward, inputs={"x": floats("n")}),
        "pass",
        "The square hides the kink of the complex abs at empty bins.",
    ),
    Case(
        "power_spectrum_halved",
        Spec(power_spectrum, power_spectrum_halved_backward, inputs={"x": floats("n")}),
        "wrong",
        "At even lengths the Nyquist bin counts half.",
    ),
]
