"""What each array library provides, from which every variant of the check is built."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradcheck.layer import Array, Inputs, Layer
from gradcheck.oracle.native import fresh, seed_generators
from gradcheck.precise import Lifted
from gradcheck.spec.dtypes import is_real


class Program(Layer):
    """A layer whose arrays may be complex, and that can be differentiated in further ways."""

    # The gradient of a real loss by z = x + iy is dL/dx + imaginary_sign * i * dL/dy.
    imaginary_sign = 1
    takes_none = False  # whether its pullback takes None for an unused output

    @cached_property
    def unchecked(self) -> list[str]:
        """Notes for the report, on what its runs so far have left out."""
        return []

    @abstractmethod
    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        """Forward mode: the tangent of each output, from one for each differentiated input."""

    @abstractmethod
    def gradient(self) -> Layer:
        """The backward as a forward of its own, with the upstream gradients as further inputs."""


@dataclass(frozen=True)
class Variant(Layer):
    """Another way to differentiate a program."""

    program: Program

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        return self.program.parameters(inputs)


def upstream_name(index: int) -> str:
    return f"upstream[{index}]"


def split_upstream(inputs: Inputs) -> tuple[dict[str, Any], list[Any]]:
    """The inputs of `Program.gradient()`, as those of the forward and the upstream gradients."""
    rest = dict(inputs)
    upstream: list[Any] = []
    while upstream_name(len(upstream)) in rest:
        upstream.append(rest.pop(upstream_name(len(upstream))))
    return rest, upstream


def is_inexact(value: Any) -> bool:
    """Whether this is a real or complex array, native or lifted."""
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and (is_real(dtype) or dtype.kind == "c")


def is_precise(values: Sequence[Any]) -> bool:
    return any(isinstance(value, Lifted) for value in values)


def is_array(value: Any) -> bool:
    """Whether a framework should receive this as one of its own arrays."""
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biu"
    return numeric or (is_inexact(value) and not isinstance(value, np.generic))


def random_like(array: Array, rng: np.random.Generator) -> Array:
    """Signed values of about unit size, in the shape and dtype of `array`."""
    real, imaginary = rng.standard_normal((2, *array.shape))
    return np.asarray(real + 1j * imaginary if array.dtype.kind == "c" else real, array.dtype)


def widened(value: Any) -> Any:
    """As float64 or complex128, so that our own arithmetic adds no rounding to the layer's."""
    array = value if hasattr(value, "dtype") else np.asarray(value)
    return array.astype(complex if array.dtype.kind == "c" else float)


class Repeater:
    """Each call gives fresh copies of the inputs, and rewinds the generators for another run."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.seed = int(np.random.randint(2**31))

    def __call__(self) -> dict[str, Any]:
        seed_generators(self.seed)
        return copies(self.inputs)


def copies(inputs: Inputs) -> dict[str, Any]:
    return {k: v.copy(order="K") if is_array(v) else fresh(v) for k, v in inputs.items()}
