"""A lifted array behaves as an ndarray does, and notes its dtypes and ties."""

import numbers

import numpy as np
import pytest

from gradcheck.precise import Leak, Lifted
from tests.precise.running import MP, SCREEN, in_both, run

X = np.array([[1.0, -2.0, 3.0], [0.5, 4.0, -1.5]])


@in_both
def test_views_share_storage_and_lift_does_not(arithmetic):
    values = X.copy()
    x = arithmetic.lift(values)
    x.T[0] += 1
    x.reshape(-1)[1] = x[1, 2]
    np.einsum("ii->i", x[:, 1:])[1] = 9
    assert arithmetic.lower(x).tolist() == [[2, -1.5, 3], [1.5, 4, 9]]
    assert np.array_equal(values, X)


@in_both
def test_a_scalar_is_immutable_and_detached(arithmetic):
    x = arithmetic.lift(X)
    first = kept = x[0, 0]
    first += 1
    x[0, 0] = 7
    assert [arithmetic.lower(v) for v in (first, kept, x[0, 0])] == [2, 1, 7]
    assert not np.iterable(kept)


@in_both
def test_a_zero_dimensional_array_is_mutable(arithmetic):
    alias = x = arithmetic.lift(np.array(1.0))
    x += 1
    assert arithmetic.lower(alias) == 2


@in_both
def test_it_passes_for_its_native_type(arithmetic):
    x = arithmetic.lift(X)
    assert isinstance(x, np.ndarray)
    assert isinstance(x, Lifted)
    assert isinstance(x[0, 0], float)
    assert isinstance(x[0, 0], numbers.Real)
    assert np.isscalar(x[0, 0])
    assert not isinstance(x.sum(), np.ndarray)


@in_both
def test_lift_keeps_a_transposed_layout(arithmetic):
    assert arithmetic.lift(X.T).strides == X.T.strides


@in_both
def test_another_librarys_tensor_handles_the_operator(arithmetic):
    class Tensor:
        def __rmul__(self, other):
            return "mine"

    assert arithmetic.lift(X) * Tensor() == "mine"


@in_both
def test_strides_that_leave_the_array_are_refused(arithmetic):
    with pytest.raises(Leak, match="outside"):
        run(arithmetic, lambda x: np.lib.stride_tricks.as_strided(x, (7,), (8,)), X)


def _stored(x):
    buffer = np.zeros(x.shape, np.float16)
    buffer[:] = x
    return buffer


@in_both
@pytest.mark.parametrize(
    ("function", "coarsest"),
    [
        (lambda x: x / 3, None),
        (lambda x: x * np.ones(3, np.float32) + np.zeros(3, np.float32), None),
        (lambda x: x.astype(np.float32).astype(float), np.float32),
        (lambda x: np.float32(x[0, 0]), np.float32),
        (lambda x: _stored(x.astype(np.float32)) + x, np.float16),
    ],
)
def test_the_coarsest_dtype_is_noted(arithmetic, function, coarsest):
    _, seen = run(arithmetic, function, X)
    assert seen.coarsest is coarsest or seen.coarsest == np.dtype(coarsest)


@in_both
def test_a_cast_does_not_round(arithmetic):
    y, _ = run(arithmetic, lambda x: (x / 3).astype(np.float16), X)
    assert y.dtype == np.float16
    assert np.array_equal(arithmetic.lower(y), X / 3)


@in_both
def test_bfloat16_follows_its_own_promotion(arithmetic):
    x = X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    for function in (np.tanh, lambda x: x * x, lambda x: x * 2, lambda x: x * np.float32(2)):
        y, _ = run(arithmetic, function, x)
        assert y.dtype == function(x).dtype
    assert run(arithmetic, np.tanh, x)[1].coarsest == x.dtype


@in_both
def test_a_python_float_is_rounded_as_numpy_rounds_it(arithmetic):
    x = np.array([0.1], np.float32)
    assert run(arithmetic, lambda x: x == 0.1, x)[0] == (x == 0.1)


TIED = np.array([2.0, 0.0, 2.0, 2.0, 0.5])
DECISIONS = [
    (lambda x: x > 0, 1),
    (lambda x: np.maximum(x, 2), 3),
    (abs, 1),
    (np.sign, 1),
    (lambda x: x.clip(0, 2), 4),
    (np.floor, 4),
    (np.ceil, 4),
    (np.trunc, 3),
    (np.rint, 1),
    (np.max, 3),
    (np.argmax, 3),
    (np.min, 0),
    (np.sort, 3),
    (np.median, 3),
    (lambda x: np.searchsorted([0.5, 1], x), 1),
    (lambda x: max(0, x[1]), 1),
    (lambda x: np.logaddexp(0, x), 0),
]


@in_both
@pytest.mark.parametrize(("function", "ties"), DECISIONS)
def test_ties_are_counted_in_pairs(arithmetic, function, ties):
    _, seen = run(arithmetic, function, TIED)
    assert (seen.ties, seen.split_ties) == (ties, 0)


@pytest.mark.parametrize(("function", "ties"), DECISIONS)
def test_a_direction_splits_ties_alike_in_both_arithmetics(function, ties):
    direction = np.array([1.0, -1.0, 3.0, -2.0, 1.0])
    (screened, seen), (judged, exact) = (run(a, function, TIED, direction) for a in (SCREEN, MP))
    assert (seen.ties, seen.split_ties, exact.ties) == (0, ties, 0)
    np.testing.assert_allclose(SCREEN.lower(screened), MP.lower(judged), atol=1e-15)


def test_the_screen_takes_one_sided_derivatives_at_a_tie():
    y, _ = run(SCREEN, lambda x: np.maximum(x, 0) + abs(x), [0, 0], [1.0, -1.0])
    assert SCREEN.tangent(y).tolist() == [2, 1]
