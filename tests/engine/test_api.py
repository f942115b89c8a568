import math
import random
import warnings

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradcheck import (
    GradientError,
    Spec,
    UsageError,
    audit,
    check,
    floats,
    indices,
    numeric_gradient,
    replay,
)
from tests.engine.layers import (
    DENSE,
    VECTOR,
    compiled,
    dense,
    dense_backward,
    dense_point,
    planted,
    report_of,
    unshrunk,
)


def test_a_right_layer_passes_by_mpmath():
    for report in (
        audit(dense, dense_backward, inputs=DENSE),
        audit(Spec(dense, dense_backward, inputs=DENSE), max_examples=5),
        check(dense, dense_backward, inputs=dense_point()),
    ):
        assert (report.verdict, report.method) == ("pass", "mpmath")
        assert report.error < report.sensitivity < 1e-11


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize(("run", "inputs"), [(audit, DENSE), (check, dense_point())])
def test_an_error_of_1e_10_fails(run, inputs, index):
    with pytest.raises(AssertionError) as caught:
        run(dense, planted(dense_backward, index, lambda g: g * (1 + 1e-10)), inputs=inputs)
    report = caught.value.report
    assert (report.verdict, report.method) == ("wrong", "mpmath")
    assert report.error == pytest.approx(1e-10, rel=0.01)
    assert report.mismatch.input == "xwb"[index]


def test_a_counterexample_is_minimal_and_replays():
    faulty = Spec(dense, planted(dense_backward, 1, np.negative), inputs=DENSE)
    example = report_of(audit, faulty).counterexample
    assert [value.tolist() for value in example.inputs.values()] == [[[1.0]], [[1.0]], [1.0]]
    assert report_of(replay, faulty, example).verdict == "wrong"
    assert replay(Spec(dense, dense_backward, inputs=DENSE), example).verdict == "pass"


def test_the_same_seed_gives_the_same_report():
    reports = [audit(dense, dense_backward, inputs=DENSE, seed=seed) for seed in (3, 3, 4)]
    assert reports[0] == reports[1]
    assert reports[0].error != reports[2].error


def test_numeric_gradient_sees_through_a_huge_offset():
    def forward(x):
        y = np.zeros(len(x))
        for i in range(len(x)):
            y[i] = math.sin(65536 * x[i]) + 1e12
        return y

    x, dy = np.array([0.3, -1.7, 1e-9, 0.0]), np.array([1.0, -2.0, 0.5, 4.0])
    with mpmath.workdps(40):
        true = [float(w * 65536 * mpmath.cos(65536 * mpmath.mpf(v))) for v, w in zip(x, dy)]
    np.testing.assert_allclose(numeric_gradient(forward, dy, inputs={"x": x})["x"], true, 1e-15)


def test_numeric_gradient_resolves_entries_of_every_size():
    x = np.array([-600.0, 0.0, 600.0])
    gradient = numeric_gradient(np.exp, np.ones(3), inputs={"x": x})["x"]
    np.testing.assert_allclose(gradient, np.exp(x), 1e-15)


def test_numeric_gradient_of_compiled_code_warns():
    x = np.array([0.5, 2.0])
    with pytest.warns(UserWarning, match="Richardson"):
        gradient = numeric_gradient(compiled(lambda x: np.sin(x)), [1, 1], inputs={"x": x})
    np.testing.assert_allclose(gradient["x"], np.cos(x), 1e-9)


def test_a_compiled_forward_falls_back_and_says_so():
    report = audit(compiled(dense), dense_backward, inputs=DENSE, max_examples=20)
    assert report.method == "richardson"
    assert "layers.py:" in report.notes[0]
    faulty = planted(dense_backward, 2, lambda g: g * (1 + 1e-7))
    assert unshrunk(Spec(compiled(dense), faulty, inputs=DENSE), max_examples=20).verdict == "wrong"


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: floats("batch, n"), "Separate axes by spaces"),
        (lambda: floats("n//0"), "malformed"),
        (lambda: check(dense, dense_backward, inputs=dense_point(), dy="ones"), "Give an array"),
        (lambda: floats("n -1"), "malformed"),
        (lambda: floats((2, 3)), "not a string"),
        (lambda: floats("n", min=2, max=1), "above max"),
        (lambda: floats("n", dtype="int8"), "not supported"),
        (lambda: indices("n", below="a b"), "malformed"),
        (lambda: audit(dense, dense_backward, inputs={**DENSE, "z": 1}), "'z'"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, sizes={"k": 2}), "batch, n, m"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, sizes={"n": (3, 2)}), "least, most"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, wrt=["q"]), "Choose from: x, w, b"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, atol=1), "no option 'atol'"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, max_examples=0), "at least 1"),
        (lambda: audit(dense, dense_backward, inputs=DENSE, sizes={"n": 10**8}), "limit"),
        (lambda: check(dense, dense_backward, inputs=DENSE), "call audit"),
        (lambda: check(dense, dense_backward, inputs=dense_point(), dy=[1.0]), r"shape \(1,\)"),
        (lambda: numeric_gradient(dense, 1, inputs=dense_point(n=9000)), "limit of 10,000"),
    ],
)
def test_bad_input_names_cause_and_remedy(attempt, message):
    with pytest.raises(UsageError, match=message):
        attempt()


