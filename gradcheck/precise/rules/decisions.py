"""Elementwise operations that compare, and so have kinks or jumps. Each notes its ties."""

from typing import Any

import numpy as np

from gradcheck.model.dtypes import limits
from gradcheck.model.layer import Array
from gradcheck.precise.array import Lifted, lifted, operand, unpack
from gradcheck.precise.table import Rule, rule, rules
from gradcheck.precise.watch import observations, unsupported


def decide(comparison: np.ufunc, model: Lifted, a: Array, b: Array) -> Any:
    """Compare rounded values, and look at the data itself only where those are equal."""
    arithmetic = model.arithmetic
    if model.dtype.kind == "c":
        if comparison not in (np.equal, np.not_equal):
            raise unsupported("the order of complex numbers")
        return comparison(a, b)
    observations().comparisons += 1
    rough_a, rough_b = arithmetic.round(a), arithmetic.round(b)
    outcome, close = comparison(rough_a, rough_b), rough_a == rough_b
    if count := np.count_nonzero(close):
        a, b = (x[close] if x.shape == close.shape else _stretched(x, close) for x in (a, b))
        arithmetic.note_ties(int(np.count_nonzero(a == b)), int(count))
        outcome = np.asarray(outcome)
        outcome[close] = comparison(a, b)
        return outcome[()]
    return outcome


def _stretched(x: Array, where: Array) -> Array:
    return np.broadcast_to(x, where.shape)[where] if x.ndim else x


def _comparison(comparison: np.ufunc) -> Rule:
    def compare(a: Any, b: Any) -> Any:
        model, data = unpack(a, b)
        return decide(comparison, model, *data)

    return compare


def _extreme(beats: np.ufunc, nan_wins: bool) -> Rule:
    def choose(a: Any, b: Any) -> Any:
        model, (a, b) = unpack(a, b)
        nan = np.isnan(model.arithmetic.round(b if nan_wins else a))
        return model.like(np.where(decide(beats, model, b, a) | nan, b, a)[()])

    return choose


for _name in ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"):
    rule(_name)(_comparison(getattr(np, _name)))

rules(
    maximum=_extreme(np.greater, nan_wins=True),
    minimum=_extreme(np.less, nan_wins=True),
    fmax=_extreme(np.greater, nan_wins=False),
    fmin=_extreme(np.less, nan_wins=False),
)


@rule("clip")
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    a = operand(a)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = a.copy() if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@rule("absolute fabs")
def absolute(x: Any) -> Any:
    x = lifted(x)
    if x.dtype.kind == "c":
        return np.hypot(x.real, x.imag)
    return x.like(np.where(x < 0, -x.data, x.data)[()])


@rule("sign")
def sign(x: Any) -> Any:
    x = lifted(x)
    if x.dtype.kind == "c":
        return x / np.where(x == 0, 1, absolute(x))
    signs = np.where(isnan(x), np.nan, np.where(x > 0, 1, np.where(x.data == 0, 0, -1)))
    return x.arithmetic.constant(signs.astype(x.dtype))[()]


@rule("floor")
def floor(x: Any) -> Any:
    x = lifted(x)
    rough = x.arithmetic.round(x.data)
    decide(np.equal, x, x.data, x.arithmetic.encode(np.asarray(np.rint(rough))))
    return x.like(x.arithmetic.floor(x.data))


@rule("trunc fix")
def trunc(x: Any) -> Any:
    x = lifted(x)
    signs = np.where(x.data < 0, -1, 1).astype(x.dtype)  # no tie: trunc is flat around zero
    return signs * floor(np.where(abs(x.arithmetic.lower(x)) < 0.5, 0.5, signs * x))


@rule("rint")
def rint(x: Any) -> Any:
    raised = lifted(x) + 0.5
    nearest = floor(raised)
    halfway = (raised.data == nearest.data) & (x.arithmetic.lower(nearest) % 2 == 1)
    return nearest - halfway


@rule("round around")
def round_(a: Any, decimals: int = 0) -> Any:
    return rint(lifted(a) * 10.0**decimals) / 10.0**decimals


@rule("isnan")
def isnan(x: Any) -> Any:
    x = lifted(x)
    return np.isnan(x.arithmetic.lower(x))


@rule("isinf")
def isinf(x: Any) -> Any:
    x = lifted(x)
    overflows = np.isinf(x.arithmetic.lower(x))
    # A number past float64's range is still finite, and so x - x is not NaN.
    return overflows & isnan(x - x) if overflows.any() else overflows


@rule("nan_to_num")
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = lifted(x)
    largest = float(limits(x.dtype).max)
    y = x if not copy and x.ndim else np.asarray(x, like=x).copy()
    y[np.isposinf(x)] = largest if posinf is None else posinf
    y[np.isneginf(x)] = -largest if neginf is None else neginf
    y[isnan(x)] = nan
    return y if y.ndim else y[()]


@rule("isclose")
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    model, _ = unpack(a, b)
    a, b = lifted(a, model), lifted(b, model)
    # Rounded sizes will do, and leave a tie only at the edge of the tolerance.
    allowed = atol + rtol * abs(model.arithmetic.lower(b))
    gap = a - b
    near = (
        absolute(gap) <= allowed if gap.dtype.kind == "c" else (gap <= allowed) & (-gap <= allowed)
    )
    return np.where(isinf(b), a.data == b.data, near)[()] | (equal_nan & isnan(a) & isnan(b))


def truth(x: Any) -> Any:
    return operand(x) != 0


def _logical(function: Rule) -> Rule:
    return lambda *operands: function(*map(truth, operands))


def _by_truth(function: Rule) -> Rule:
    return lambda a, *args, **options: function(truth(a), *args, **options)


for _name in ("logical_and", "logical_or", "logical_xor", "logical_not"):
    rule(_name)(_logical(getattr(np, _name)))
for _name in ("all", "any", "argwhere", "count_nonzero", "flatnonzero", "nonzero"):
    rule(_name)(_by_truth(getattr(np, _name)))


@rule("array_equal")
def array_equal(a1: Any, a2: Any) -> bool:
    a1, a2 = operand(a1), operand(a2)
    return bool(a1.shape == a2.shape and np.all(a1 == a2))


def _remainder(whole: Rule) -> Rule:
    return lambda a, b: np.subtract(a, np.multiply(b, whole(np.divide(a, b))))


rules(
    ceil=lambda x: -floor(-lifted(x)),
    floor_divide=lambda a, b: floor(np.divide(a, b)),
    remainder=_remainder(floor),
    fmod=_remainder(trunc),
    divmod=lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    modf=lambda x: (x - trunc(x), trunc(x)),
    signbit=lambda x: lifted(x) < 0,
    copysign=lambda a, b: abs(a) * np.where(np.signbit(b), -1, 1).astype(unpack(a, b)[0].dtype),
    heaviside=lambda x, at_zero: np.where(np.equal(x, 0), at_zero, (np.sign(x) + 1) / 2)[()],
    isfinite=lambda x: ~(isinf(x) | isnan(x)),
    isposinf=lambda x: isinf(x) & (x.arithmetic.lower(x) > 0),
    isneginf=lambda x: isinf(x) & (x.arithmetic.lower(x) < 0),
    allclose=lambda *args, **options: bool(np.all(isclose(*args, **options))),
)
