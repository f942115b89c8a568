"""The judge's arithmetic: mpmath numbers that treat poles, inf and NaN as NumPy does."""

import functools
import math
import threading
from typing import Any

import gmpy2
import mpmath
import numpy as np
from mpmath import libmp

from gradcheck.model.layer import Array
from gradcheck.precise import fixedpoint
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.array import FLOAT64, Lifted, LiftedArray, Origin, operand
from gradcheck.precise.smooth import FUNCTIONS, native
from gradcheck.precise.table import Rule
from gradcheck.precise.watch import next_stop, observations, unsupported

# MPFR computes these two to five times as fast as mpmath does, conversions included.
QUICKER_IN_MPFR = {
    f"numpy.{name}": name for name in ("cos", "exp", "expm1", "log1p", "sin", "tanh")
}


class Multiprecision(Arithmetic):
    name = "mpmath"
    storage = np.dtype(object)

    def __init__(self, bits: int) -> None:
        self.bits = bits
        # What was frozen in the run at the point. A run beside the point is given the same.
        self.tape: dict[int, Array] = {}
        self.context = _context(bits, threading.get_ident())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Multiprecision) and other.bits == self.bits

    def __hash__(self) -> int:
        return self.bits

    def elements(self, x: Any) -> Array:
        """The mpmath numbers of a lifted array, a native array or a number."""
        x = operand(x)
        return x.data.copy() if isinstance(x, Lifted) else self.encode(x)

    def frozen(self, x: Lifted) -> Lifted:
        data = self.tape.setdefault(next_stop(), x.data.copy())
        if data.shape != x.data.shape:
            raise unsupported("a stopped gradient in a branch that the least step changes")
        return LiftedArray(data.copy(), x.dtype, self, Origin(varies=True))

    def encode(self, values: Array) -> Array:
        if values.dtype.kind in "cO":
            return each(self.context.convert, values)
        if values.size > 1 and not values.any():
            return np.full_like(values, self.context.zero, object)
        make = self.context.make_mpf
        return each(lambda x: make(_exact(x)), values.astype(FLOAT64, copy=False))

    def number(self, value: float) -> Array:
        cell = np.empty((), object)
        cell[()] = self.context.make_mpf(_exact(float(value)))
        return cell

    def displace(self, out: Array, values: Array, direction: Array, step_bits: int) -> None:
        make = self.context.make_mpf

        def displaced(x: float, d: float) -> Any:
            return make(libmp.mpf_add(_exact(x), _exact(d, -step_bits)))

        def part(x: Array, d: Array) -> Array:
            return each(displaced, x.astype(FLOAT64), d.astype(FLOAT64))

        out[...] = part(values.real, direction.real)
        if values.dtype.kind == "c":
            imaginary = part(values.imag, direction.imag)
            out[...] = each(lambda a, b: self.context.make_mpc((a._mpf_, b._mpf_)), out, imaginary)

    def round(self, data: Array, dtype: np.dtype[Any] = FLOAT64) -> Array:
        with np.errstate(all="ignore"):
            return data.astype(dtype)

    def ranks(self, data: Array) -> Array:
        ranks = self.round(data)
        ordered = ~np.isnan(ranks)
        ranks[ordered] = np.unique(data[ordered], return_inverse=True)[1]
        return ranks

    def note_ties(self, exact: int, rounded: int) -> None:
        observations().ties += exact

    def apply(self, name: str, operands: list[Array], dtype: np.dtype[Any]) -> Any:
        if name == "numpy.multiply":
            return np.multiply(*operands)
        mp, row, real = self.context, FUNCTIONS[name], dtype.kind != "c"
        precise, tame, mpf = row.precise, row.tame, mp.mpf

        def evaluate(*args: Any) -> Any:
            try:
                if tame or mp.mag(args[0]) <= 1024:
                    y = precise(mp, *args)
                    return y if type(y) is mpf or not real else mp.nan if y.imag else mpf(y.real)
            except (ArithmeticError, ValueError):
                pass
            return self._limit(name, args, real)

        if real and name in QUICKER_IN_MPFR:
            return np.frompyfunc(self._in_mpfr(QUICKER_IN_MPFR[name], evaluate), 1, 1)(*operands)
        return np.frompyfunc(evaluate, len(operands), 1)(*operands)

    def _in_mpfr(self, name: str, otherwise: Rule) -> Rule:
        """For arguments of ordinary size, since MPFR's exponents are bounded."""
        mpfr, make, bits = gmpy2.context(precision=self.bits), self.context.make_mpf, self.bits
        function = getattr(mpfr, name)

        def evaluate(x: Any) -> Any:
            sign, mantissa, exponent, length = x._mpf_
            if mantissa and length <= bits and -1000 < exponent + length < 20 and exponent <= 0:
                y = function(mpfr.div_2exp(-mantissa if sign else mantissa, -exponent))
                if gmpy2.is_regular(y):
                    mantissa, exponent = y.as_mantissa_exp()
                    return make(libmp.from_man_exp(libmp.MPZ(mantissa), int(exponent)))
            return otherwise(x)

        return evaluate

    def _limit(self, name: str, args: tuple[Any, ...], real: bool) -> Any:
        """At a pole or at infinity, NumPy knows the answer and there are no digits to lose."""
        if name == "numpy.divide" and real:
            return args[0] * self.context.inf  # the numerator may be too small for a float
        limit = native(name)(*np.array(args, float if real else complex))
        return self.context.convert(limit.item())

    def floor(self, data: Array) -> Any:
        return np.frompyfunc(self.context.floor, 1, 1)(data)

    def sum(self, data: Array, axes: tuple[int, ...], keepdims: bool) -> Any:
        kept = [axis for axis in range(data.ndim) if axis not in axes]
        shape = [data.shape[axis] for axis in kept]
        length = math.prod(data.shape[axis] for axis in axes)
        rows = data.transpose(*kept, *axes).reshape(math.prod(shape), length)
        sums = np.fromiter(map(self.context.fsum, rows.tolist()), object, len(rows))
        if keepdims:
            shape = [1 if axis in axes else n for axis, n in enumerate(data.shape)]
        return sums.reshape(shape)[()]

    def contract(self, function: Rule, operands: list[Array]) -> Any:
        exact = fixedpoint.contract(function, operands, self.context)
        return function(*operands) if exact is None else exact[()]


def each(function: Any, *arrays: Array) -> Array:
    """Apply a function to every element, for an object array."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def _exact(x: float, shift: int = 0) -> Any:
    """x * 2**shift in mpmath's raw form."""
    if not x or not math.isfinite(x):
        return libmp.from_float(x)
    fraction, exponent = math.frexp(x)
    return libmp.from_man_exp(int(fraction * 2.0**53), exponent - 53 + shift)


@functools.lru_cache(maxsize=64)
def _context(bits: int, thread: int) -> Any:
    """One for each thread, since mpmath's functions raise its precision while they work."""
    context = mpmath.MPContext()
    context.prec = bits
    return context
