import sys

import numpy as np
import pytest
from hypothesis import strategies as st

from gradcheck import audit, check, floats
from tests.engine.chains import chain
from tests.engine.layers import VECTOR, compiled, report_of


def at(*values):
    return {"x": np.array(values, float)}


def relu(x):
    return np.maximum(x, 0)


@pytest.mark.parametrize(
    ("slope", "verdict"), [(0, "pass"), (0.5, "pass"), (1, "pass"), (2, "wrong"), (-1, "wrong")]
)
def test_a_kink_takes_any_subgradient_and_nothing_else(slope, verdict):
    def backward(dy, x):
        return dy * np.where(x == 0, slope, x > 0)

    assert report_of(audit, relu, backward, inputs=VECTOR).verdict == verdict
    assert report_of(check, relu, backward, inputs=at(0, 1, -1)).verdict == verdict


def test_a_check_on_kinks_alone_still_sees_the_formula():
    report = report_of(check, relu, lambda dy, x: 2 * dy * (x > 0), inputs=at(*[0] * 8))
    assert report.verdict == "wrong"


def test_kinks_that_cancel_for_some_weights_are_still_kinks():
    def leaky(x):
        return np.where(x > 0, x, 0.5 * x)

    def forward(x, w):
        return leaky(w * leaky(x))

    def backward(dy, x, w):
        dz = dy * np.where(w * leaky(x) > 0, 1, 0.5)
        return dz * w * np.where(x > 0, 1, 0.5), dz * leaky(x)

    assert check(forward, backward, inputs={**at(0), "w": np.array([-1.0])}).verdict == "pass"


def test_nan_is_a_fault_only_where_the_slope_is_finite():
    def length(x):
        return np.sqrt((x * x).sum())

    assert (
        report_of(audit, length, lambda dy, x: dy * x / length(x), inputs=VECTOR).verdict
        == "unstable"
    )
    root = audit(
        lambda x: np.sqrt(x), lambda dy, x: dy / 2 / np.sqrt(x), inputs={"x": floats("n", 0)}
    )
    assert "the true gradient is infinite or undefined" in root.set_aside_for


@pytest.mark.parametrize("wrap", [lambda forward: forward, compiled])
def test_a_large_constant_does_not_hide_a_wrong_slope(wrap):
    forward = wrap(lambda x: 1e14 + np.sin(x))
    report = report_of(audit, forward, lambda dy, x: 1.01 * dy * np.cos(x), inputs=VECTOR)
    assert report.verdict == ("wrong" if report.method == "mpmath" else "inconclusive")
    right = report_of(audit, forward, lambda dy, x: dy * np.cos(x), inputs=VECTOR)
    assert right.verdict == ("pass" if right.method == "mpmath" else "inconclusive")


def test_a_small_gradient_does_not_hide_behind_a_large_one():
    def backward(dy, a, b):
        return 1e9 * dy, 1.000001e-2 * dy

    inputs = {"a": floats("n"), "b": floats("n")}
    assert (
        report_of(audit, lambda a, b: 1e9 * a + 1e-2 * b, backward, inputs=inputs).verdict
        == "wrong"
    )


def test_a_vanishing_gradient_that_is_wrong_never_passes():
    inputs = {"a": floats("n"), "b": floats("n")}
    report = report_of(
        audit, lambda a, b: a + 1e-20 * b, lambda dy, a, b: (dy, 2e-20 * dy), inputs=inputs
    )
    assert report.verdict == "wrong"


def test_a_clip_far_out_in_a_tail_is_no_fault():
    def sigmoid(x):
        return 1 / (1 + np.exp(-np.clip(x, -500, 500)))

    assert (
        audit(sigmoid, lambda dy, x: dy * sigmoid(x) * (1 - sigmoid(x)), inputs=VECTOR).judged > 80
    )


def test_a_guard_at_zero_is_no_fault_but_a_dead_zone_is():
    def guarded(width):
        return lambda x: np.where(abs(x) < width, 1.0, np.exp(x))

    def backward(dy, x):
        return dy * np.exp(x)

    inputs = {"x": floats("n", -5, 5)}
    assert audit(guarded(1e-12), backward, inputs=inputs).verdict == "pass"
    assert report_of(audit, guarded(1e-3), backward, inputs=inputs).verdict == "wrong"


def test_a_dy_of_zero_shows_nothing():
    report = report_of(check, relu, lambda dy, x: 3 * dy, inputs=at(1), dy=np.zeros(1))
    assert report.verdict == "inconclusive"


