"""A pass is earned: each layer here would pass a search that asked for no evidence."""

import numpy as np
import pytest

from gradcheck import audit, floats
from tests.engine.layers import VECTOR, compiled, dense, dense_backward, report_of


def verdict(*args, **options):
    return report_of(audit, *args, **options).verdict


class Standardise:
    def forward(self, x, axis=None):
        self.axis = axis
        return x - x.mean(axis, keepdims=True)

    def backward(self, dy):
        return dy - dy.mean(self.axis, keepdims=True)


class Squash:
    def forward(self, x, limit=None):
        self.slope = 1.0 if limit is None else 1 - np.tanh(x / limit) ** 2
        return x if limit is None else limit * np.tanh(x / limit)

    def backward(self, dy):
        return dy * self.slope


@pytest.mark.parametrize(
    "layer, slipped",
    [(Standardise, lambda self, dy: dy - dy.mean()), (Squash, lambda self, dy: dy * 1.0)],
)
def test_an_option_that_defaults_to_none_is_given_a_value(layer, slipped):
    assert "varied" in audit(layer).scope
    assert verdict(type("Slipped", (layer,), {"backward": slipped})) == "wrong"


def test_a_branch_of_the_backward_that_no_guess_reaches_bars_a_pass():
    class Rare:
        def forward(self, x):
            return 3 * x

        def backward(self, dy):
            if dy.shape == (11, 13):
                return 3 * dy.T.T
            return 3 * dy

    report = report_of(audit, Rare)
    assert report.verdict == "inconclusive" and "3 * dy.T.T" in report.reason
    declared = audit(Rare, inputs={"x": floats("2 2")})
    assert len(declared.unreached) == 1 and "never reached test_evidence.py:" in declared.scope


def test_a_statement_that_shares_its_line_is_seen_to_run():
    class Terse:
        def forward(self, x):
            return 3 * x

        def backward(self, dy):
            twice = 2 * dy; return twice + dy  # noqa: E702  # fmt: skip

    assert audit(Terse, max_examples=5).unreached == ()


def test_a_branch_that_only_raises_bars_nothing():
    class Guarded:
        def forward(self, x):
            return 3 * x

        def backward(self, dy):
            if dy.shape == (11, 13):
                raise ValueError("not this shape")
            return 3 * dy

    assert audit(Guarded).unreached == ()


@pytest.mark.parametrize(
    "forward, slope, slipped",
    [
        (lambda x: np.log1p(x), lambda x: 1 / (1 + x), lambda x: 1 / (1 + np.abs(x))),
        (lambda x: np.log(-x), lambda x: 1 / x, lambda x: 1 / np.minimum(x, -0.01)),
    ],
)
def test_an_inferred_domain_is_whole(forward, slope, slipped):
    assert verdict(forward, slope) == "pass"
    assert verdict(forward, slipped) == "wrong"


def test_the_slope_on_a_declared_bound_is_judged():
    inputs = {"x": floats("n", 0, 2)}
    assert verdict(lambda x: np.expm1(x), lambda dy, x: dy * np.exp(x), inputs=inputs) == "pass"

    def slipped(dy, x):
        return dy * np.exp(x) * (x > 0)

    assert verdict(lambda x: np.expm1(x), slipped, inputs=inputs) == "wrong"


@pytest.mark.parametrize(
    "slipped",
    [
        lambda dy, x: np.clip(dy, -30000, 30000) * 2 * x,
        lambda dy, x: dy * 2 * np.minimum(x, 250000.0),
        lambda dy, x: dy * 2 * x * (np.arange(len(x)) < 8192),
    ],
)
def test_the_numbers_in_the_code_are_tried_beyond_the_usual_range(slipped):
    assert verdict(lambda x: x * x, slipped, inputs=VECTOR) == "wrong"


def test_a_small_output_is_judged_at_its_own_scale():
    inputs = {"x": floats("n", -2, 2, dtype="float16")}

    def forward(x):
        return (100 * x, x / 1024)

    assert verdict(forward, lambda dy, x: 100 * dy[0] + dy[1] / 1024, inputs=inputs) == "pass"
    assert verdict(forward, lambda dy, x: 100 * dy[0], inputs=inputs) == "wrong"


def test_a_vectorized_function_keeps_the_dtype_of_its_first_result():
    halved = np.vectorize(lambda v: 0 if v < 0 else v / 2)
    assert (
        verdict(lambda x: halved(x) + 0 * x, lambda dy, x: dy * (x >= 0) / 2, inputs=VECTOR)
        != "pass"
    )


@pytest.mark.parametrize("slope, expected", [(2, "pass"), (1, "wrong")])
def test_a_helper_that_updates_its_argument_reaches_the_callers_array(slope, expected):
    def add_to(total, x):
        total += x

    def twice(x):
        total = np.zeros(x.shape) + x
        add_to(total, x)
        return total

    assert verdict(twice, lambda dy, x: slope * dy, inputs=VECTOR) == expected


def test_a_report_counts_the_examples_of_each_oracle():
    inputs = {"x": floats("2 3"), "w": floats("3 2"), "b": floats("2")}
    report = audit(dense, dense_backward, inputs=inputs)
    assert 0 < report.judged_by["mpmath"] < report.judged_by["complex-step"]
    assert f"mpmath: {report.judged_by['mpmath']}" in str(report)
    assert set(audit(compiled(dense), dense_backward, inputs=inputs).judged_by) == {"richardson"}


@pytest.mark.parametrize(
    "slipped",
    [
        lambda self, dy: self.y * (dy - (dy * self.y).sum(-1)),
        lambda self, dy: self.y * (dy - (dy @ self.y.T).diagonal()),
    ],
)
def test_a_layer_written_for_a_batch_is_not_cleared_by_one_sample(slipped):
    class Softmax:
        def forward(self, x):
            e = np.exp(x - x.max(-1, keepdims=True))
            self.y = e / e.sum(-1, keepdims=True)
            return self.y

        backward = slipped

    assert verdict(Softmax) in ("wrong", "error")


def test_a_single_column_does_not_clear_a_reduction_over_rows():
    report = report_of(audit, lambda x: x.sum(1), lambda dy, x: dy.reshape(x.shape))
    assert report.verdict == "inconclusive" and "one column" in report.reason
