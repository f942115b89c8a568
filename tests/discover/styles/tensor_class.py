"""A tensor class that records closures, in the style of micrograd."""

import numpy as np


class Tensor:
    def __init__(self, data, requires_grad=False, parents=()):
        self.data = np.asarray(data)
        self.grad = np.zeros_like(self.data)
        self.requires_grad, self.parents = requires_grad, parents
        self._backward = lambda: None

    def __mul__(self, other):
        out = Tensor(self.data * other.data, parents=(self, other))

        def _backward():
            self.grad += other.data * out.grad
            other.grad += self.data * out.grad

        out._backward = _backward
        return out

    def __matmul__(self, other):
        out = Tensor(self.data @ other.data, parents=(self, other))

        def _backward():
            self.grad += out.grad @ other.data.T
            other.grad += self.data.T @ out.grad

        out._backward = _backward
        return out

    def log(self):
        out = Tensor(np.log(self.data), parents=(self,))

        def _backward():
            self.grad += out.grad / self.data

        out._backward = _backward
        return out

    def sum(self):
        out = Tensor(self.data.sum(), parents=(self,))

        def _backward():
            self.grad += out.grad

        out._backward = _backward
        return out

    def detach(self):
        return Tensor(self.data)

    def zero_grad(self):
        self.grad = np.zeros_like(self.data)

    def backward(self):
        self.grad = np.ones_like(self.data)
        order = [self]
        for node in order:
            node._backward()
            order.extend(node.parents)
