"""Derivatives as scientific code writes them. All are right."""

import numpy as np


def fun(x, a, b):
    return np.sum(a * (x[1:] - x[:-1] ** 2) ** 2 + (b - x[:-1]) ** 2)


def jac(x, a, b):
    gap, slope = x[1:] - x[:-1] ** 2, np.zeros_like(x)
    slope[:-1] = -4 * a * x[:-1] * gap - 2 * (b - x[:-1])
    slope[1:] += 2 * a * gap
    return slope


def hess(x, a, b):
    diagonal = np.zeros_like(x)
    diagonal[:-1] = 12 * a * x[:-1] ** 2 - 4 * a * x[1:] + 2
    diagonal[1:] += 2 * a
    return np.diag(diagonal) + np.diag(-4 * a * x[:-1], 1) + np.diag(-4 * a * x[:-1], -1)


def wave_residual(p, t, y):
    return p[0] * np.sin(p[1] * t + p[2]) + p[3] - y


def wave_jacobian(p, t, y):
    angle = p[1] * t + p[2]
    swing = p[0] * np.cos(angle)
    return np.column_stack([np.sin(angle), t * swing, swing, np.ones_like(t)])


def squares_fun(x, A, b):
    return np.sum((A @ x - b) ** 2) / 2


def squares_jac(x, A, b):
    return A.T @ (A @ x - b)


def pendulum_rhs(t, y, drag):
    return np.array([y[1], np.cos(t) - drag * y[1] - np.sin(y[0])])


def pendulum_jac(t, y, drag):
    return [[0, 1], [-np.cos(y[0]), -drag]]


def decay_model(x, height, rate):
    return height / (1 + rate * x**2)


def decay_jac(x, height, rate):
    bell = 1 / (1 + rate * x**2)
    return np.stack([bell, -height * x**2 * bell**2], axis=-1)


def logistic_loss(pred, y):
    return np.logaddexp(0, pred) - y * pred


def logistic_grad_hess(pred, y):
    p = 1 / (1 + np.exp(-pred))
    return p - y, p * (1 - p)


class Link:
    def __call__(self, p):
        return NotImplementedError

    def deriv(self, p):
        return NotImplementedError


class Log(Link):
    def __call__(self, p):
        return np.log(np.clip(p, 1e-12, np.inf))

    def deriv(self, p):
        return 1 / np.clip(p, 1e-12, np.inf)

    def deriv2(self, p):
        return -1 / np.clip(p, 1e-12, np.inf) ** 2

    def inverse(self, z):
        return np.exp(z)

    inverse_deriv = lambda self, z: np.exp(z)  # noqa: E731


class Cauchy:
    def __init__(self, c=2.0):
        self.c = c

    def rho(self, z):
        return self.c**2 / 2 * np.log1p((z / self.c) ** 2)

    def psi(self, z):
        return z / (1 + (z / self.c) ** 2)


class Logit:
    def __init__(self, y, X):
        self.y, self.X = y, X

    def loglike(self, params):
        linear = self.X @ params
        return np.sum(self.y * linear - np.logaddexp(0, linear))

    def score(self, params):
        return (self.y - self._mean(params)) @ self.X

    def hessian(self, params):
        mean = self._mean(params)
        return -(mean * (1 - mean) * self.X.T) @ self.X

    def _mean(self, params):
        return (1 + np.tanh(self.X @ params / 2)) / 2


class Plane:
    @staticmethod
    def evaluate(x, y, slope_x, slope_y, level):
        return slope_x * x + slope_y * y + level

    @staticmethod
    def fit_deriv(x, y, *params):
        return [x, y, 1.0]


class Classifier:
    """Its score is an accuracy."""

    def log_likelihood(self, X):
        return -np.sum(X**2)

    def score(self, X, y):
        return np.mean((X.sum(1) > 0) == y)
