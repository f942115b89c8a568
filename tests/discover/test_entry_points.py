"""A class, an instance and `fun` with `jac` all work through `audit` and `check`."""

import numpy as np
import pytest
from hypothesis import strategies as st

from gradcheck import GradientError, Spec, UsageError, audit, check, floats
from gradcheck.layers.names import Names
from gradcheck.layers.numpy import conventions
from gradcheck.prepare import prepare
from gradcheck.search.ordinary import ordinary_run
from tests.discover.styles.objects import Dropout, Linear, Scale, Softmax, generator
from tests.discover.styles.stepping import Dense

POINT = np.arange(1.0, 7.0).reshape(2, 3) / 4


def fun(x, a=2.0):
    return np.sum(a * x**3)


def jac(x, a=2.0):
    return 3 * a * x**2


def verdict(target, backward=None, **fields):
    try:
        return audit(target, backward, max_examples=10, **fields).verdict
    except GradientError as failure:
        return failure.report.verdict


def test_fun_and_jac():
    assert verdict(fun, jac) == verdict(fun, jac, inputs={"x": floats("n")}) == "pass"
    assert verdict(lambda x: (fun(x), jac(x)), inputs={"x": floats("n")}) == "pass"
    assert check(fun, jac, inputs={"x": POINT}).verdict == "pass"
    assert verdict(fun, lambda x, a=2.0: 6 * x**2) == "wrong"  # right at the default alone


def test_an_argument_of_no_known_kind_is_kept_to_modest_values():
    def leaky(x, leak):
        return np.maximum(x, leak * x)  # which is another function for a leak above 1

    assert verdict(leaky, lambda x, leak: np.where(x > 0, 1, leak)) == "pass"
    assert verdict(leaky, lambda x, leak: np.where(x > 0, 1, 0.4)) == "wrong"


class Decayed:
    def __init__(self, n, weight_decay=1e-5):
        self.w, self.weight_decay = np.ones(n), weight_decay

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, dy):
        self.dw = (dy * self.x).sum(0) + self.weight_decay * self.w
        return dy * self.w


def test_weight_decay_in_a_backward_is_switched_off_and_the_report_says_so():
    assert "weight_decay=0" in " ".join(audit(Decayed, max_examples=10).notes)
    assert verdict(Decayed, inputs={"weight_decay": 0.1}) == "wrong"


def test_a_backward_that_forgets_to_return_does_not_pass():
    class Forgetful(Decayed):
        def backward(self, dy):
            super().backward(dy)

    assert verdict(Forgetful) == "inconclusive"


def test_a_backward_behind_a_bare_wrapper_is_plain():
    def wrapper(*arguments, **keywords):
        return (lambda dy, x: dy * jac(x))(*arguments, **keywords)

    assert check(fun, wrapper, inputs={"x": POINT}).verdict == "pass"


def test_a_layer_that_is_frozen_by_default_is_checked_unfrozen():
    class Frozen(Decayed):
        def __init__(self, n, trainable=False):
            super().__init__(n, weight_decay=0)
            self.dw, self.trainable = np.zeros(n), trainable

        def backward(self, dy):
            return super().backward(dy) if self.trainable else dy * self.w

    assert verdict(Frozen) == "pass"


def test_a_ufunc():
    assert verdict(np.sin, lambda dy, x: dy * np.cos(x), inputs={"x": floats("n")}) == "pass"
    assert verdict(np.sin, np.cos) == "pass"


def test_a_class_takes_the_rest_of_its_arguments_from_what_is_given():
    assert verdict(Linear, inputs={"x": floats("rows width")}) == "pass"
    assert verdict(Linear, inputs={"in_features": 3, "out_features": 2}) == "pass"
    assert verdict(Softmax, inputs={"axis": st.sampled_from([0, 1])}) == "pass"
    assert check(Linear, inputs={"x": POINT}).verdict == "pass"


def test_an_instance_in_use_is_checked_and_left_as_it_was():
    layer = Linear(3, 5, bias=True)
    layer.backward(layer.forward(POINT))
    weight, gradient = layer.weight.data.copy(), layer.weight.grad.copy()
    assert verdict(layer) == verdict(layer.forward, layer.backward) == "pass"
    assert check(layer, inputs={"x": POINT}).verdict == "pass"
    assert np.array_equal(layer.weight.data, weight)
    assert np.array_equal(layer.weight.grad, gradient)


def test_an_instance_that_steps_itself_or_starts_empty():
    assert verdict(Dense(3, 2)) == verdict(Scale()) == "pass"


def test_random_generators_are_left_as_they_were():
    before = generator.bit_generator.state, np.random.get_state()[1].tobytes()
    assert verdict(Dropout) == "pass"
    assert (generator.bit_generator.state, np.random.get_state()[1].tobytes()) == before


def test_wrt_may_name_a_parameter():
    (problem, *_) = prepare(Spec(Linear, wrt=["weight"]))
    assert (problem.wrt, ordinary_run(problem)[0].parameters) == ((), ("weight",))


def test_annotations_give_the_shapes():
    Float = pytest.importorskip("jaxtyping").Float

    def rotate(u: Float[np.ndarray, "batch 3"], v: Float[np.ndarray, "3"]):  # noqa: F722
        return np.cross(u, v)

    def rotate_backward(dy, u, v):
        return np.cross(v, dy), np.cross(dy, u).sum(0)

    (problem,) = prepare(Spec(rotate, rotate_backward))
    assert problem.inputs == {"u": floats("batch 3"), "v": floats("3")}
    assert verdict(rotate, rotate_backward) == "pass"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Spec(Linear, inputs={"in_feature": 3}), "Did you mean 'in_features'"),
        (Spec(dict), "is no layer"),
        (Spec(fun, inputs={"x": floats("n")}), "no backward"),
        (Spec(fun, jac, assume="magic"), "Choose from"),
        (Spec(Linear, wrt=["nothing"]), "Choose from: x, weight"),
    ],
)
def test_bad_usage(spec, message):
    with pytest.raises(UsageError, match=message):
        audit(spec)


@pytest.mark.parametrize(("factor", "expected"), [(1, "pass"), (2, "wrong")])
def test_a_convention_is_one_row(factor, expected, monkeypatch):
    row = conventions.Convention([Names("push")], Names("pull"), takes=("output", "upstream"))

    class Exp:
        def push(self, a):
            return np.exp(a)

        def pull(self, b, c):
            return factor * (b + 1) * c - factor * c

    monkeypatch.setattr(conventions, "CONVENTIONS", [*conventions.CONVENTIONS, row])
    monkeypatch.setattr("gradcheck.layers.numpy.code.CONVENTIONS", conventions.CONVENTIONS)
    assert verdict(Exp, inputs={"a": floats("n", -1, 1)}) == expected
    assert "f_push" in conventions.forward_spellings("f_pull")
