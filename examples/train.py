"""A training script with nothing of gradcheck's in it. One of its backward passes is wrong."""

import numpy as np

rng = np.random.default_rng(0)


class Dense:
    def __init__(self, n_in, n_out):
        self.w = rng.standard_normal((n_in, n_out)) / np.sqrt(n_in)

    def forward(self, x):
        self.x = x
        return x @ self.w

    def backward(self, dy):
        self.dw = self.x.T @ dy
        return dy @ self.w.T


class Swish:
    def forward(self, x):
        self.gate = 1 / (1 + np.exp(-x))
        return x * self.gate

    def backward(self, dy):
        return dy * self.gate  # the gate moves with x too


class Network:
    def __init__(self, *layers):
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, dy):
        for layer in reversed(self.layers):
            dy = layer.backward(dy)
        return dy


if __name__ == "__main__":
    first, last = Dense(8, 32), Dense(32, 1)
    network, x = Network(first, Swish(), last), rng.standard_normal((64, 8))
    for _ in range(100):
        network.backward((network.forward(x) - np.sin(x[:, :1])) / len(x))
        for layer in (first, last):
            layer.w -= 0.1 * layer.dw
