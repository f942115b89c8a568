"""Exact matrix products of mpmath numbers, as products of integers."""

from typing import Any

import numpy as np
from mpmath import libmp

from gradcheck.layer import Array

LIMB = 16  # bits; float64 adds 2**21 products of two limbs without rounding
MAX_TERMS = 2**21
MAX_SPREAD = 4  # integers longer than this many working precisions are slower than `fdot`
BLAS_REUSE = 12  # limbs pay when each number read or written takes part in this many products


def matmul(a: Array, b: Array, context: Any) -> Array | None:
    """The product, rounded once. None if a number is complex, not finite or far off in scale."""
    if not (a.size and b.size):
        return None
    left = _integers(a, context)
    right = left and _integers(b, context)
    if not (left and right):
        return None
    (a, a_exponent), (b, b_exponent) = left, right
    (m, k), n = a.shape[-2:], b.shape[-1]
    large = m * k * n > BLAS_REUSE * (m * k + k * n + m * n) and k <= MAX_TERMS
    product = _by_limbs(a, b) if large else a @ b
    make, exponent, bits = context.make_mpf, a_exponent + b_exponent, context.prec
    numbers = [make(libmp.from_man_exp(v, exponent, bits, "n")) for v in product.ravel().tolist()]
    return np.fromiter(numbers, object, product.size).reshape(product.shape)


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


def _by_limbs(a: Array, b: Array) -> Array:
    """Long multiplication, with one BLAS product for each pair of digits."""
    a_limbs, b_limbs = _split(a), _split(b)
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    carries = 64 // LIMB
    digits = np.zeros((max(a_limbs, default=0) + max(b_limbs, default=0) + carries, *shape), "i8")
    for i, a_limb in a_limbs.items():
        for j, b_limb in b_limbs.items():
            digits[i + j] += (a_limb @ b_limb).astype("i8")
    return _join(digits)


def _split(integers: Array) -> dict[int, Array]:
    """Signed digits as float64 arrays, by place. Places that are all zero are left out."""
    values = [int(v) for v in integers.ravel().tolist()]
    places = max(map(int.bit_length, values)) // LIMB + 1
    packed = b"".join([abs(v).to_bytes(places * LIMB // 8, "little") for v in values])
    digits = np.frombuffer(packed, "<u2").reshape(-1, places).T
    signs = np.array([-1.0 if v < 0 else 1.0 for v in values])
    return {i: (row * signs).reshape(integers.shape) for i, row in enumerate(digits) if row.any()}


def _join(digits: Array) -> Array:
    for place in range(len(digits) - 1):
        digits[place + 1] += digits[place] >> LIMB
    packed = np.moveaxis(digits, 0, -1).astype("<u2", order="C")  # two's complement
    numbers = packed.view(f"V{len(digits) * LIMB // 8}").ravel().tolist()
    integers = [int.from_bytes(number, "little", signed=True) for number in numbers]
    return np.fromiter(integers, object, len(integers)).reshape(digits.shape[1:])
