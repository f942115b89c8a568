"""Primitives that work entry by entry. Their parameters seldom change the mathematics."""

import functools
from typing import Any

import numpy as np

from gradcheck.layers.formulas import ELEMENTWISE, Rule, as_cast, lifted, scaled_bessel, special
from gradcheck.model.dtypes import REAL, float_dtype, limits
from gradcheck.precise.watch import note_precision, unsupported

SAME_NAME = "cbrt conj imag log2 real square"
UNCHANGED = "copy copy_p name pvary relayout reshard sharding_constraint xla_metadata_value"


def is_integer(x: Any) -> bool:
    return bool(x.dtype.kind in "biu")


def divide(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b if is_integer(a) else a / b


def select_n(which: Any, *cases: Any) -> Any:
    chosen = cases[0]
    for index, case in enumerate(cases[1:], 1):
        chosen = np.where(which == index, case, chosen)
    return chosen


def convert(x: Any, new_dtype: Any, **_: Any) -> Any:
    if np.dtype(new_dtype).kind in "biu":
        return x.astype(new_dtype)
    x = lifted(x)
    x = x.astype(complex) if np.dtype(new_dtype).kind == "c" else x.real
    return as_cast(x, new_dtype)


def reduce_precision(x: Any, exponent_bits: int, mantissa_bits: int) -> Any:
    """As a cast to the widest dtype that keeps no more digits."""
    dtypes = [float_dtype(name) for name in REAL]
    dtype = next((d for d in dtypes if limits(d).nmant <= mantissa_bits), None)
    if dtype is None:
        raise unsupported(f"a mantissa of {mantissa_bits} bits")
    note_precision(dtype)
    return as_cast(x, dtype)


def round_(x: Any, rounding_method: Any) -> Any:
    return np.rint(x) if rounding_method else np.trunc(x + np.where(x.rounded() < 0, -0.5, 0.5))


def integer_pow(x: Any, y: int) -> Any:
    return x**y if y >= 0 else 1 / x**-y


def pi() -> Any:
    """With all the digits of the arithmetic."""
    return np.arccos(lifted(-1))


def polynomial(x: Any, *coefficients: Any) -> Any:
    """The constant term comes first."""
    return functools.reduce(lambda y, c: y * x + c, reversed(coefficients), np.zeros_like(x))


PLAIN: dict[str, Rule] = {
    **{name: getattr(np, name) for name in SAME_NAME.split()},
    **ELEMENTWISE,
    **dict.fromkeys(UNCHANGED.split(), lambda x: x),
    "add": np.add,
    "add_any": np.add,
    "sub": np.subtract,
    "div": divide,
    "rem": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "lt_to": np.less,
    "le_to": np.less_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "is_finite": np.isfinite,
    "one_minus_square": lambda x: 1 - x * x,
    "polynomial": polynomial,
    **dict.fromkeys(("fma", "fmuladd"), lambda a, b, c: a * b + c),
    "exp2m1": lambda x: np.expm1(x * np.log(lifted(2))),
    "log2p1": lambda x: np.log1p(x) / np.log(lifted(2)),
    "sinpi": lambda x: np.sin(pi() * x),
    "cospi": lambda x: np.cos(pi() * x),
    "tanpi": lambda x: np.tan(pi() * x),
    "asinpi": lambda x: np.arcsin(x) / pi(),
    "acospi": lambda x: np.arccos(x) / pi(),
    "atanpi": lambda x: np.arctan(x) / pi(),
    "atan2pi": lambda y, x: np.arctan2(y, x) / pi(),
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "select_n": select_n,
    "logistic": special("expit"),
    "erf_inv": special("erfinv"),
    "bessel_i0e": scaled_bessel(0),
    "bessel_i1e": scaled_bessel(1),
    "device_put": lambda *values: values,
    "optimization_barrier": lambda *values: values,
    "debug_callback": lambda *values: (),
    "debug_print": lambda *values: (),
}


def without_parameters(function: Rule) -> Rule:
    return lambda *operands, **_: function(*operands)


RULES: dict[str, Rule] = {
    **{name: without_parameters(function) for name, function in PLAIN.items()},
    "convert_element_type": convert,
    "integer_pow": integer_pow,
    "reduce_precision": reduce_precision,
    "round": round_,
}

# No primitives, but functions that JAX 0.12 computes from the bits of a float.
BIT_TRICKS: dict[str, Rule] = {
    "exp_neg_sq": lambda x: np.exp(-x * x),
    "exp_neg_half_sq": lambda x: np.exp(-x * x / 2),
    **{f"_{name}": special(name) for name in ("ndtr", "ndtri")},
}
