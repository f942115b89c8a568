"""Whole networks, whose backward takes the target. The first is in the style of Nielsen's."""

import numpy as np


def sigmoid(z):
    return 0.5 + 0.5 * np.tanh(z / 2)


def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))


class Network:
    def __init__(self, sizes):
        self.biases = [np.random.randn(rows, 1) for rows in sizes[1:]]
        self.weights = [np.random.randn(rows, cols) for cols, rows in zip(sizes, sizes[1:])]  # noqa: RUF007

    def feedforward(self, a):
        for w, b in zip(self.weights, self.biases):
            a = sigmoid(np.dot(w, a) + b)
        return a

    def backprop(self, x, y):
        activations, zs = [x], []
        for w, b in zip(self.weights, self.biases):
            zs.append(np.dot(w, activations[-1]) + b)
            activations.append(sigmoid(zs[-1]))
        nabla_b, nabla_w = [], []
        pull = activations[-1] - y
        for l in reversed(range(len(zs))):
            delta = pull * sigmoid_prime(zs[l])
            nabla_b.insert(0, delta)
            nabla_w.insert(0, np.dot(delta, activations[l].T))
            pull = np.dot(self.weights[l].T, delta)
        return nabla_b, nabla_w


class Perceptron:
    """Its only trace of a gradient is the step that it takes."""

    def __init__(self, input_size, hidden_size, output_size, learning_rate=0.1):
        self.W1 = np.random.randn(input_size, hidden_size)
        self.W2 = np.random.randn(hidden_size, output_size)
        self.learning_rate = learning_rate

    def forward(self, X):
        self.hidden = np.tanh(X @ self.W1)
        return self.hidden @ self.W2

    def backward(self, X, y, output):
        error = (y - output) / len(X)
        hidden_error = error @ self.W2.T * (1 - self.hidden**2)
        self.W2 += self.learning_rate * self.hidden.T @ error
        self.W1 += self.learning_rate * X.T @ hidden_error
