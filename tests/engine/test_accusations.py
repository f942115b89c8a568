"""An accusation is proven: right code is cleared, and a planted fault beside it is still found."""

import numpy as np
import pytest

from gradcheck import Spec, audit, check, floats, replay
from gradcheck.model.example import Example
from gradcheck.precise import Lifted
from tests.engine.chains import chain
from tests.engine.layers import VECTOR, compiled, report_of

POSITIVE = {"x": floats("n", 0.5, 4)}
SIZES = {"n": (1, 3)}


def bisection(x):
    low, high = 0 * x, 1 + x
    for _ in range(60):
        middle = (low + high) / 2
        is_short = middle**3 < x
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return (low + high) / 2


def fixed_point(x):
    y = np.ones_like(x)
    while np.abs(y**3 - x).max() > 1e-9:
        y = (y + np.sqrt(x / y)) / 2
    return y


@pytest.mark.parametrize("solver", [bisection, fixed_point, compiled(fixed_point)])
def test_a_solver_is_judged_at_the_accuracy_that_it_has(solver):
    def audited(factor):
        def implicit(dy, x):
            return factor * dy / (3 * solver(x=x) ** 2)

        return report_of(audit, solver, implicit, inputs=POSITIVE, sizes=SIZES, max_examples=6)

    right, slipped = audited(1), audited(1.01)
    assert right.verdict == "pass" and right.sensitivity < 0.01
    assert slipped.verdict == "wrong"
    assert slipped.mismatch.yours / slipped.mismatch.true == pytest.approx(1.01, rel=1e-4)


def test_a_tiny_fault_does_not_hide_a_gross_one():
    def slipped(dy, x):
        return dy * (2 * x + 1e-7) * (x < 37)

    assert report_of(audit, lambda x: x * x, slipped, inputs=VECTOR).error > 0.1


@pytest.mark.parametrize(
    "forward, backward, slip",
    [
        (lambda x: np.log(x), lambda dy, x: dy / (x + 1e-6), "the epsilon 1e-06"),
        (
            lambda x: np.log2(x),
            lambda dy, x: dy * 1.4427 / x,
            "1.4427 is rounded, and should be 1.44269",
        ),
    ],
)
def test_a_number_at_fault_is_named_with_the_rtol_that_accepts_it(forward, backward, slip):
    named = report_of(audit, forward, backward, inputs=POSITIVE).diagnosis.slip
    assert slip in named
    audit(forward, backward, inputs=POSITIVE, rtol=float(named.split("rtol=")[1].split()[0]))


def test_a_loss_of_vectors_is_not_accused_for_a_column():
    class Gap:
        def loss(self, y_true, y_pred):
            return (y_pred.reshape(len(y_pred)) - y_true.reshape(len(y_true))) ** 2

        def gradient(self, y_true, y_pred):
            return 2 * (y_pred.reshape(len(y_pred)) - y_true.reshape(len(y_true)))

    assert "y_pred in [-1000, 1000], 1-D" in audit(Gap).scope


def test_a_function_of_one_long_vector_is_not_accused_for_a_matrix():
    def forward(x):
        return np.sin(np.sum(x * x))

    assert "1-D" in audit(forward, lambda x: 2 * x * np.cos(np.dot(x, x))).scope


@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (2, "wrong")])
def test_a_function_of_a_symmetric_matrix_is_given_one(factor, verdict):
    def forward(a):
        return 2 * np.log(np.diag(np.linalg.cholesky(a))).sum()

    report = report_of(audit, forward, lambda a: factor * np.linalg.inv(a), max_examples=10)
    assert report.verdict == verdict


def test_a_count_of_iterations_keeps_its_default():
    class Contraction:
        def __init__(self, n_steps=80):
            self.n_steps = n_steps

        def forward(self, x):
            y = 0 * x
            for _ in range(self.n_steps):
                y = x + y / 4
            return y

        def backward(self, dy):
            return dy * 4 / 3

    audit(Contraction, max_examples=10)


@pytest.mark.parametrize(
    "fill, verdict",
    [
        (lambda n: np.arange(n) % 3 / 2, "pass"),
        (np.zeros, "inconclusive"),
        (np.random.rand, "inconclusive"),
    ],
)
def test_a_table_is_a_constant_but_a_filled_or_drawn_array_is_a_parameter(fill, verdict):
    class Offsets:
        def __init__(self):
            self.offsets = fill(5)

        def forward(self, x):
            return x + self.offsets

        def backward(self, dy):
            return dy

    assert report_of(audit, Offsets, max_examples=20).verdict == verdict


