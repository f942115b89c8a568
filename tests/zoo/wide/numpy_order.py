"""Order statistics, products and other places where ties and zeros matter."""

import numpy as np

from gradcheck import Spec, floats, indices
from tests.zoo.case import Case


def top_two(x):
    return np.take_along_axis(x, np.argsort(-x, axis=1)[:, :2], axis=1)


def top_two_backward(dy, x):
    dx = np.zeros_like(x)
    np.put_along_axis(dx, np.argsort(-x, axis=1)[:, :2], dy, axis=1)
    return (dx,)


def top_two_sum(x):
    return np.partition(x, -2, axis=1)[:, -2:].sum(axis=1)


def top_two_sum_threshold_backward(dy, x):
    return (dy[:, None] * (x >= np.partition(x, -2, axis=1)[:, [-2]]),)


def median(x):
    return np.median(x)


def median_backward(dy, x):
    order = np.argsort(x)
    dx = np.zeros(len(x))
    dx[order[(len(x) - 1) // 2]] += dy / 2
    dx[order[len(x) // 2]] += dy / 2
    return (dx,)


def median_upper_backward(dy, x):
    dx = np.zeros(len(x))
    dx[np.argsort(x)[len(x) // 2]] = dy
    return (dx,)


def cumprod(x):
    return np.cumprod(x)


def cumprod_backward(dy, x):
    before = np.concatenate([[1.0], np.cumprod(x)[:-1]])
    after = np.array(dy)
    for t in range(len(x) - 2, -1, -1):
        after[t] += x[t + 1] * after[t + 1]
    return (before * after,)


def cumprod_divided_backward(dy, x):
    return (np.cumsum((dy * np.cumprod(x))[::-1])[::-1] / x,)


def product(x):
    return x.prod(axis=1)


def product_backward(dy, x):
    others = [np.delete(x, i, axis=1).prod(axis=1) for i in range(x.shape[1])]
    return (dy[:, None] * np.stack(others, axis=1),)


def product_guarded_backward(dy, x):
    return (dy[:, None] * product(x)[:, None] / np.where(x == 0, 1, x),)


def maximum(a, b):
    return np.maximum(a, b)


def maximum_shared_backward(dy, a, b):
    share = np.heaviside(a - b, 0.5)
    return dy * share, dy * (1 - share)


def maximum_strict_backward(dy, a, b):
    return dy * (a > b), dy * (b > a)


def running_max(x):
    return np.maximum.accumulate(x)


def running_max_backward(dy, x):
    is_record = x == running_max(x)
    holder = np.maximum.accumulate(np.where(is_record, np.arange(len(x)), 0))
    return (np.bincount(holder, weights=dy, minlength=len(x)),)


def segment_mean(x, segments):
    totals = np.zeros((3, x.shape[1]))
    np.add.at(totals, segments, x)
    return totals / np.maximum(np.bincount(segments, minlength=3), 1)[:, None]


def segment_mean_backward(dy, x, segments):
    return (dy[segments] / np.bincount(segments)[segments, None],)


def sparsemax(x):
    descending = np.sort(x)[::-1]
    threshold = np.max((np.cumsum(descending) - 1) / np.arange(1, len(x) + 1))
    return np.maximum(x - threshold, 0)


def sparsemax_backward(dy, x):
    support = sparsemax(x) > 0
    return (support * (dy - dy[support].mean()),)


def total_variation(x):
    return np.abs(np.diff(x)).sum()


def total_variation_backward(dy, x):
    return (-dy * np.diff(np.sign(np.diff(x)), prepend=0, append=0),)


def prelu(x, slope):
    return np.maximum(x, 0) + slope * np.minimum(x, 0)


def prelu_selected(x, slope):
    return np.where(x > 0, x, slope * x)


def prelu_both_sides_backward(dy, x, slope):
    return dy * ((x >= 0) + slope * (x <= 0)), np.sum(dy * np.minimum(x, 0))


def max_abs(x):
    return np.abs(x).max()


def max_abs_backward(dy, x):
    dx = np.zeros(len(x))
    peak = np.abs(x).argmax()
    dx[peak] = dy * np.sign(x[peak])
    return (dx,)


VECTOR = {"x": floats("n")}
MATRIX = {"x": floats("batch n")}
FACTORS = {"x": floats("batch n", -3, 3)}
PAIR = {"a": floats("n"), "b": floats("n")}
SLOPED = {"x": floats("n"), "slope": floats("", 0.1, 0.5)}
AT_LEAST_TWO = {"n": (2, None)}

CASES = [
    Case(
        "top_two",
        Spec(top_two, top_two_backward, inputs=MATRIX, sizes=AT_LEAST_TWO),
        "pass",
        "Of tied entries, the ones that the forward picked get the gradient.",
    ),
    Case(
        "top_two_sum_threshold",
        Spec(top_two_sum, top_two_sum_threshold_backward, inputs=MATRIX, sizes=AT_LEAST_TWO),
        "wrong",
        "A tie for second place pays three entries or more.",
    ),
    Case(
        "median",
        Spec(median, median_backward, inputs=VECTOR),
        "pass",
        "The two middle entries share the gradient, tied or not.",
    ),
    Case(
        "median_upper",
        Spec(median, median_upper_backward, inputs=VECTOR),
        "wrong",
        "At even lengths the upper middle entry takes the whole gradient.",
    ),
    Case(
        "cumprod",
        Spec(cumprod, cumprod_backward, inputs={"x": floats("n", -3, 3)}),
        "pass",
        "No division, so zeros and underflow do no harm.",
    ),
    Case(
        "cumprod_divided",
        Spec(cumprod, cumprod_divided_backward, inputs={"x": floats("n", -3, 3)}),
        "unstable",
        "Dividing by x gives 0 / 0 at a zero, where the product is smooth.",
    ),
    Case(
        "product",
        Spec(product, product_backward, inputs=FACTORS),
        "pass",
        "With two zeros in a row of x, the gradient and the output both vanish.",
    ),
    Case(
        "product_guarded",
        Spec(product, product_guarded_backward, inputs=FACTORS),
        "wrong",
        "A lone zero gets gradient 0 instead of the product of the others.",
    ),
    Case(
        "maximum_shared",
        Spec(maximum, maximum_shared_backward, inputs=PAIR),
        "pass",
        "Where a = b, each gets half.",
    ),
    Case(
        "maximum_strict",
        Spec(maximum, maximum_strict_backward, inputs=PAIR),
        "wrong",
        "Where a = b, neither gets the gradient, which is no subgradient.",
    ),
    Case(
        "running_max",
        Spec(running_max, running_max_backward, inputs=VECTOR),
        "pass",
        "A ufunc's accumulate; the latest of tied records gets the gradient.",
    ),
    Case(
        "segment_mean",
        Spec(
            segment_mean, segment_mean_backward, inputs={**MATRIX, "segments": indices("batch", 3)}
        ),
        "pass",
        "A scatter into a buffer, with segments that may be empty.",
    ),
    Case(
        "sparsemax",
        Spec(sparsemax, sparsemax_backward, inputs=VECTOR),
        "pass",
        "The kinks of the sort cancel, and those at the edge of the support are real.",
    ),
    Case(
        "total_variation",
        Spec(total_variation, total_variation_backward, inputs=VECTOR, sizes=AT_LEAST_TWO),
        "pass",
        "A run of equal entries chains several kinks together.",
    ),
    Case(
        "prelu_both_sides",
        Spec(prelu, prelu_both_sides_backward, inputs=SLOPED),
        "pass",
        "At zero the chain rule adds a valid subgradient of each of two operations.",
    ),
    Case(
        "prelu_selected_both_sides",
        Spec(prelu_selected, prelu_both_sides_backward, inputs=SLOPED),
        "wrong",
        "The forward takes one branch; at zero the backward adds the slopes of both.",
    ),
    Case(
        "max_abs",
        Spec(max_abs, max_abs_backward, inputs=VECTOR),
        "pass",
        "Ties between entries of opposite sign, and two kinks at the origin.",
    ),
]
