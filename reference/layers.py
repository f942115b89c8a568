"""Layers: an operation, its backward, and the parameters that it learns."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from gradcheck.reference import operations as ops
from gradcheck.reference.activations import ACTIVATIONS
from gradcheck.reference.common import Array, look_up
from gradcheck.reference.network import Named

ROWS, IMAGES = (2,), (4,)


class Layer:
    """Wraps `function(x, **parameters, **options)` and `gradient(dy, x, **parameters, **options)`.

    `gradient` returns dx, followed by one gradient for each parameter if there are any.
    """

    ranks: tuple[int, ...] = ()  # the numbers of axes that x may have; empty for any
    width: int | None = None  # the length that x must have along axis 1

    def __init__(
        self,
        function: Callable[..., Array],
        gradient: Callable[..., Any],
        parameters: Mapping[str, Array] | None = None,
        **options: Any,
    ) -> None:
        self.function, self.gradient = function, gradient
        self.arrays, self.options = dict(parameters or {}), options

    def forward(self, x: Array) -> tuple[Array, Array]:
        if self.ranks and x.ndim not in self.ranks:
            ranks = " or ".join(map(str, self.ranks))
            raise ValueError(f"its input has shape {x.shape}, and it needs {ranks} axes.")
        if self.width is not None and x.shape[1] != self.width:
            raise ValueError(f"its input has shape {x.shape}, and it needs {self.width} on axis 1.")
        return self.function(x, **self.arrays, **self.options), x

    def backward(self, dy: Array, cache: Array) -> tuple[Array, Named]:
        returned = self.gradient(dy, cache, **self.arrays, **self.options)
        dx, *others = returned if isinstance(returned, tuple | list) else [returned]
        if len(others) != len(self.arrays):
            names = ", ".join(["x", *self.arrays])
            raise ValueError(f"{self} needs one gradient for each of {names}, in that order.")
        return dx, dict(zip(self.arrays, others))

    def parameters(self) -> Named:
        return dict(self.arrays)

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        twin = copy.copy(self)
        twin.arrays = dict(parameters)
        return twin

    def __repr__(self) -> str:
        shapes = {name: "x".join(map(str, array.shape)) for name, array in self.arrays.items()}
        details = ", ".join(f"{name}={value}" for name, value in (shapes | self.options).items())
        name = getattr(self.function, "__name__", "layer")
        return f"{name}({details})" if details else name


class Activation(Layer):
    def __init__(self, name: str) -> None:
        super().__init__(*look_up(ACTIVATIONS, name, "activation"))


class Dense(Layer):
    ranks = ROWS

    def __init__(self, n_in: int, n_out: int, rng: Generator) -> None:
        _require(1, n_in=n_in, n_out=n_out)
        super().__init__(ops.dense, ops.dense_backward, _he((n_out, n_in), rng))
        self.width = n_in


class Conv2d(Layer):
    ranks = IMAGES

    def __init__(
        self,
        n_in: int,
        n_out: int,
        rng: Generator,
        kernel: int | tuple[int, int] = 3,
        stride: int = 1,
        padding: int = 0,
    ) -> None:
        size = kernel if isinstance(kernel, tuple) else (kernel, kernel)
        _require(1, n_in=n_in, n_out=n_out, kernel=min(size), stride=stride)
        _require(0, padding=padding)
        parameters = _he((n_out, n_in, *size), rng)
        super().__init__(
            ops.conv2d, ops.conv2d_backward, parameters, stride=stride, padding=padding
        )
        self.width = n_in


class BatchNorm(Layer):
    """Always uses the statistics of the batch that it is given."""

    ranks = ROWS + IMAGES

    def __init__(self, width: int, epsilon: float = 1e-5) -> None:
        parameters = {"gamma": np.ones(width), "beta": np.zeros(width)}
        super().__init__(ops.batch_norm, ops.batch_norm_backward, parameters, epsilon=epsilon)
        self.width = width


class MaxPool(Layer):
    ranks = IMAGES

    def __init__(self, size: int = 2, stride: int = 2) -> None:
        _require(1, size=size, stride=stride)
        super().__init__(ops.max_pool, ops.max_pool_backward, size=size, stride=stride)


class AveragePool(Layer):
    ranks = IMAGES

    def __init__(self, size: int = 2, stride: int = 2) -> None:
        _require(1, size=size, stride=stride)
        super().__init__(ops.average_pool, ops.average_pool_backward, size=size, stride=stride)


class GlobalAveragePool(Layer):
    ranks = IMAGES

    def __init__(self) -> None:
        super().__init__(ops.global_average_pool, ops.global_average_pool_backward)


class Flatten(Layer):
    def __init__(self) -> None:
        super().__init__(ops.flatten, ops.flatten_backward)


def _he(shape: tuple[int, ...], rng: Generator) -> Named:
    """Weights of variance 2 / fan-in, which keeps the size of a signal through a ReLU."""
    return {"w": rng.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape), "b": np.zeros(shape[0])}


def _require(least: int, **settings: int) -> None:
    for name, value in settings.items():
        if value < least:
            raise ValueError(f"{name} is {value}. It must be at least {least}.")
