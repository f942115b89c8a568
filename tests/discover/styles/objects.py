"""Objects with a cache on `self`, and their many places for parameters and gradients."""

from abc import ABC, abstractmethod

import numpy as np

generator = np.random.default_rng()


class Module(ABC):
    @abstractmethod
    def forward(self, x): ...

    def backward(self, grad):
        return grad


class Parameter:
    def __init__(self, data):
        self.data, self.grad = data, np.zeros_like(data)


class Linear(Module):
    def __init__(self, in_features, out_features, bias=False):
        self.weight = Parameter(np.random.default_rng().normal(size=(out_features, in_features)))
        self.bias = Parameter(np.zeros(out_features)) if bias else None

    def forward(self, x):
        self.x = x
        return x @ self.weight.data.T + (self.bias.data if self.bias else 0)

    def backward(self, grad):
        self.weight.grad += grad.T @ self.x
        if self.bias:
            self.bias.grad += grad.sum(axis=0)
        return grad @ self.weight.data


class Residual(Module):
    def __init__(self, dim, hidden):
        self.blocks = [Linear(dim, hidden, bias=True), Linear(hidden, dim)]

    def forward(self, x):
        self.active = np.tanh(self.blocks[0].forward(x))
        return x + self.blocks[1].forward(self.active)

    def backward(self, grad):
        inner = self.blocks[1].backward(grad) * (1 - self.active**2)
        return grad + self.blocks[0].backward(inner)


class Scale(Module):
    """Creates its parameter late, keeps a tape of inputs, and accumulates."""

    def __init__(self):
        self.X, self.parameters, self.gradients = [], {}, {}

    def forward(self, X, retain_derived=True):
        if not self.parameters:
            self.parameters["scaler"] = np.ones(X.shape[1])
            self.gradients["scaler"] = np.zeros(X.shape[1])
        if retain_derived:
            self.X.append(X)
        return X * self.parameters["scaler"]

    def backward(self, dLdy):
        (X,) = self.X
        self.gradients["scaler"] += (dLdy * X).sum(axis=0)
        return dLdy * self.parameters["scaler"]


class Dropout(Module):
    def __init__(self, rate=0.5):
        self.rate, self.training, self.mask = rate, True, None

    def forward(self, x):
        if not self.training:
            return x
        self.mask = (generator.random(x.shape) > self.rate) / (1 - self.rate)
        return x * self.mask

    def backward(self, grad):
        return grad * self.mask if self.training else grad


class Softmax(Module):
    def __init__(self, axis=1):
        self.axis = axis

    def forward(self, x):
        exps = np.exp(x - x.max(self.axis, keepdims=True))
        self.y = exps / exps.sum(self.axis, keepdims=True)
        return self.y

    def backward(self, grad):
        return self.y * (grad - (grad * self.y).sum(self.axis, keepdims=True))


class MatMul:
    """Is handed its weights, and keeps parallel lists, as in "Deep Learning from Scratch"."""

    def __init__(self, W, b):
        self.params, self.grads = [W, b], [np.zeros_like(W), np.zeros_like(b)]

    def forward(self, x):
        self.x = x
        return np.dot(x, self.params[0]) + self.params[1]

    def backward(self, dout):
        self.grads[0][...] = np.dot(self.x.T, dout)
        self.grads[1][...] = dout.sum(axis=0)
        return np.dot(dout, self.params[0].T)


class Product:
    def forward(self, x, y):
        self.x, self.y = x, y
        return x * y

    def backward(self, dout):
        return dout * self.y, dout * self.x


class Embedding:
    def __init__(self, vocab_size, dim):
        self.table = np.random.randn(vocab_size, dim)

    def forward(self, x):
        self.x = x
        return self.table[x]

    def backward(self, dout):
        self.dtable = np.zeros_like(self.table)
        np.add.at(self.dtable, self.x, dout)


class PReLU:
    """Returns nothing, and its parameter is a plain number."""

    def __init__(self):
        self.alpha = 0.25

    def forward(self, inputs):
        self.inputs = inputs
        self.output = np.where(inputs > 0, inputs, self.alpha * inputs)

    def backward(self, dvalues):
        self.dalpha = (dvalues * np.minimum(self.inputs, 0)).sum()
        self.dinputs = dvalues * np.where(self.inputs > 0, 1, self.alpha)


class Square:
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad_output):
        (x,) = ctx.saved_tensors
        return 2 * x * grad_output


class FixedGain:
    """Data of one column would run too, by broadcasting."""

    def __init__(self):
        self.w = np.ones(3)

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, dy):
        self.dw = (dy * self.x).sum(0)
        return dy * self.w
