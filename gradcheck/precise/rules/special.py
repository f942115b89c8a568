"""`math`, and what SciPy builds from the smooth functions."""

import functools
import math
from typing import Any

import numpy as np

from gradcheck.precise.array import FLOAT64, lifted, operand, unpack
from gradcheck.precise.rules import decisions, elementwise  # noqa: F401  (MATH reads their rules)
from gradcheck.precise.table import OPERATIONS, Rule, rule, rules

SAME_NAME = """
    cbrt copysign cos cosh degrees exp exp2 expm1 fabs fmod isfinite isinf isnan ldexp log10 log1p
    log2 radians sin sinh sqrt tan tanh
"""
MATH = {
    **{name: f"numpy.{name}" for name in SAME_NAME.split()},
    **{f"a{name}": f"numpy.arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: f"scipy.special.{name}" for name in ("erf", "erfc", "gamma")},
    "atan2": "numpy.arctan2",
    "lgamma": "scipy.special.gammaln",
    "pow": "numpy.power",
}


def _double(x: Any) -> Any:
    """`math` works in float64, on scalars."""
    if type(x) in (int, float) or (x.dtype is FLOAT64 and isinstance(x, np.generic)):
        return x
    return x.astype(FLOAT64).reshape(())[()]


def _in_double(function: Rule) -> Rule:
    return lambda *args: function(*map(_double, args))


def _special(name: str) -> Rule:
    return OPERATIONS[f"scipy.special.{name}"]


for _name, _key in MATH.items():
    rule(_name, "math")(_in_double(OPERATIONS[_key]))

rules(
    "math",
    log=_in_double(lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base)),
    hypot=_in_double(lambda *sides: np.linalg.norm(operand(sides))),
    dist=lambda p, q: np.linalg.norm(operand(p).astype(FLOAT64) - operand(q)),
    fsum=lambda values: operand(values).astype(FLOAT64).sum(),
)


def _peak(a: Any, axis: Any) -> Any:
    """A constant near the maximum. The shift cancels, so it should cause no tie."""
    peak = a.arithmetic.lower(a).real.max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0).astype(a.dtype)


@rule("logsumexp", "scipy.special")
def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False) -> Any:
    a = np.atleast_1d(lifted(a, operand(b)))
    a, b = (a, b) if b is None else np.broadcast_arrays(a, operand(b))
    peak = _peak(a, axis)
    terms = np.exp(a - peak) if b is None else np.exp(a - peak) * b
    result = np.log(terms.sum(axis, keepdims=True)) + peak
    return result if keepdims else result.squeeze(axis)[()]


@rule("softmax", "scipy.special")
def softmax(x: Any, axis: Any = None) -> Any:
    terms = np.exp(lifted(x) - _peak(lifted(x), axis))
    return terms / terms.sum(axis, keepdims=True)


@rule("exprel", "scipy.special")
def exprel(x: Any) -> Any:
    zero = x.arithmetic.lower(x) == 0
    return np.where(zero, 1 + x / 2, np.expm1(x) / np.where(zero, 1, x))[()]


@rule("rel_entr", "scipy.special")
def rel_entr(x: Any, y: Any) -> Any:
    x, y = operand(x), operand(y)
    inside = _special("xlogy")(x, x) - _special("xlogy")(x, y)
    return np.where((x < 0) | (y < 0), np.inf, inside)[()]


@rule("huber", "scipy.special")
def huber(delta: Any, r: Any) -> Any:
    return np.where(abs(r) <= delta, r * r / 2, delta * (abs(r) - delta / 2))[()]


def _log_beta(a: Any, b: Any) -> Any:
    model, _ = unpack(a, b)
    a, b = (lifted(v, model).astype(model.dtype) for v in (a, b))
    return _special("gammaln")(a) + _special("gammaln")(b) - _special("gammaln")(a + b)


rules(
    "scipy.special",
    log_softmax=lambda x, axis=None: lifted(x) - logsumexp(x, axis, keepdims=True),
    softplus=lambda x: np.logaddexp(0, lifted(x)),
    entr=lambda x: -rel_entr(x, x.dtype.type(1)),
    kl_div=lambda x, y: rel_entr(x, y) - x + y,
    pseudo_huber=lambda delta, r: delta * delta * (np.hypot(1, r / delta) - 1),
    betaln=_log_beta,
    **{name: OPERATIONS[f"numpy.{name}"] for name in ("cbrt", "exp2", "expm1", "log1p")},
)


@rule("normal", "numpy.random")
def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    loc, scale = operand(loc).astype(FLOAT64), operand(scale).astype(FLOAT64)
    shape = np.broadcast_shapes(loc.shape, scale.shape) if size is None else size
    return loc + scale * np.random.standard_normal(shape)


def _standardised(function: Rule, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return function((operand(x).astype(FLOAT64) - loc) / scale)


def _log_density(x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    return _standardised(lambda z: -z * z / 2, x, loc, scale) - np.log(scale * math.sqrt(math.tau))


rules(
    "scipy.stats.norm",
    cdf=functools.partial(_standardised, _special("ndtr")),
    logcdf=functools.partial(_standardised, _special("log_ndtr")),
    sf=functools.partial(_standardised, lambda z: _special("ndtr")(-z)),
    logpdf=_log_density,
    pdf=lambda x, loc=0.0, scale=1.0: np.exp(_log_density(x, loc, scale)),
)
