"""Arithmetic, the smooth functions, and the parts of complex numbers."""

import math
import operator
from typing import Any

import numpy as np

from gradcheck.precise.array import FLOAT64, Lifted, lifted, operand, unpack
from gradcheck.precise.multiprecision import each
from gradcheck.precise.smooth import FUNCTIONS
from gradcheck.precise.table import OPERATIONS, Rule, rule, rules
from gradcheck.precise.watch import real_dtype


def _linear(ufunc: np.ufunc) -> Rule:
    def apply(*operands: Any) -> Any:
        model, data = unpack(*operands)
        return model.like(model.arithmetic.combine(ufunc, data))

    return apply


def _smooth(name: str) -> Rule:
    def apply(*operands: Any) -> Any:
        model, data = unpack(*operands)
        return model.like(model.arithmetic.apply(name, data, model.dtype))

    return apply


OPERATIONS.update({name: _smooth(name) for name in FUNCTIONS})
rules(add=_linear(np.add), subtract=_linear(np.subtract), negative=_linear(np.negative))

_general_power = OPERATIONS["numpy.power"]


@rule("power")
def power(x: Any, exponent: Any) -> Any:
    if type(exponent) in (int, float) and exponent == 2:
        return OPERATIONS["numpy.square"](x)
    return _general_power(x, exponent)


@rule("real")
def real(val: Any) -> Any:
    val = lifted(val)
    return _part(val, operator.attrgetter("real")) if val.dtype.kind == "c" else val


@rule("imag")
def imag(val: Any) -> Any:
    val = lifted(val)
    return _part(val, operator.attrgetter("imag")) if val.dtype.kind == "c" else np.zeros_like(val)


def _part(z: Lifted, part: Rule) -> Any:
    data = each(part, z.data)
    data.flags.writeable = False  # NumPy gives a view, and a write to this copy would be lost
    return z.like(data[()], real_dtype(z.dtype))


@rule("conjugate")
def conjugate(x: Any) -> Any:
    x = lifted(x)
    return x.like(np.conjugate(x.data)) if x.dtype.kind == "c" else x.copy()[()]


@rule("angle")
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(imag(z), real(z))
    return np.rad2deg(radians) if deg else radians


@rule("sinc")
def sinc(x: Any) -> Any:
    turn = math.pi * operand(x)
    zero = turn.arithmetic.lower(turn) == 0
    return np.where(zero, 1, np.sin(turn) / np.where(zero, 1, turn))[()]


@rule("polyval")
def polyval(p: Any, x: Any) -> Any:
    x = operand(x)
    value: Any = np.zeros_like(x)
    for coefficient in operand(p):
        value = value * x + coefficient
    return value


@rule("vander")
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return operand(x)[:, None] ** (powers if increasing else powers[::-1])


rules(
    positive=lambda x: lifted(x).copy()[()],
    reciprocal=lambda x: 1 / operand(x),
    float_power=lambda x, p: operand(x).astype(np.promote_types(operand(x).dtype, FLOAT64)) ** p,
    ldexp=lambda x, n: (operand(x) * np.ldexp(1.0, n)).astype(operand(x).dtype),
    i0=OPERATIONS["scipy.special.i0"],
)
rule("deg2rad radians")(lambda x: operand(x) * (math.pi / 180))
rule("rad2deg degrees")(lambda x: operand(x) * (180 / math.pi))
