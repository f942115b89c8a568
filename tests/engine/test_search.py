import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradcheck import audit, derived, floats, indices, one_hot, positive_definite, simplex
from gradcheck.precise import Lifted
from gradcheck.search import drawing
from gradcheck.search.drawing import sample
from gradcheck.strategies.recipes import recipes
from gradcheck.strategies.shapes import shapes
from gradcheck.strategies.values import REGIMES, arrays, fill
from tests.engine.layers import VECTOR, compiled, report_of

quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)
ends = st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=2).map(sorted)


@quick
@given(st.sampled_from(list(REGIMES)), shapes(0, 3, most=6), ends, st.integers(0, 99))
def test_every_regime_keeps_within_its_bounds(regime, shape, bounds, seed):
    values = fill(regime, shape, np.random.default_rng(seed), *bounds)
    assert values.shape == shape
    assert ((bounds[0] <= values) & (values <= bounds[1])).all()


@quick
@given(arrays(shapes(2, 2), -1, 1))
def test_the_public_strategy_draws_bounded_matrices(values):
    assert values.ndim == 2
    assert np.abs(values).max() <= 1


@pytest.mark.parametrize("wrap", [lambda forward: forward, compiled])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("factor", [1, 2])
def test_steps_never_leave_a_declared_domain(wrap, dtype, factor):
    inside = []

    def forward(x):
        wide = x.astype(float)
        inside.append(bool(((wide >= 0.1) & (wide <= 0.7)).all()))
        return np.log(x)

    inputs = {"x": floats("n", 0.1, 0.7, dtype)}
    report = report_of(audit, wrap(forward), lambda dy, x: factor * dy / x, inputs=inputs)
    assert report.verdict == ("pass" if factor == 1 else "wrong")
    assert all(inside)


def test_the_default_budget_covers_the_known_triggers():
    seen = []

    def forward(x, ids, stride):
        return x[ids] * stride

    def backward(dy, x, ids, stride):
        if not isinstance(x, Lifted):
            seen.append((x.copy(order="K"), ids, stride, dy.flags.c_contiguous))
        return np.eye(len(x))[ids].T @ dy * stride

    inputs = {"x": floats("a b"), "ids": indices("k", "a"), "stride": st.sampled_from(range(1, 9))}
    audit(forward, backward, inputs=inputs, seed=5)
    xs, ids, strides, contiguous = zip(*seen)
    for axis in (0, 1):
        assert {1, 32, 67} <= {x.shape[axis] for x in xs}
    for trigger in (
        lambda x: (x == 0).any() and x.any(),
        lambda x: 1 < len(np.unique(x)) < x.size,
        lambda x: x.max() > 710 and x.min() < -710,
        lambda x: 0 < np.abs(x).max() < 1e-15,
        lambda x: np.abs(x).min() > 800 and np.ptp(x) < 1e-3 and x.size > 1,
        lambda x: not x.flags.c_contiguous,
    ):
        assert any(map(trigger, xs))
    assert any(len(set(i)) < len(i) for i in ids)
    assert set(strides) == set(range(1, 9))
    assert not all(contiguous)


@pytest.mark.parametrize("seed", range(3))
def test_numbers_in_the_code_guide_the_search(seed):
    def in_a_narrow_band(dy, x):
        return dy * np.where((x > 137.25) & (x < 137.5), 0, 2)

    def past_a_long_block(dy, x):
        return dy * np.where(np.arange(len(x)) < 1024, 2, 0)

    for backward in (in_a_narrow_band, past_a_long_block):
        assert (
            report_of(audit, lambda x: 2 * x, backward, inputs=VECTOR, seed=seed).verdict == "wrong"
        )


def test_hyperparameters_shrink():
    inputs = {**VECTOR, "k": st.integers(0, 1000)}
    report = report_of(audit, lambda x, k: k * x, lambda dy, x, k: min(k, 40) * dy, inputs=inputs)
    assert report.counterexample.inputs["k"] < 45


