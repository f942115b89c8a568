"""Linear algebra and Fourier transforms."""

import numpy as np

from gradcheck import Spec, floats
from tests.zoo.case import Case


def dominant(a):
    return a + 2 * len(a) * np.eye(len(a))


def solve(a, b):
    return np.linalg.solve(dominant(a), b)


def solve_backward(dy, a, b):
    db = np.linalg.solve(dominant(a).T, dy)
    return -np.outer(db, solve(a, b)), db


def gram_logdet(a):
    return np.linalg.slogdet(a @ a.T + np.eye(len(a)))[1]


def gram_logdet_backward(dy, a):
    return (2 * dy * np.linalg.solve(a @ a.T + np.eye(len(a)), a),)


def circular_conv(x, kernel):
    return np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(kernel), len(x))


def circular_conv_backward(dy, x, kernel):
    spectrum = np.fft.rfft(dy)
    dx = np.fft.irfft(spectrum * np.conj(np.fft.rfft(kernel)), len(x))
    dkernel = np.fft.irfft(spectrum * np.conj(np.fft.rfft(x)), len(x))
    return dx, dkernel


CASES = [
    Case(
        "solve",
        Spec(solve, solve_backward, inputs={"a": floats("n n", -1, 1), "b": floats("n")}),
        "pass",
        "A LAPACK solve with a diagonally dominant matrix.",
    ),
    Case(
        "gram_logdet",
        Spec(gram_logdet, gram_logdet_backward, inputs={"a": floats("n m", -3, 3)}),
        "pass",
        "The log-determinant of a matrix whose eigenvalues are at least 1.",
    ),
    Case(
        "circular_conv",
        Spec(
            circular_conv, circular_conv_backward, inputs={"x": floats("n"), "kernel": floats("n")}
        ),
        "pass",
        "Real in and out, complex in between, at odd and even lengths.",
    ),
]