def test_saturated_float32_units_with_large_weights_pass():
    def forward(x, w, v):
        return np.tanh(x @ w) @ v

    def backward(dy, x, w, v):
        h = np.tanh(x @ w)
        dz = dy @ v.T * (1 - h * h)
        return dz @ w.T, x.T @ dz, h.T @ dy

    shapes = {"x": "batch n", "w": "n k", "v": "k m"}
    inputs = {name: floats(dims, dtype="float32") for name, dims in shapes.items()}
    assert 1e-6 < audit(forward, backward, inputs=inputs).sensitivity < 1e-4


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("seed", range(10))
def test_random_chains_of_textbook_layers_pass(seed, dtype):
    assert audit(chain(seed, dtype), seed=seed).judged > 50


def test_the_working_precision_is_the_forwards_own():
    def narrow(dy, x):
        return dy * np.cos(x).astype(np.float32)

    assert audit(lambda x: np.sin(x).astype(np.float32), narrow, inputs=VECTOR).verdict == "pass"
    report = report_of(audit, lambda x: 1e12 + np.sin(x), narrow, inputs=VECTOR)
    assert (report.verdict, report.diagnosis.slip) == (
        "wrong",
        "the backward rounds through float32",
    )


@pytest.mark.parametrize(("rtol", "verdict"), [(0, "wrong"), (1e-5, "wrong"), (1e-3, "pass")])
def test_rtol_accepts_an_approximation_up_to_its_size(rtol, verdict):
    backward = lambda dy, x: dy * (1 - np.tanh(x) ** 2 + 1e-4 * np.exp(-abs(x)))  # noqa: E731
    report = report_of(audit, lambda x: np.tanh(x), backward, inputs=VECTOR, rtol=rtol)
    assert report.verdict == verdict


def test_a_wrong_formula_outranks_an_overwritten_argument():
    def backward(dy, x):
        dy *= np.where(x > 20, 0, 2)
        return dy

    assert report_of(audit, lambda x: 2 * x, backward, inputs=VECTOR).verdict == "wrong"
    assert report_of(check, lambda x: 2 * x, backward, inputs=at(1)).verdict == "unsafe"


def test_a_backward_that_raises_is_an_error_with_its_line():
    report = report_of(audit, relu, lambda dy, x: dy * (x > 0) + 0 * x[1], inputs=VECTOR)
    assert report.verdict == "error"
    assert "IndexError" in report.reason
    assert "test_verdicts.py:" in report.reason
    assert report.counterexample.inputs["x"].shape == (1,)


def test_a_backward_that_exits_is_an_error():
    assert report_of(audit, relu, lambda dy, x: sys.exit(0), inputs=VECTOR).verdict == "error"


def test_a_mask_that_cannot_be_held_fixed_never_passes():
    draws = np.random.default_rng(0)
    report = report_of(
        audit, lambda x: x * (draws.random(x.shape) < 0.9), lambda dy, x: dy, inputs=VECTOR
    )
    assert report.verdict == "inconclusive"


def test_a_narrow_constant_does_not_lower_the_working_precision():
    inputs = {**VECTOR, "mask": np.ones(1, np.float16)}
    report = report_of(
        audit, lambda x, mask: x * mask, lambda dy, x, mask: dy * 1.001, inputs=inputs, wrt="x"
    )
    assert report.verdict == "wrong"


@pytest.mark.parametrize(
    ("forward", "backward", "x"),
    [
        (lambda x: np.log(-np.expm1(-x)), lambda dy, x: dy / (np.exp(x) - 1), 1e-12),
        (lambda x: np.hypot(x, x), lambda dy, x: 2 * dy * x / np.sqrt(2 * x * x), 1e180),
    ],
)
def test_lost_digits_are_not_excused_by_extreme_inputs(forward, backward, x):
    assert report_of(check, forward, backward, inputs=at(x)).verdict == "unstable"


def test_a_forward_that_never_runs_is_an_error():
    report = report_of(audit, lambda x: x.missing, lambda dy, x: dy, inputs=VECTOR)
    assert (report.verdict, report.judged) == ("error", 0)


@pytest.mark.parametrize(
    ("forward", "options"),
    [
        (lambda x: x, {"inputs": VECTOR, "sizes": {"n": 0}}),
        (lambda x: x * 1.0, {"inputs": {"x": np.arange(3)}}),
        (lambda x: x + np.sqrt(-1e-9 - np.sin(x) ** 2), {"inputs": VECTOR}),
        (lambda x: x + np.random.default_rng().random(), {"inputs": at(1, 2)}),
        (lambda x, k: x, {"inputs": {**VECTOR, "k": st.integers().filter(lambda k: False)}}),
    ],
    ids=["empty", "nothing to differentiate", "outside the domain", "random", "unsatisfiable"],
)
def test_nothing_to_see_is_inconclusive(forward, options):
    def backward(dy, x, k=None):
        return dy

    report = report_of(audit, forward, backward, **options)
    assert report.verdict == "inconclusive"
    assert report.reason


def test_examples_outside_an_undeclared_domain_are_counted():
    report = audit(lambda x: np.log(x), lambda dy, x: dy / x, inputs=VECTOR)
    assert report.set_aside_for["the forward is not finite"] > 0
