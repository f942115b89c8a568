"""Rules that work entry by entry."""

import math
from typing import Any

import numpy as np

from gradcheck.layers.formulas import ELEMENTWISE, Rule, as_cast, scaled_bessel, special
from gradcheck.layers.torch.tensors import numpy_dtype

SAME_NAME = """
    angle copysign deg2rad floor_divide fmax fmin fmod hypot i0 isinf isnan isneginf isposinf log10
    log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor maximum minimum rad2deg
    reciprocal remainder signbit sinc trunc
"""
SPECIAL = {
    "erfinv": "erfinv",
    "sigmoid": "expit",
    "special_bessel_j0": "j0",
    "special_bessel_j1": "j1",
    "special_entr": "entr",
    "special_i1": "i1",
    "special_log_ndtr": "log_ndtr",
    "special_ndtri": "ndtri",
    "special_xlog1py": "xlog1py",
    "xlogy": "xlogy",
}
ROUNDINGS: dict[str | None, Rule] = {None: lambda x: x, "floor": np.floor, "trunc": np.trunc}
sigmoid = special("expit")


def times(factor: Any, x: Any) -> Any:
    return x if factor == 1 else factor * x


def copy(target: Any, source: Any, non_blocking: bool = False) -> Any:
    return np.broadcast_to(source, target.shape)


def to_copy(x: Any, dtype: Any = None, **layout: Any) -> Any:
    is_narrow = dtype is not None and dtype.is_floating_point and x.dtype.kind == "f"
    return as_cast(x, numpy_dtype(dtype)) if is_narrow else x


def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return x * special("ndtr")(x)
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def softplus(x: Any, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return scale * np.where(x > 0, x, alpha * np.expm1(input_scale * x))


def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    return np.clip(x, min, max)


def shrink_backward(dy: Any, x: Any, width: float) -> Any:
    return np.where(abs(x) > width, dy, 0)


RULES: dict[str, Rule] = {
    **{name: getattr(np, name) for name in SAME_NAME.split()},
    **ELEMENTWISE,
    **{name: special(scipy_name) for name, scipy_name in SPECIAL.items()},
    "add": lambda a, b, alpha=1: a + times(alpha, b),
    "sub": lambda a, b, alpha=1: a - times(alpha, b),
    "rsub": lambda a, b, alpha=1: b - times(alpha, a),
    "div": lambda a, b, rounding_mode=None: ROUNDINGS[rounding_mode](a / b),
    "addcmul": lambda x, a, b, value=1: x + times(value, a * b),
    "addcdiv": lambda x, a, b, value=1: x + times(value, a / b),
    "lerp": lambda start, end, weight: start + weight * (end - start),
    "sgn": np.sign,
    "round": np.round,
    "frac": lambda x: x - np.trunc(x),
    "special_i0e": scaled_bessel(0),
    "special_i1e": scaled_bessel(1),
    "special_erfcx": lambda x: np.exp(x * x) * special("erfc")(x),
    "polar": lambda radius, angle: radius * np.exp(1j * angle),
    "_conj_physical": np.conjugate,
    "conj_physical": np.conjugate,
    "where": np.where,
    "masked_fill": lambda x, mask, value: np.where(mask, value, x),
    "clamp": clamp,
    "clamp_min": np.maximum,
    "clamp_max": np.minimum,
    "hardtanh": lambda x, low=-1, high=1: clamp(x, low, high),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, slope * x),
    "elu": elu,
    "gelu": gelu,
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
    "softplus": softplus,
    "log_sigmoid_forward": lambda x: (special("log_expit")(x), np.exp(-abs(x))),
    "threshold": lambda x, threshold, value: np.where(x <= threshold, value, x),
    "threshold_backward": lambda dy, x, threshold: np.where(x <= threshold, 0, dy),
    "hardshrink_backward": shrink_backward,
    "softshrink_backward": shrink_backward,
    "clone": lambda x, **layout: x,
    "_to_copy": to_copy,
    "copy": copy,
    "fill": copy,
    "zero": np.zeros_like,
    "_local_scalar_dense": lambda x: complex(x) if x.dtype.kind == "c" else float(x),
}
