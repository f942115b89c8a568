"""The fast screen: the real part of each number is its value, the imaginary part its tangent.

The step is infinitesimal. A product of two imaginary parts is dropped rather than made tiny, so
the values are the native ones and a tangent underflows no sooner than a value does.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.layer import Array
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.array import FLOAT64, Lifted, operand
from gradcheck.precise.smooth import FUNCTIONS, native
from gradcheck.precise.watch import RUN, observations, unsupported

COMPLEX = np.dtype(np.complex128)

# A tangent can cancel just as an unstable backward does, and the two wrong numbers would agree.
# With each nonlinear step off by a different few roundings, cancellation shows as disagreement.
JITTER = [1 + k * sys.float_info.epsilon for k in (2, -3, 4, -1, 3, -4, 1, -2, 5, -6, 7, -5, 6)]


@dataclass(frozen=True)
class ComplexStep(Arithmetic):
    """Constants stay float64 arrays, so the kernels spend nothing on their zero tangents."""

    name = "complex-step"
    storage = COMPLEX

    def tangent(self, x: Any) -> Array:
        x = operand(x)
        return np.array(self.adopt(x).imag) if isinstance(x, Lifted) else np.zeros(x.shape)

    def encode(self, values: Array) -> Array:
        if values.dtype is FLOAT64:
            return values
        if values.dtype.kind == "c":
            raise unsupported("complex numbers in a complex step")
        return values.astype(FLOAT64)

    def displace(self, out: Array, values: Array, direction: Array, step_bits: int) -> None:
        out.real, out.imag = self.encode(values), direction

    def round(self, data: Array, dtype: np.dtype[Any] = FLOAT64) -> Array:
        return data.real

    def ranks(self, data: Array) -> Array:
        return data  # NumPy orders complex numbers by the real part, then the imaginary

    def note_ties(self, exact: int, rounded: int) -> None:
        seen = observations()
        seen.ties += exact
        seen.split_ties += rounded - exact

    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        values = [x.real for x in operands]
        value = native(name)(*values)
        tangent = None
        for x, slope in zip(operands, FUNCTIONS[name].slopes):
            if x.dtype is COMPLEX:
                term = slope(value, *values) * (x.imag * _jitter())
                tangent = term if tangent is None else tangent + term
        return _pack(value, tangent)

    def floor(self, data: Array) -> Any:
        whole = np.floor(data.real)
        return _pack(whole - ((whole == data.real) & (data.imag < 0)), 0 * data.imag)

    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        return np.add.reduce(data, axes, keepdims=keepdims)

    def matmul(self, a: Array, b: Array) -> Array:
        # BLAS needs contiguous planes.
        a_value, b_value = a.real.copy("K"), b.real.copy("K")
        tangent = None
        if a.dtype is COMPLEX:
            tangent = a.imag.copy("K") @ b_value
        if b.dtype is COMPLEX:
            term = a_value @ (b.imag * _jitter())
            tangent = term if tangent is None else tangent + term
        return _pack(a_value @ b_value, tangent)  # type: ignore[no-any-return]


def _pack(value: Any, tangent: Any) -> Any:
    data = np.empty_like(value, COMPLEX)
    data.real = value
    data.imag = 0 if tangent is None else tangent
    return data if data.ndim else data[()]


def _jitter() -> float:
    run = RUN.get()
    if run is None:
        return 1.0
    run.nonlinear_steps += 1
    return JITTER[run.nonlinear_steps % len(JITTER)]
