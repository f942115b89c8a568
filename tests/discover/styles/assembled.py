"""Layers that lean on their network: for children, for shapes, or for a second call."""

import numpy as np


class Chain:
    def __init__(self, *layers):
        self.layers = layers

    def forward(self, x):
        for layer in self.layers:
            x = layer.forward(x)
        return x

    def backward(self, grad):
        for layer in reversed(self.layers):
            grad = layer.backward(grad)
        return grad


class Pointwise:
    def __init__(self, squash, squash_prime):
        self.squash, self.slope = squash, squash_prime

    def forward(self, x):
        self.x = x
        return self.squash(x)

    def backward(self, grad):
        return grad * self.slope(self.x)


class Join:
    def forward(self, *parts):
        self.cut = parts[0].shape[1]
        return np.concatenate(parts, axis=1)

    def backward(self, grad):
        return grad[:, : self.cut], grad[:, self.cut :]


class Permute:
    def __init__(self, axes):
        self.axes = axes

    def forward(self, x):
        return x.transpose(self.axes)

    def backward(self, grad):
        return grad.transpose(np.argsort(self.axes))


class Refold:
    """Its forward reads one shape, and its backward the other."""

    def __init__(self, input_shape, output_shape):
        self.input_shape, self.output_shape = input_shape, output_shape

    def forward(self, x):
        return x.reshape(self.output_shape)

    def backward(self, grad):
        return grad.reshape(self.input_shape)


class Windowed:
    """A base class, though nothing marks it as one."""

    def __init__(self, pool_shape=(1, 2)):
        self.pool_shape = pool_shape

    def set_input_shape(self, shape):
        self.input_shape = shape

    def forward(self, x):
        return self.pooled(x.reshape(len(x), *self.input_shape))

    def backward(self, grad):
        return grad * np.ones(self.input_shape)


class Total(Windowed):
    def pooled(self, x):
        return x.sum(axis=-1, keepdims=True)


class Gain:
    """Its backward gives the gradient of its input alone."""

    def __init__(self, n):
        self.w = np.ones(n)

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, grad):
        self.grad = grad
        return grad * self.w

    def param_grads(self, x, grad):
        return [(x * grad).sum(axis=0)]


class UpdatedLater(Gain):
    param_grads = None

    def update(self, lr):
        self.w -= lr * (self.grad * self.x).sum(axis=0)


class FixedRate(Gain):
    param_grads = None

    def backward(self, grad):
        dx = grad * self.w
        self.w -= 0.003 * (self.x * grad).sum(axis=0)
        return dx


def cell_forward(x, w):
    z = x @ w
    h = np.tanh(z)
    return h, z


def cell_backward(dh, z, x, w):
    dz = dh * (1 - np.tanh(z) ** 2)
    return dz @ w.T, x.T @ dz


def step_forward(x):
    h = np.sin(x)
    return h, h * h, x


def step_backward(dh, cache):
    return dh * np.cos(cache)


class Pair:
    def forward(self, x, h_prev):
        self.x, self.h_prev = x, h_prev
        return x * h_prev, x + 2 * h_prev

    def backward(self, dh_next, dc_next):
        return dh_next * self.h_prev + dc_next, dh_next * self.x + 2 * dc_next


def compute_cost(X, y, w, b):
    return np.mean((X @ w + b - y) ** 2) / 2


def compute_gradient(X, y, w, b):
    residual = X @ w + b - y
    return X.T @ residual / len(X), residual.mean()
