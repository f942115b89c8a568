"""Layers that are right within their library, or that no guess can run. None may be accused."""

import numpy as np


def linear_forward(A, W, b):
    return W @ A + b, (A, W, b)


def linear_backward(dZ, cache):
    A_prev, W, _ = cache
    m = A_prev.shape[1]
    dW = dZ @ A_prev.T / m
    db = dZ.sum(axis=1, keepdims=True) / m
    dA_prev = W.T @ dZ
    return dA_prev, dW, db


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)


def sigmoid_derivative(x):
    return x * (1 - x)


class CrossEntropy:
    def loss(self, y, y_pred):
        return -np.sum(y * np.log(y_pred))

    def grad(self, y, y_pred):
        return y_pred - y


class Softmax:
    def forward(self, x):
        return np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)

    def backward(self, grad):
        return grad


class Projection:
    def __init__(self, basis):
        self.matrix = basis.matrix

    def forward(self, x):
        return x @ self.matrix

    def backward(self, grad):
        return grad @ self.matrix.T


class Noise:
    def forward(self, x):
        self.noise = np.random.default_rng().normal(size=x.shape)
        return x * self.noise

    def backward(self, grad):
        return grad * self.noise


class SignDescent:
    def __init__(self, n):
        self.w = np.ones(n)

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, grad, lr):
        dx = grad * self.w
        self.w = self.w - lr * np.sign((grad * self.x).sum(axis=0))
        return dx


class Sequential:
    def __init__(self):
        self.layers = []

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, grad):
        for layer in reversed(self.layers):
            grad = layer.backward(grad)
        return grad


class Unfold:
    def connect(self, previous):
        self.shape_before = previous.shape

    def forward(self, x):
        return x.ravel()

    def backward(self, grad):
        try:
            return grad.reshape(self.shape_before)
        except AttributeError:
            return grad


class HoldsItsData:
    def __init__(self, x, y):
        self.x, self.y, self.w = x, y, np.ones((x.shape[1], 1))

    def forward(self):
        return self.x @ self.w

    def backward(self):
        self.dx = (self.forward() - self.y) @ self.w.T


def word_loss(vector, word, table):
    scores = table @ vector
    loss = -scores[word]
    grad = -table[word].sum(axis=0).reshape(-1)[: vector.size].reshape(vector.shape)
    return loss, grad
