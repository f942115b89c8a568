"""Activations and losses whose derivative takes no `dy`."""

import numpy as np


class LeakyReLU:
    def __init__(self, alpha=0.2):
        self.alpha = alpha

    def __call__(self, x):
        return np.where(x >= 0, x, self.alpha * x)

    def gradient(self, x):
        return np.where(x >= 0, 1, self.alpha)


def tanh(x):
    return np.tanh(x)


def dtanh(y):
    return 1 - y * y


def softsign(x, derivative=False):
    return 1 / (1 + np.abs(x)) ** 2 if derivative else x / (1 + np.abs(x))


def entropy(p):
    return -np.sum(p * np.log(p))


def entropy_grad(p):
    return -np.log(p) - 1


def normalise(v):
    return v / np.sqrt(1 + np.dot(v, v))


def normalise_jacobian(v):
    square = 1 + np.dot(v, v)
    return (np.eye(len(v)) - np.outer(v, v) / square) / np.sqrt(square)


class Hinge:
    def loss(self, y_true, score):
        return np.sum(np.maximum(0, 1 - y_true * score) ** 2)

    def gradient(self, y_true, score):
        return 2 * (score - y_true) * (y_true * score < 1)


class SquareLoss:
    def loss(self, y, y_pred):
        return 0.5 * (y - y_pred) ** 2

    def gradient(self, y, y_pred):
        return -(y - y_pred)


class BinaryCrossEntropy:
    def loss(self, y, p):
        p = np.clip(p, 1e-15, 1 - 1e-15)
        return np.mean(-y * np.log(p) - (1 - y) * np.log(1 - p))

    def gradient(self, y, p):
        p = np.clip(p, 1e-15, 1 - 1e-15)
        return (p - y) / (p * (1 - p)) / y.size


class SoftmaxWithLoss:
    def forward(self, x, t):
        shifted = x - x.max(axis=1, keepdims=True)
        log_y = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
        self.y, self.t = np.exp(log_y), t
        return -np.sum(t * log_y) / len(x)

    def backward(self, dout=1):
        return (self.y - self.t) / len(self.t)
