"""Elementwise functions with narrow faulty regions, and layers in low precision."""

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from gradcheck import Spec, floats
from tests.zoo.case import Case


def hard_swish(x):
    return x * np.clip(x + 3, 0, 6) / 6


def hard_swish_backward(dy, x):
    return (dy * np.select([x < -3, x > 3], [0, 1], x / 3 + 0.5),)


def hard_swish_floored_backward(dy, x):
    return (dy * np.where(x > 3, 1, np.maximum(x / 3 + 0.5, 0)),)


def hard_sigmoid(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def hard_sigmoid_wide_backward(dy, x):
    return (dy * 0.2 * (np.abs(x) < 3),)


def smooth_l1(x):
    return np.where(np.abs(x) < 0.01, 50 * x**2, np.abs(x) - 0.005)


def smooth_l1_backward(dy, x):
    return (dy * np.clip(100 * x, -1, 1),)


def smooth_l1_unscaled_backward(dy, x):
    return (dy * np.where(np.abs(x) < 0.01, x, np.sign(x)),)


def log1p_ratio(x):
    safe = np.where(x == 0, 1, x)
    return np.where(x == 0, 1, np.log1p(safe) / safe)


def log1p_ratio_series_backward(dy, x):
    small = np.abs(x) < 1e-3
    safe = np.where(small, 1, x)
    exact = (1 / (1 + safe) - np.log1p(safe) / safe) / safe
    return (dy * np.where(small, -1 / 2 + x / 3, exact),)


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


def mish_backward(dy, x):
    t = np.tanh(np.logaddexp(0, x))
    return (dy * (t + x * expit(x) * (1 - t * t)),)


def mish_expanded_backward(dy, x):
    omega = 4 * (x + 1) + 4 * np.exp(2 * x) + np.exp(3 * x) + np.exp(x) * (4 * x + 6)
    delta = 2 * np.exp(x) + np.exp(2 * x) + 2
    return (dy * np.exp(x) * omega / delta**2,)


def log_probit(x):
    return log_ndtr(x)


def log_probit_ratio_backward(dy, x):
    return (dy * np.exp(-x * x / 2) / np.sqrt(2 * np.pi) / ndtr(x),)


def logistic(x):
    return 1 / (1 + np.exp(-x))


def logistic_backward(dy, x):
    return (dy * logistic(x) * (1 - logistic(x)),)


def logistic_quotient_backward(dy, x):
    return (dy * np.exp(-x) / (1 + np.exp(-x)) ** 2,)


def signed_square(x):
    return np.sign(x) * x**2


def signed_square_backward(dy, x):
    return (2 * dy * np.abs(x),)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))


def gelu_backward(dy, x, cubic=0.134145):
    t = np.tanh(0.7978845608028654 * (x + 0.044715 * x**3))
    return (dy * 0.5 * (1 + t + x * (1 - t * t) * 0.7978845608028654 * (1 + cubic * x * x)),)


def gelu_untripled_backward(dy, x):
    return gelu_backward(dy, x, cubic=0.044715)


def log_sum_exp(x):
    peak = x.max(axis=1)
    return peak + np.log(np.exp(x - peak[:, None]).sum(axis=1))


def log_sum_exp_backward(dy, x):
    return (dy[:, None] * np.exp(x - log_sum_exp(x)[:, None]),)


def log_sum_exp_unshifted_backward(dy, x):
    return (dy[:, None] * np.exp(x) / np.exp(x).sum(axis=1, keepdims=True),)


def linear(x, w):
    return x @ w


def linear_backward(dy, x, w):
    return dy @ w.T, x.T @ dy


def linear_half_backward(dy, x, w):
    return dy @ w.T, (x.astype(np.float16).T @ dy.astype(np.float16)).astype(w.dtype)


def magnitude(a, b):
    return np.hypot(a, b)


def magnitude_squared_backward(dy, a, b):
    size = np.sqrt(a * a + b * b)
    return dy * (a / size), dy * (b / size)


def softsign(x):
    return x / (1 + np.abs(x))


def softsign_backward(dy, x):
    return (dy / (1 + np.abs(x)) / (1 + np.abs(x)),)


def softsign_once_backward(dy, x):
    return (dy / (1 + x * x),)


def single_tanh(x):
    return np.tanh(x.astype(np.float32))


def single_tanh_backward(dy, x):
    return (dy * (1 - single_tanh(x) ** 2),)


VECTOR = {"x": floats("n")}
SINGLE = {"x": floats("n", dtype="float32")}
SINGLE_ROWS = {"x": floats("batch n", dtype="float32")}
SINGLE_LINEAR = {**SINGLE_ROWS, "w": floats("n m", dtype="float32")}
HALF = {"x": floats("n", dtype="float16")}