def test_an_inconclusive_shows_the_guess_that_got_furthest():
    class Unfinished:
        def forward(self, x):
            _, _, _ = x.shape
            raise NotImplementedError("the last step")

        def backward(self, dy):
            return dy

    report = report_of(audit, Unfinished)
    assert "the last step" in report.reason and 'floats("4 4 4")' in report.notes[0]


def test_the_spec_that_is_offered_leaves_the_failed_option_blank():
    class Padded:
        def forward(self, x, padding):
            return x * len({"reflect"} & padding)

        def backward(self, dy):
            return dy

    assert '"padding": ...' in report_of(audit, Padded).notes[0]
    audit(Padded, inputs={"padding": {"reflect"}}, max_examples=10)


def test_the_inside_of_a_guarding_clip_is_the_domain_but_a_relu_has_no_guard():
    def guarded(x):
        return np.clip(x, 1e-12, None) * (1 + np.clip(x, 1e-12, None))

    assert "x in [1e-06" in audit(guarded, lambda x: 1 + 2 * np.clip(x, 1e-12, None)).scope
    assert report_of(audit, lambda x: np.maximum(x, 0), lambda x: 1 + 0 * x).verdict == "wrong"


def test_a_forward_that_loses_its_digits_near_an_edge_is_not_taken_for_flat():
    def forward(p):
        return np.log(-np.log(1 - p))

    def backward(dy, p):
        return dy / ((p - 1) * np.log(1 - p))

    near = report_of(
        audit, forward, backward, inputs={"p": floats("2", 2e-15, 3e-15)}, max_examples=8
    )
    assert near.verdict == "inconclusive"


class Raised:
    def __init__(self, power=1.0):
        self.power = power

    def __call__(self, x):
        return x if self.power == 1 else x**self.power

    def deriv(self, x):
        if self.power == 1:
            return np.ones_like(x)
        return self.power * x ** (self.power - 1)


def test_a_setting_gets_its_own_domain_and_a_subclass_only_its_own_setting():
    class Cubed(Raised):
        def __init__(self):
            super().__init__(3)

    assert "power=0.5" in audit(Raised, max_examples=20).modes
    assert audit(Cubed, max_examples=20).unreached


@pytest.mark.parametrize(
    ("seed", "dtype"), [(209, "float64"), (282, "float32"), (481, "float64"), (491, "float32")]
)
def test_kinks_and_terms_that_cancel_in_a_chain_are_no_fault(seed, dtype):
    assert audit(chain(seed, dtype)).verdict == "pass"


def test_a_forward_that_is_exact_at_round_numbers_does_not_expose_its_backward():
    def product(a, b):
        """Narrows its operands, as TF32 does, in a way that no precise run repeats."""
        return a * b if isinstance(a, Lifted) else a.astype("f2").astype("f4") * b

    inputs = {"x": np.float32([1.00048, 2.00096]), "w": np.zeros(2, "f4")}
    backward = lambda dy, x, w: (product(w, dy), product(x, dy))  # noqa: E731
    spec = Spec(lambda x, w: product(x, w), backward, inputs=inputs, wrt=["w"])
    assert "loses digits" in report_of(check, spec, dy=np.ones(2)).reason


def test_a_solver_is_judged_next_to_a_bound():
    spec = Spec(bisection, lambda dy, x: dy / (3 * bisection(x) ** 2), inputs=POSITIVE)
    assert replay(spec, Example({"x": np.array([0.5 + 1e-10, 4 - 1e-10])})).verdict == "pass"


def test_a_small_default_that_shapes_nothing_is_kept_while_the_domain_is_found():
    class Variance:
        def __init__(self, n=1):
            self.n = n

        def __call__(self, mean):
            p = np.clip(mean / self.n, 1e-15, 1 - 1e-15)
            return self.n * p * (1 - p)

        def deriv(self, mean):
            return 1 - 2 * np.clip(mean / self.n, 1e-15, 1 - 1e-15)

    assert "varied n" in audit(Variance, max_examples=30).scope