@pytest.mark.parametrize(
    ("backward", "reason"),
    [
        (lambda dy, x, w, b: (dy @ w.T, x.T @ dy), "returned 2 gradients for 3 inputs"),
        (planted(dense_backward, 2, lambda g: g[None]), "db has shape (1, 1)"),
        (planted(dense_backward, 0, lambda g: g + 0j), "dx has dtype complex128"),
    ],
)
def test_a_broken_contract_is_wrong(backward, reason):
    report = report_of(audit, dense, backward, inputs=DENSE)
    assert report.verdict == "wrong"
    assert reason in report.reason


@pytest.mark.parametrize("raises", [False, True])
def test_the_users_state_is_left_as_it_was(raises, tmp_path, monkeypatch):
    def forward(x):
        y = np.zeros(x.shape)
        y[:] = x * np.random.rand() * random.random()
        x[:] = 0
        return y

    def backward(dy, x):
        if raises:
            raise KeyboardInterrupt
        return (dy,)

    monkeypatch.chdir(tmp_path)
    x = np.arange(3.0)
    state = (np.random.get_state()[1].tolist(), random.getstate(), mpmath.mp.prec, np.geterr())
    filters, names = list(warnings.filters), dict(globals())
    for run, inputs in ((check, {"x": x}), (audit, VECTOR)):
        with pytest.raises(KeyboardInterrupt if raises else GradientError):
            run(forward, backward, inputs=inputs)
    assert x.tolist() == [0, 1, 2]
    assert state == (
        np.random.get_state()[1].tolist(),
        random.getstate(),
        mpmath.mp.prec,
        np.geterr(),
    )
    assert (filters, names) == (warnings.filters, globals())
    assert not list(tmp_path.iterdir())


def test_nested_inputs_and_several_outputs():
    def forward(x, layer):
        return {"sum": x + layer["b"][0], "parts": (x * layer["w"], len(x))}

    def backward(dy, x, layer):
        product = dy["parts"][0]
        return dy["sum"] + product * layer["w"], {"b": [dy["sum"]], "w": product * x}

    inputs = {"x": floats("n"), "layer": {"w": floats("n"), "b": [floats("n")]}}
    assert audit(forward, backward, inputs=inputs, max_examples=10).verdict == "pass"
    report = report_of(audit, forward, planted(backward, 0, np.negative), inputs=inputs)
    assert report.diagnosis.right == ("layer.w", "layer.b[0]")


def test_dicts_are_matched_by_key():
    def forward(x):
        return {"a": 2 * x, "b": 20 * x}

    dy = {"b": np.ones(1), "a": np.zeros(1)}
    assert numeric_gradient(forward, dy, inputs={"x": np.ones(1)})["x"].tolist() == [20]

    def backward(dy, x, w, b):
        return dict(zip(("dbias", "dw", "dx"), dense_backward(dy, x, w, b)[::-1]))

    assert check(dense, backward, inputs=dense_point()).verdict == "pass"


def test_a_pass_says_what_it_left_out():
    def forward(x, scale, kind):
        return {"plain": x * scale}[kind]

    inputs = {**VECTOR, "scale": 2.0, "kind": st.sampled_from(["plain", "other"])}
    report = audit(forward, lambda dy, x, scale, kind: (dy * scale, 123.0, None), inputs=inputs)
    assert report.notes == (
        "dscale was not checked, since scale is no float array.",
        "The forward raised whenever kind = 'other', so that was not checked.",
    )


def test_wrt_narrows_what_is_judged():
    faulty = planted(dense_backward, 2, np.negative)
    assert audit(dense, faulty, inputs=DENSE, wrt=["x", "w"], max_examples=5).verdict == "pass"
    only_b = lambda dy, x, w, b: dy.sum(0)  # noqa: E731
    assert audit(dense, only_b, inputs=DENSE, wrt="b", max_examples=5).verdict == "pass"


@settings(max_examples=3, derandomize=True, database=None, deadline=None)
@given(st.integers(1, 4))
def test_it_runs_inside_a_users_property_test(n):
    assert check(dense, dense_backward, inputs=dense_point(n=n)).verdict == "pass"
    assert audit(dense, dense_backward, inputs=DENSE, sizes={"n": n}, max_examples=8).judged == 8
