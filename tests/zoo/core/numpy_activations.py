"""Elementwise activations."""

import math

import numpy as np
from scipy.special import erf, expit

from gradcheck import Spec, floats
from tests.zoo.case import Case

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


def gelu_exact(x):
    return 0.5 * x * (1 + erf(x / np.sqrt(2)))


def gelu_exact_backward(dy, x):
    c = np.sqrt(2 / np.pi)
    t = np.tanh(c * (x + 0.044715 * x**3))
    return (dy * 0.5 * (1 + t + x * (1 - t**2) * c * (1 + 3 * 0.044715 * x**2)),)


def selu(x):
    return SELU_SCALE * np.where(x > 0, x, SELU_ALPHA * np.expm1(np.minimum(x, 0)))


def selu_backward(dy, x):
    return (dy * 1.0507 * np.where(x > 0, 1.0, SELU_ALPHA * np.exp(np.minimum(x, 0))),)


def silu(x):
    return x * expit(x)


def silu_backward(dy, x):
    s = expit(x).astype(np.float32)
    return (dy * s * (1 + x * (1 - s)),)


def capped_exp(x):
    return np.exp(np.clip(x, -10, 10))


def capped_exp_backward(dy, x):
    return (dy * capped_exp(x),)


def softplus_threshold(x, beta):
    z = beta * x
    return np.where(z > 40, x, np.log1p(np.exp(np.minimum(z, 40))) / beta)


def softplus_threshold_backward(dy, x, beta):
    slope = expit(beta * x)
    slope[beta * x > 40] = beta
    return (dy * slope,)


def log_sigmoid(x):
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


def log_sigmoid_backward(dy, x):
    e = np.exp(-np.abs(x))
    return (dy * ((x < 0) + np.sign(x) * e / (1 + e)),)


def leaky_relu(x):
    return np.where(x > 0, x, 0.01 * x)


def leaky_relu_backward(dy, x):
    dy[x <= 0] *= 0.01
    return (dy,)


def cube(x):
    return x**3


def cube_backward(dy, x):
    x *= x
    return (3 * x * dy,)


def softplus(x):
    return np.logaddexp(0, x)


def softplus_backward(dy, x):
    e = np.exp(x)
    return (dy * e / (1 + e),)


def elu(x):
    return np.where(x > 0, x, np.expm1(np.minimum(x, 0)))


def elu_backward(dy, x):
    return (dy * ((x > 0) + (x <= 0) * np.exp(x)),)


def relu(x):
    y = x.copy()
    y[y < 0] = 0
    return y


def relu_backward(dy, x):
    dx = dy.copy()
    dx[x <= 0] = 0
    return (dx,)


def hardtanh(x):
    return np.clip(x, -1.0, 1.0)


def hardtanh_backward(dy, x):
    return (dy * (np.abs(x) <= 1).astype(float),)


def sigmoid(x):
    return expit(x)


def sigmoid_backward(dy, x):
    s = expit(x)
    return (dy * s * (1 - s),)


def tanh(x):
    return np.tanh(np.asarray(x, dtype=float))


def tanh_backward(dy, x):
    return (dy * (1 - tanh(x) ** 2),)


def gelu_loop(x):
    y = np.zeros(len(x))
    for i, v in enumerate(x):
        y[i] = 0.5 * v * math.erfc(-v / math.sqrt(2))
    return y


def gelu_loop_backward(dy, x):
    dx = np.zeros(len(x))
    for i, v in enumerate(x):
        density = math.exp(-v * v / 2) / math.sqrt(2 * math.pi)
        dx[i] = dy[i] * (0.5 * math.erfc(-v / math.sqrt(2)) + v * density)
    return (dx,)


VECTOR = {"x": floats("n")}
MATRIX = {"x": floats("batch n")}

CASES = [
    Case(
        "gelu_exact",
        Spec(gelu_exact, gelu_exact_backward, inputs=VECTOR),
        "wrong",
        "The forward uses erf; the backward differentiates the tanh approximation.",
    ),
    Case(
        "selu",
        Spec(selu, selu_backward, inputs=VECTOR),
        "wrong",
        "The backward cuts the scale constant to five digits, an error of 9e-7.",
    ),
    Case(
        "silu",
        Spec(silu, silu_backward, inputs=MATRIX),
        "wrong",
        "A float64 backward rounds the sigmoid to float32.",
        source="https://github.com/pytorch/extension-cpp/issues/42",
    ),
    Case(
        "capped_exp",
        Spec(capped_exp, capped_exp_backward, inputs=VECTOR),
        "wrong",
        "The gradient keeps flowing where the input was clipped, at |x| > 10.",
    ),
    Case(
        "softplus_threshold",
        Spec(
            softplus_threshold, softplus_threshold_backward, inputs={"x": floats("n"), "beta": 2.0}
        ),
        "wrong",
        "The linear branch, taken at x > 20, gets slope beta instead of 1.",
    ),
    Case(
        "log_sigmoid",
        Spec(log_sigmoid, log_sigmoid_backward, inputs=VECTOR),
        "wrong",
        "The function is smooth at 0 with slope 1/2, but the pieces give 0 there.",
        source="https://github.com/jax-ml/jax/issues/2140",
    ),
    Case(
        "leaky_relu",
        Spec(leaky_relu, leaky_relu_backward, inputs=MATRIX),
        "unsafe",
        "The values are right, but the caller's dy is overwritten.",
        source="https://github.com/pytorch/pytorch/issues/81417",
    ),
    Case(
        "cube",
        Spec(cube, cube_backward, inputs=VECTOR),
        "unsafe",
        "The values are right, but the input is squared in place.",
        source="https://github.com/linkedin/Liger-Kernel/issues/254",
    ),
    Case(
        "softplus",
        Spec(softplus, softplus_backward, inputs=VECTOR),
        "unstable",
        "exp overflows past 709, giving inf/inf where the slope is 1.",
        source="https://github.com/tenstorrent/tt-metal/pull/56397",
    ),
    Case(
        "elu",
        Spec(elu, elu_backward, inputs=MATRIX),
        "unstable",
        "The unused branch is masked by a product, so 0 * inf gives NaN past 709.",
    ),
    Case(
        "relu",
        Spec(relu, relu_backward, inputs=MATRIX),
        "pass",
        "Slope 0 at the kink is a valid subgradient.",
    ),
    Case(
        "hardtanh",
        Spec(hardtanh, hardtanh_backward, inputs=VECTOR),
        "pass",
        "Slope 1 at both corners is a valid subgradient.",
    ),
    Case(
        "sigmoid",
        Spec(sigmoid, sigmoid_backward, inputs=MATRIX),
        "pass",
        "s * (1 - s) rounds to 0 in the tail, an error below the rounding of the output.",
    ),
    Case(
        "tanh",
        Spec(tanh, tanh_backward, inputs={"x": floats("n", -30, 30)}),
        "pass",
        "1 - t**2 rounds to 0 in the tails, an error below the rounding of the output.",
    ),
    Case(
        "gelu_loop",
        Spec(gelu_loop, gelu_loop_backward, inputs=VECTOR),
        "pass",
        "Scalar math functions, with results stored into a float array.",
    ),
]
