"""Functions with extreme scales, steep slopes or a nearby singularity."""

import numpy as np
from scipy.special import digamma, expit, gammaln

from gradcheck import Spec, floats
from tests.zoo.case import Case


def exprel(x):
    safe = np.where(x == 0, 1.0, x)
    return np.where(x == 0, 1.0, np.expm1(safe) / safe)


def exprel_backward(dy, x):
    safe = np.where(x == 0, 1.0, x)
    return (dy * np.where(x == 0, 0.5, (np.exp(safe) - exprel(safe)) / safe),)


def huge_exp(x):
    return np.exp(x)


def huge_exp_backward(dy, x):
    return (dy * np.exp(x),)


def faint_product(a, b):
    return 1e-30 * a * np.sin(b)


def faint_product_backward(dy, a, b):
    return 1e-30 * dy * np.sin(b), 1e-30 * dy * a * np.cos(b)


def offset_sine(x):
    return 1e12 + np.sin(x)


def offset_sine_backward(dy, x):
    return (dy * np.cos(x),)


def fast_sine(x):
    return np.sin(2.0**17 * x)


def fast_sine_backward(dy, x):
    return (dy * 2.0**17 * np.cos(2.0**17 * x),)


def soft_step(x):
    return expit(1e6 * x)


def soft_step_backward(dy, x):
    return (dy * 1e6 * expit(1e6 * x) * expit(-1e6 * x),)


def log(x):
    return np.log(x)


def log_backward(dy, x):
    return (dy / x,)


def arcsin(x):
    return np.arcsin(x)


def arcsin_backward(dy, x):
    return (dy / np.sqrt((1 - x) * (1 + x)),)


def log_gamma(x):
    return gammaln(x)


def log_gamma_backward(dy, x):
    return (dy * digamma(x),)


CASES = [
    Case(
        "exprel",
        Spec(exprel, exprel_backward, inputs={"x": floats("n", -5, 5)}),
        "unstable",
        "Next to zero the numerator cancels, giving 0 where the slope is 1/2.",
        source="https://github.com/jax-ml/jax/issues/34139",
    ),
    Case(
        "huge_exp",
        Spec(huge_exp, huge_exp_backward, inputs={"x": floats("n", -300, 300)}),
        "pass",
        "Outputs span 260 orders of magnitude.",
    ),
    Case(
        "faint_product",
        Spec(faint_product, faint_product_backward, inputs={"a": floats("n"), "b": floats("n")}),
        "pass",
        "Outputs and gradients are near 1e-30.",
    ),
    Case(
        "offset_sine",
        Spec(offset_sine, offset_sine_backward, inputs={"x": floats("n")}),
        "pass",
        "A large constant swallows small changes of the output.",
    ),
    Case(
        "fast_sine",
        Spec(fast_sine, fast_sine_backward, inputs={"x": floats("n")}),
        "pass",
        "The period is 5e-5.",
    ),
    Case(
        "soft_step",
        Spec(soft_step, soft_step_backward, inputs={"x": floats("n", -1e-5, 1e-5)}),
        "pass",
        "A smooth step about 1e-6 wide.",
    ),
    Case(
        "log",
        Spec(log, log_backward, inputs={"x": floats("n", 1e-12, 1.0)}),
        "pass",
        "The lower bound is 1e-12 from the pole.",
    ),
    Case(
        "arcsin",
        Spec(arcsin, arcsin_backward, inputs={"x": floats("n", -1 + 1e-9, 1 - 1e-9)}),
        "pass",
        "Both bounds are 1e-9 from a vertical tangent.",
    ),
    Case(
        "log_gamma",
        Spec(log_gamma, log_gamma_backward, inputs={"x": floats("n", 1e-8, 50.0)}),
        "pass",
        "A SciPy special function next to its pole.",
    ),
]