CASES = [
    Case(
        "hard_swish",
        Spec(hard_swish, hard_swish_backward, inputs=VECTOR),
        "pass",
        "The inner slope at both corners is a valid one-sided derivative.",
    ),
    Case(
        "hard_swish_floored",
        Spec(hard_swish, hard_swish_floored_backward, inputs=VECTOR),
        "wrong",
        "The slope is negative between -3 and -1.5, and the backward gives 0.",
    ),
    Case(
        "hard_sigmoid_wide",
        Spec(hard_sigmoid, hard_sigmoid_wide_backward, inputs=VECTOR),
        "wrong",
        "The forward saturates at 2.5 and the backward at 3.",
    ),
    Case(
        "smooth_l1",
        Spec(smooth_l1, smooth_l1_backward, inputs=VECTOR),
        "pass",
        "A quadratic piece only 0.02 wide.",
    ),
    Case(
        "smooth_l1_unscaled",
        Spec(smooth_l1, smooth_l1_unscaled_backward, inputs=VECTOR),
        "wrong",
        "Within 0.01 of zero, the slope is not divided by the width.",
    ),
    Case(
        "log1p_ratio_series",
        Spec(log1p_ratio, log1p_ratio_series_backward, inputs={"x": floats("n", -0.5, 10)}),
        "wrong",
        "The series used below 1e-3 has x / 3 for 2 x / 3, an error of at most 7e-4.",
    ),
    Case(
        "mish",
        Spec(mish, mish_backward, inputs=VECTOR),
        "pass",
        "Both tails saturate, and 1 - t**2 is multiplied by a large x.",
    ),
    Case(
        "mish_expanded",
        Spec(mish, mish_expanded_backward, inputs=VECTOR),
        "unstable",
        "The closed form holds exp(4 x), which overflows past 177.",
    ),
    Case(
        "log_probit_ratio",
        Spec(log_probit, log_probit_ratio_backward, inputs=VECTOR),
        "unstable",
        "Below -38 the density and the distribution both underflow.",
    ),
    Case(
        "logistic",
        Spec(logistic, logistic_backward, inputs=VECTOR),
        "pass",
        "exp overflows below -709, which still gives the right limit.",
    ),
    Case(
        "logistic_quotient",
        Spec(logistic, logistic_quotient_backward, inputs=VECTOR),
        "unstable",
        "The quotient rule gives inf / inf below -709, where the slope is 0.",
    ),
    Case(
        "signed_square",
        Spec(signed_square, signed_square_backward, inputs=VECTOR),
        "pass",
        "sign jumps at zero, where the function is smooth to first order.",
    ),
    Case(
        "gelu_float32",
        Spec(gelu, gelu_backward, inputs=SINGLE),
        "pass",
        "Unbounded float32; 1 + tanh cancels in the left tail of both passes.",
    ),
    Case(
        "gelu_float32_untripled",
        Spec(gelu, gelu_untripled_backward, inputs=SINGLE),
        "wrong",
        "The cubic term lacks its factor 3, an error of a few percent near 2.",
    ),
    Case(
        "log_sum_exp_float32",
        Spec(log_sum_exp, log_sum_exp_backward, inputs=SINGLE_ROWS),
        "pass",
        "The rounding of an output near 1000 passes into the exponent, and no more.",
    ),
    Case(
        "log_sum_exp_float32_unshifted",
        Spec(log_sum_exp, log_sum_exp_unshifted_backward, inputs=SINGLE_ROWS),
        "unstable",
        "The backward does not subtract the maximum, so exp overflows past 88.",
    ),
    Case(
        "linear_float32",
        Spec(linear, linear_backward, inputs=SINGLE_LINEAR),
        "pass",
        "Unbounded float32 sums that cancel.",
    ),
    Case(
        "linear_float32_half",
        Spec(linear, linear_half_backward, inputs=SINGLE_LINEAR),
        "wrong",
        "A float32 layer whose dw is rounded through float16.",
    ),
    Case(
        "magnitude_float16",
        Spec(
            magnitude,
            magnitude_squared_backward,
            inputs={name: floats("n", 1, dtype="float16") for name in "ab"},
        ),
        "unstable",
        "The squares overflow float16 past 255, which hypot avoids.",
    ),
    Case(
        "softsign_float16",
        Spec(softsign, softsign_backward, inputs=HALF),
        "pass",
        "Unbounded float16, with gradients that go subnormal.",
    ),
    Case(
        "softsign_float16_once",
        Spec(softsign, softsign_once_backward, inputs=HALF),
        "wrong",
        "The backward is that of arctan, in float16.",
    ),
    Case(
        "single_tanh",
        Spec(single_tanh, single_tanh_backward, inputs=VECTOR),
        "pass",
        "The forward itself casts float64 to float32, so it is judged as float32.",
    ),
]
