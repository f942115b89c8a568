"""The smooth elementwise functions: each in mpmath, beside its derivatives in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradcheck.precise.table import Rule, original
from gradcheck.precise.watch import unsupported

LN2, LN10, ROOT_PI, ROOT_TAU = math.log(2), math.log(10), math.sqrt(math.pi), math.sqrt(math.tau)


class Smooth:
    """`precise(mp, *args)` is the function in an mpmath context; a string names one of its own.

    `slopes` has a partial derivative for each argument, as a function of `(value, *args)`.
    Where `precise` raises, the float64 function gives the answer, which is a limit or NaN.
    Past float64's range an argument counts as infinite, since `sin` or `exp` of it could take for
    ever, unless the function is `tame`.
    """

    def __init__(self, precise: str | Rule, *slopes: Rule, tame: bool = False) -> None:
        self.precise = _method(precise) if isinstance(precise, str) else precise
        self.slopes = slopes
        self.tame = tame or len(slopes) > 1


@functools.cache
def native(name: str) -> Rule:
    """The float64 function of this name."""
    function: Rule | None = original(name) or WITHOUT_SCIPY.get(name)
    if function is None:
        raise unsupported(f"{name} without SciPy")
    return function


def _method(name: str) -> Rule:
    return lambda mp, x: getattr(mp, name)(x)


def _special(name: str, *args: Any) -> Any:
    return native(f"scipy.special.{name}")(*args)


def _power(mp: Any, x: Any, p: Any) -> Any:
    if mp.mag(p) > 1024 or not (x and mp.isfinite(x) and mp.isfinite(p)):
        raise OverflowError
    return x**p


def _power_slope(y: Any, x: Any, p: Any) -> Any:
    return p * x ** np.where(p == 0, 1, p - 1)[()]


def _log_add(log: Callable[[Any], Any]) -> Rule:
    """log(b**x + b**y) to the base b, whose natural logarithm is `log(mp)`."""

    def precise(mp: Any, x: Any, y: Any) -> Any:
        if mp.isnan(x) or mp.isnan(y):
            return mp.nan
        if mp.isinf(x) or mp.isinf(y) or mp.mag(x - y) > 1024:
            return max(x, y)
        return max(x, y) + mp.log1p(mp.exp(-abs(x - y) * log(mp))) / log(mp)

    return precise


def _arctan2(mp: Any, y: Any, x: Any) -> Any:
    if not (mp.isfinite(x) and mp.isfinite(y)):
        raise OverflowError
    return mp.atan2(y, x)


def _hypot(mp: Any, x: Any, y: Any) -> Any:
    return mp.inf if mp.isinf(x) or mp.isinf(y) else mp.hypot(x, y)


def _times_log(log: str) -> Rule:
    return lambda mp, x, y: x if x == 0 and not mp.isnan(y) else x * getattr(mp, log)(y)


def _log_ndtr(mp: Any, x: Any) -> Any:
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(mp.ncdf(x))


def _ndtri(mp: Any, p: Any) -> Any:
    if not 0 < p < 1:
        raise ValueError
    with mp.extraprec(min(-mp.mag(p), 1100) + 10):  # 2p - 1 must keep the digits of a tiny p
        return mp.sqrt(2) * mp.erfinv(2 * p - 1)


def _gaussian(x: Any) -> Any:
    return np.exp(-x * x)


def _expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _share(a: Any, b: Any, scale: float = 1.0) -> Any:
    return _expit(np.where(a == b, 0, a - b) * scale)  # both are often -inf


NUMPY = {
    "multiply": Smooth(lambda mp, a, b: a * b, lambda y, a, b: b, lambda y, a, b: a),
    "divide": Smooth(lambda mp, a, b: a / b, lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "power": Smooth(_power, _power_slope, lambda y, x, p: y * np.log(np.where(y == 0, 1, x))),
    "square": Smooth(lambda mp, x: x * x, lambda y, x: 2 * x, tame=True),
    "sqrt": Smooth("sqrt", lambda y, x: 0.5 / y, tame=True),
    "cbrt": Smooth(lambda mp, x: mp.sign(x) * mp.cbrt(abs(x)), lambda y, x: 1 / (3 * y * y)),
    "exp": Smooth("exp", lambda y, x: y),
    "exp2": Smooth(lambda mp, x: 2**x, lambda y, x: y * LN2),
    "expm1": Smooth("expm1", lambda y, x: np.exp(x)),
    "log": Smooth("ln", lambda y, x: 1 / x, tame=True),
    "log2": Smooth(lambda mp, x: mp.log(x, 2), lambda y, x: 1 / (x * LN2), tame=True),
    "log10": Smooth("log10", lambda y, x: 1 / (x * LN10), tame=True),
    "log1p": Smooth("log1p", lambda y, x: 1 / (1 + x), tame=True),
    "sin": Smooth("sin", lambda y, x: np.cos(x)),
    "cos": Smooth("cos", lambda y, x: -np.sin(x)),
    "tan": Smooth("tan", lambda y, x: 1 + y * y),
    "arcsin": Smooth("asin", lambda y, x: 1 / np.sqrt((1 - x) * (1 + x))),
    "arccos": Smooth("acos", lambda y, x: -1 / np.sqrt((1 - x) * (1 + x))),
    "arctan": Smooth("atan", lambda y, x: 1 / (1 + x * x)),
    "sinh": Smooth("sinh", lambda y, x: np.cosh(x)),
    "cosh": Smooth("cosh", lambda y, x: np.sinh(x)),
    "tanh": Smooth("tanh", lambda y, x: 1 / np.square(np.cosh(x))),
    "arcsinh": Smooth("asinh", lambda y, x: 1 / np.hypot(x, 1)),
    "arccosh": Smooth("acosh", lambda y, x: 1 / np.sqrt((x - 1) * (x + 1))),
    "arctanh": Smooth("atanh", lambda y, x: 1 / ((1 - x) * (1 + x))),
    "hypot": Smooth(_hypot, lambda y, a, b: a / y, lambda y, a, b: b / y),
    "arctan2": Smooth(
        _arctan2, lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)
    ),
    "logaddexp": Smooth(
        _log_add(lambda mp: 1), lambda y, a, b: _share(a, b), lambda y, a, b: _share(b, a)
    ),
    "logaddexp2": Smooth(
        _log_add(lambda mp: mp.ln2),
        lambda y, a, b: _share(a, b, LN2),
        lambda y, a, b: _share(b, a, LN2),
    ),
}

SCIPY = {
    "erf": Smooth("erf", lambda y, x: 2 / ROOT_PI * _gaussian(x)),
    "erfc": Smooth("erfc", lambda y, x: -2 / ROOT_PI * _gaussian(x)),
    "erfinv": Smooth("erfinv", lambda y, x: ROOT_PI / 2 / _gaussian(y)),
    "ndtr": Smooth("ncdf", lambda y, x: np.exp(-x * x / 2) / ROOT_TAU),
    "log_ndtr": Smooth(_log_ndtr, lambda y, x: 2 / ROOT_TAU / _special("erfcx", -x / math.sqrt(2))),
    "ndtri": Smooth(_ndtri, lambda y, x: ROOT_TAU * np.exp(y * y / 2)),
    "expit": Smooth(lambda mp, x: 1 / (1 + mp.exp(-x)), lambda y, x: y * _expit(-x)),
    "log_expit": Smooth(lambda mp, x: -mp.log1p(mp.exp(-x)), lambda y, x: _expit(-x)),
    "logit": Smooth(lambda mp, x: mp.ln(x / (1 - x)), lambda y, x: 1 / (x * (1 - x))),
    "gamma": Smooth("gamma", lambda y, x: y * _special("digamma", x)),
    "gammaln": Smooth(lambda mp, x: mp.loggamma(x).real, lambda y, x: _special("digamma", x)),
    "digamma": Smooth("digamma", lambda y, x: _special("polygamma", 1, x)),
    "i0": Smooth(lambda mp, x: mp.besseli(0, x), lambda y, x: _special("i1", x)),
    "i1": Smooth(lambda mp, x: mp.besseli(1, x), lambda y, x: _special("ivp", 1, x)),
    "j0": Smooth("j0", lambda y, x: -_special("j1", x)),
    "j1": Smooth("j1", lambda y, x: _special("jvp", 1, x)),
    "xlogy": Smooth(_times_log("ln"), lambda y, a, b: np.log(b), lambda y, a, b: a / b),
    "xlog1py": Smooth(
        _times_log("log1p"), lambda y, a, b: np.log1p(b), lambda y, a, b: a / (1 + b)
    ),
}

FUNCTIONS = {f"numpy.{name}": row for name, row in NUMPY.items()} | {
    f"scipy.special.{name}": row for name, row in SCIPY.items()
}

# What `math` and the frameworks need of SciPy's functions.
WITHOUT_SCIPY: dict[str, Rule] = {
    "scipy.special.erf": np.vectorize(math.erf, [float]),
    "scipy.special.erfc": np.vectorize(math.erfc, [float]),
    "scipy.special.expit": _expit,
}
