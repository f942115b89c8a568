"""Exact sums of products of mpmath numbers, computed on integers."""

from typing import Any

import numpy as np
from mpmath import libmp

from gradcheck.model.layer import Array
from gradcheck.precise.table import Rule

LIMB = 16  # bits; float64 adds 2**21 products of two limbs without rounding
MAX_TERMS = 2**21
MAX_SPREAD = 8  # integers longer than this many working precisions are slower than mpmath
MIN_PRODUCTS = 50_000  # limbs pay above this, if the numbers read and written are far fewer
MIN_REUSE = 12


def contract(function: Rule, operands: list[Array], context: Any) -> Array | None:
    """Rounded once, at the end. None if a number is complex, not finite or far off in scale."""
    integers, exponent = [], 0
    for data in operands:
        if (scaled := _integers(data, context)) is None:
            return None
        integers.append(scaled[0])
        exponent += scaled[1]
    exact = (
        _by_limbs(function, *integers) if _suits_blas(function, operands) else function(*integers)
    )
    exact, make, bits = np.asarray(exact, object), context.make_mpf, context.prec
    numbers = [make(libmp.from_man_exp(v, exponent, bits, "n")) for v in exact.ravel().tolist()]
    return np.fromiter(numbers, object, exact.size).reshape(exact.shape)


def _suits_blas(function: Rule, operands: list[Array]) -> bool:
    if len(operands) != 2 or operands[0].size * operands[1].size < MIN_PRODUCTS:
        return False
    terms = function(*(np.ones(x.shape) for x in operands))
    numbers = terms.size + sum(x.size for x in operands)
    return bool(terms.sum() > max(MIN_PRODUCTS, MIN_REUSE * numbers) and terms.max() <= MAX_TERMS)


def _integers(data: Array, context: Any) -> tuple[Array, int] | None:
    """The numbers as integers times one power of two."""
    try:
        raw = [x._mpf_ for x in data.ravel().tolist()]
    except AttributeError:
        return None
    if any(exponent and not mantissa for _, mantissa, exponent, _ in raw):
        return None  # inf or NaN
    low = min([exponent for _, mantissa, exponent, _ in raw if mantissa], default=0)
    high = max([exponent + bits for _, mantissa, exponent, bits in raw if mantissa], default=0)
    if high - low > MAX_SPREAD * context.prec:
        return None
    integers = [(-man if sign else man) << (exp - low) if man else man for sign, man, exp, _ in raw]
    return np.fromiter(integers, object, len(raw)).reshape(data.shape), low


def _by_limbs(function: Rule, a: Array, b: Array) -> Array:
    """Long multiplication, with one float64 call for each pair of digits."""
    a_limbs, b_limbs = _split(a), _split(b)
    places = max(a_limbs) + max(b_limbs) + 64 // LIMB + 1  # with room for the carries and the sign
    digits = np.zeros((places, *function(a_limbs[0], b_limbs[0]).shape), np.int64)
    for i, a_limb in a_limbs.items():
        for j, b_limb in b_limbs.items():
            digits[i + j] += function(a_limb, b_limb).astype(np.int64)
    return _join(digits)


def _split(integers: Array) -> dict[int, Array]:
    """Signed digits as float64 arrays, by place. Higher places that are all zero are left out."""
    values = [int(v) for v in integers.ravel().tolist()]
    places = max(map(int.bit_length, values)) // LIMB + 1
    packed = b"".join([abs(v).to_bytes(places * LIMB // 8, "little") for v in values])
    digits = np.frombuffer(packed, "<u2").reshape(-1, places).T
    signs = np.array([-1.0 if v < 0 else 1.0 for v in values])
    used = [place for place in range(places) if place == 0 or digits[place].any()]
    return {place: (digits[place] * signs).reshape(integers.shape) for place in used}


def _join(digits: Array) -> Array:
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> LIMB
    packed = np.moveaxis(digits, 0, -1).astype("<u2", order="C")  # two's complement
    numbers = packed.view(f"V{len(digits) * LIMB // 8}").ravel().tolist()
    integers = [int.from_bytes(number, "little", signed=True) for number in numbers]
    return np.fromiter(integers, object, len(integers)).reshape(digits.shape[1:])