def test_a_simplex_is_differentiated_along_itself():
    def entropy(p):
        assert (abs(p.sum(-1) - 1) < 1e-9).all()
        return -(p * np.log(p)).sum()

    inputs = {"p": simplex("batch k")}
    assert audit(entropy, lambda dy, p: -dy * np.log(p), inputs=inputs).verdict == "pass"
    assert report_of(audit, entropy, lambda dy, p: -dy * p, inputs=inputs).verdict == "wrong"


def test_a_positive_definite_matrix_is_differentiated_symmetrically():
    def logdet(a):
        return 2 * np.log(np.diag(np.linalg.cholesky(a))).sum()

    options = {"inputs": {"a": positive_definite("n n")}, "max_examples": 30}
    assert audit(logdet, lambda dy, a: dy * np.linalg.inv(a), **options).set_aside < 3
    assert report_of(audit, logdet, lambda dy, a: dy / a, **options).verdict == "wrong"


def test_inputs_may_depend_on_each_other():
    def forward(x, kernel, target, total, k):
        assert len(x) > len(kernel) == 2 * k == total
        assert sorted(target.tolist())[-1] == target.sum() == 1
        return np.convolve(x, kernel, "valid")

    def backward(dy, x, kernel, target, total, k):
        return np.convolve(dy, kernel[::-1]), np.correlate(x, dy, "valid")[::-1]

    inputs = {
        "x": floats("n"),
        "kernel": floats("2*k"),
        "target": one_hot("classes"),
        "total": derived(lambda kernel: len(kernel)),
        "k": st.integers(1, 3),
    }
    assert audit(forward, backward, inputs=inputs, sizes={"n": ("2*k+1", None)}).set_aside == 0


def test_a_tie_across_blocks_is_reached():
    def backward(dy, x):
        dx = np.zeros(len(x))
        for start in range(0, len(x), 16):
            winner = start + x[start : start + 16].argmax()
            dx[winner] = dy * (x[winner] == x.max())
        return dx

    assert report_of(audit, lambda x: x.max(), backward, inputs=VECTOR).verdict == "wrong"


def test_two_axes_are_long_together():
    def backward(dy, x):
        dx = 2 * dy
        dx[16:, 16:] = 0
        return dx

    report = report_of(audit, lambda x: 2 * x, backward, inputs={"x": floats("n m")})
    assert report.counterexample.inputs["x"].shape == (17, 17)


def test_no_profile_of_the_users_changes_the_draws():
    before = sample(st.integers(), 5, seed=0)
    default = settings.get_profile("default")
    settings.register_profile("default", backend="hypothesis-urandom")
    try:
        assert sample(st.integers(), 5, seed=0) == before
    finally:
        settings.register_profile("default", default)


def test_an_audit_survives_a_hypothesis_without_the_private_names(monkeypatch):
    """A release that moved them would leave the modules that gradcheck looks in empty."""
    for module in ("configuration", "internal.constants_ast", "internal.conjecture.providers"):
        monkeypatch.setattr(
            drawing, "sys", SimpleNamespace(modules={**sys.modules, f"hypothesis.{module}": None})
        )
        assert audit(lambda x: 2 * x, lambda dy, x: 2 * dy, inputs=VECTOR).judged == 100


def test_hypothesis_finds_and_shrinks_what_no_explicit_recipe_reaches():
    def backward(dy, x):
        return dy * (0 if len(x) == 9 else 2)

    report = report_of(audit, lambda x: 2 * x, backward, inputs=VECTOR, max_examples=400)
    assert report.counterexample.inputs["x"].tolist() == [1] * 9


@quick
@given(recipes(["n", "m"], arrays=2))
def test_a_recipe_has_a_length_for_each_axis_and_a_regime_for_each_array(recipe):
    assert list(recipe.lengths) == ["n", "m"] and min(recipe.lengths.values()) >= 1
    assert len(recipe.regimes) == 2 and set(recipe.regimes) <= set(REGIMES)
