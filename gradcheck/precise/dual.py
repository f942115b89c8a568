"""The screen's arithmetic: dual numbers, which carry a value and its tangent in one complex128.

This is the limit of the complex step, and reports call it that. A product of two imaginary parts is
dropped, so the values are the native ones and a tangent underflows no sooner than a value does.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gradcheck.model.layer import Array
from gradcheck.model.vectors import signed
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.array import FLOAT64, Lifted, LiftedArray, Origin, operand
from gradcheck.precise.smooth import FUNCTIONS, native
from gradcheck.precise.table import Rule
from gradcheck.precise.watch import next_step, observations, unsupported

COMPLEX = np.dtype(np.complex128)
SMALL = 64  # elements, below which a copy costs more than BLAS saves

# A tangent can cancel just as an unstable backward does, and the two wrong numbers would agree.
# With each nonlinear step off by a different few roundings, cancellation shows as disagreement.
JITTER = [1 + k * sys.float_info.epsilon for k in (2, -3, 4, -1, 3, -4, 1, -2, 5, -6, 7, -5, 6)]


@dataclass(frozen=True)
class Dual(Arithmetic):
    """Constants stay float64 arrays, so the kernels spend nothing on their zero tangents."""

    name = "complex-step"
    storage = COMPLEX
    bits = sys.float_info.mant_dig

    def tangent(self, x: Any) -> Array:
        x = operand(x)
        return np.array(self.adopt(x).imag) if isinstance(x, Lifted) else np.zeros(x.shape)

    def frozen(self, x: Lifted) -> Lifted:
        return LiftedArray(x.data.real.astype(COMPLEX), x.dtype, self, Origin(varies=True))

    def encode(self, values: Array) -> Array:
        if values.dtype is FLOAT64:
            return values
        if values.dtype.kind == "c":
            raise unsupported("complex numbers among dual numbers")
        return values.astype(FLOAT64)

    def number(self, value: float) -> Array:
        return np.array(value, FLOAT64)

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
        if name in SHORTCUTS and (operands[0].ndim or operands[-1].ndim):
            return SHORTCUTS[name](*operands)
        values = [x.real.copy("K") if x.ndim else x[()].real for x in operands]
        value = native(name)(*values)
        tangent = None
        for x, slope in zip(operands, FUNCTIONS[name].slopes):
            if x.dtype.kind == "c":
                term = slope(value, *values) * (x[()].imag * _jitter())
                tangent = term if tangent is None else tangent + term
        return _pack(value, 0.0 if tangent is None else tangent)

    def floor(self, data: Array) -> Any:
        whole = np.floor(data.real)
        return _pack(whole - ((whole == data.real) & (data.imag < 0)), 0 * data.imag)

    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        return np.add.reduce(data, axes, keepdims=keepdims)  # type: ignore[call-overload]

    def contract(self, function: Rule, operands: list[Array]) -> Any:
        values = [_contiguous(x.real) for x in operands]
        tangent = 0.0
        for i, x in enumerate(operands):
            if x.dtype.kind == "c":
                term = function(*values[:i], _contiguous(x.imag), *values[i + 1 :])
                term *= _jitter()
                term += tangent
                tangent = term
        return _pack(function(*values), tangent)


@dataclass(frozen=True)
class NoisyDual(Dual):
    """An error of its own in each tangent, and in each value too if `rounds_values`."""

    size: float
    seed: int
    rounds_values: bool = False

    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        return self._disturbed(super().apply(name, operands, dtype))

    def combine(self, ufunc: np.ufunc, operands: list[Array]) -> Any:
        return self._disturbed(super().combine(ufunc, operands))

    def contract(self, function: Rule, operands: list[Array]) -> Any:
        return self._disturbed(super().contract(function, operands))

    def _disturbed(self, data: Any) -> Any:
        errors = self.size / 2 * signed(np.shape(data), self.seed + 31 * next_step())
        values = np.asarray(data).real * (1 + errors * self.rounds_values)
        return _pack(np.asarray(values), np.imag(data) * (1 + errors))


def _contiguous(part: Array) -> Array:
    """For BLAS. Overlapping windows stay a view, which is far smaller than its copy."""
    if part.size < SMALL or part.flags.forc:
        return part
    low, high = byte_bounds(part)
    return part if high - low < part.nbytes else part.copy("K")


def _pack(value: Any, tangent: Any) -> Any:
    if not value.ndim:
        return complex(value, tangent)
    data = np.empty_like(value, COMPLEX)
    data.real = value
    data.imag = tangent
    return data


def _scaled(ufunc: np.ufunc, data: Array, number: Array) -> Array:
    scaled: Array = ufunc(data[..., None].view(FLOAT64), number)
    return scaled.view(COMPLEX)[..., 0]


def _multiply(a: Array, b: Array) -> Array:
    """The imaginary part of a complex product is the product rule. The real part is redone."""
    a, b = (b, a) if a.dtype.kind == "f" else (a, b)
    if b.dtype.kind == "f" and not b.ndim:
        return _scaled(np.multiply, a, b)
    product: Array = a * b
    if b.dtype.kind == "c":
        product *= _jitter()
    np.multiply(a.real, b.real, product.real)
    return product


def _divide(a: Array, b: Array) -> Array:
    if b.dtype.kind == "f" and not b.ndim:
        return _scaled(np.divide, a, b)
    divisor = b.real.copy("K")
    inverse = 1 / divisor
    quotient: Array = a * _pack(inverse, b.imag * -_jitter() * inverse * inverse)
    np.divide(a.real, divisor, quotient.real)
    return quotient


# The commonest rows of the table, with fewer passes over memory.
SHORTCUTS: dict[str, Rule] = {
    "numpy.multiply": _multiply,
    "numpy.divide": _divide,
    "numpy.square": lambda x: _multiply(x, x),
}


def _jitter() -> float:
    return JITTER[next_step() % len(JITTER)]
