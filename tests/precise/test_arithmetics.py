"""The two arithmetics at the edges: poles, infinities, huge exponents and cancellation."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.special  # noqa: F401  (the originals of half the table)

from gradcheck.precise import OPERATIONS, Multiprecision, Unsupported, fixedpoint
from gradcheck.precise.multiprecision import QUICKER_IN_MPFR
from gradcheck.precise.smooth import FUNCTIONS
from gradcheck.precise.table import original
from tests.precise.running import MP, SCREEN, in_both, run, slope

EDGES = np.array([-np.inf, -800, -2, -1, -0.5, 0, 1e-300, 0.5, 1, 2, 800, np.inf, np.nan])
BINARY = ["maximum", "fmin", "less", "not_equal", "add"]
UNARY = ["absolute", "sign", "floor", "rint", "isinf", "isfinite", "sort", "max"]


def on_edges(name, arity):
    def function(x):
        call = OPERATIONS[name] if type(x) is not np.ndarray else original(name)
        return call(x) if arity == 1 else call(x[:, None], x)

    return function


@in_both
@pytest.mark.parametrize(
    ("name", "arity"),
    [(name, len(row.slopes)) for name, row in FUNCTIONS.items()]
    + [(f"numpy.{name}", 2) for name in BINARY]
    + [(f"numpy.{name}", 1) for name in UNARY],
)
def test_poles_and_infinities_are_numpys(arithmetic, name, arity):
    function = on_edges(name, arity)
    with np.errstate(all="ignore"):
        expected = function(EDGES)
        if name == "numpy.power" and arithmetic is MP:  # NumPy has two answers for (-inf) ** 0.5
            expected[0, EDGES == 0.5] = np.power(-np.inf, 0.5)
    y, _ = run(arithmetic, function, EDGES)
    np.testing.assert_allclose(arithmetic.lower(y), expected, rtol=1e-12, atol=1e-305)


@pytest.mark.parametrize("name", [name for name, row in FUNCTIONS.items() if len(row.slopes) == 1])
def test_slopes_keep_their_digits_in_the_tails(name):
    x = np.array([-25, -0.999999, -1e-9, 1e-9, 0.999999, 1.000001, 7, 25])
    with np.errstate(all="ignore"):
        x = x[np.isfinite(original(name)(x))]
    exact = slope(MP, original(name), x)
    np.testing.assert_allclose(slope(SCREEN, original(name), x), exact, rtol=1e-9, atol=1e-45)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_absurd_exponents_finish(name):
    def function(x):
        huge = np.exp(x)
        extremes = np.concatenate([huge, -huge, 1 / huge, -1 / huge, x])
        return on_edges(name, len(FUNCTIONS[name].slopes))(extremes)

    y, _ = run(MP, function, [700.0, 800.0, 1e18, 1e300])
    with np.errstate(all="ignore"):
        assert MP.lower(np.floor(y) + y.sum() + y @ y).shape == y.shape


@pytest.mark.parametrize(("name", "method"), QUICKER_IN_MPFR.items())
def test_mpfr_gives_mpmaths_digits(name, method):
    x = MP.lift(np.array([-0.7, 1e-30, 0.5, 3.0, 700.1]), np.ones(5), 100) / 3
    for got, argument in zip(MP.elements(OPERATIONS[name](x)), MP.elements(x)):
        assert abs(got / getattr(MP.context, method)(argument) - 1) < 2.0**-250


def test_a_number_past_float64_is_still_finite():
    y, _ = run(MP, lambda x: np.where(np.isfinite(np.exp(x)), np.log(np.exp(x)), 0), [800.0])
    assert MP.lower(y) == 800
    assert MP.lower(run(MP, lambda x: np.exp(np.exp(x)), [800.0])[0]) == np.inf


def test_lift_is_exact_and_leaves_mpmath_alone():
    before = mpmath.mp.prec
    (x,) = MP.elements(MP.lift(np.array([0.1]), np.array([3.0]), 100))
    assert Fraction(int(x.man)) * Fraction(2) ** int(x.exp) == Fraction(0.1) + Fraction(3, 2**100)
    assert mpmath.mp.prec == before
    assert Multiprecision(256).context is MP.context


@pytest.mark.parametrize(("size", "spread"), [(3, 0), (3, 700), (48, 0), (48, 60)], ids=str)
def test_products_are_exact_whatever_their_route(size, spread, monkeypatch):
    rng = np.random.default_rng(size)
    a, b = (
        np.exp(MP.lift(rng.uniform(-spread, spread + 1, (size, size)))) * rng.normal(size=size)
        for _ in range(2)
    )
    limbs, split = [], fixedpoint._split
    monkeypatch.setattr(fixedpoint, "_split", lambda x: limbs.append(x) or split(x))
    product = MP.elements(a @ b)
    assert bool(limbs) == (size > 3)
    for i, j in rng.integers(size, size=(20, 2)):
        exact = MP.context.fdot(a.data[i], b.data[:, j])
        assert abs(product[i, j] - exact) <= abs(exact) * 2.0**-250


@in_both
def test_a_large_convolution_matches_numpy(arithmetic):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(4, 12, 12)), rng.normal(size=(32, 4, 3, 3))

    def convolve(x):
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))
        return np.einsum("chwij,ocij->ohw", windows, w)

    np.testing.assert_allclose(slope(arithmetic, convolve, x), convolve(x * 0 + 1), atol=1e-13)


@pytest.mark.parametrize("bits", [128, 256, 640])
@pytest.mark.parametrize(
    "spectrum",
    [[1, 2, 3, 4], [1, 1, 1, 4], [0, 0, 2, 2], [1, 1 + 2e-6, 1 + 1e-9, 1.1], [0, 0, 0, 0]],
)
def test_decompositions_hold_to_the_last_bits_at_repeated_values(spectrum, bits):
    rng, arithmetic = np.random.default_rng(0), Multiprecision(bits)
    q = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    a = arithmetic.lift(q * spectrum @ q.T, rng.normal(size=(4, 4)), bits // 3)
    a = a + a.T
    (values, vectors), (u, sizes, vh) = np.linalg.eigh(a), np.linalg.svd(a)
    residuals = [vectors * values @ vectors.T - a, u * sizes @ vh - a]
    residuals += [x @ x.T - np.eye(4) for x in (vectors, u, vh)]
    assert abs(arithmetic.lower(residuals)).max() < 2.0 ** (24 - bits)


def test_the_screen_offers_no_tangent_at_repeated_values():
    assert np.isnan(slope(SCREEN, np.linalg.eigvalsh, np.eye(2))).all()
    assert np.isnan(slope(SCREEN, np.linalg.svdvals, np.ones((2, 2)))).all()
    assert run(MP, np.linalg.eigvalsh, np.eye(3))[1].ties == 3


def test_the_screen_does_not_cancel_to_the_same_wrong_zero():
    unstable = (np.exp(1e-17) - np.expm1(1e-17) / 1e-17) / 1e-17
    assert unstable == 0
    assert abs(slope(SCREEN, lambda x: np.expm1(x) / x, [1e-17])) > 1
    assert slope(MP, lambda x: np.expm1(x) / x, [1e-17]) == pytest.approx(0.5)


def test_the_screen_repeats_itself_exactly():
    assert len({slope(SCREEN, lambda x: np.tanh(x * x), [0.3]).item() for _ in range(3)}) == 1


def test_a_tiny_value_keeps_its_tangent():
    assert slope(SCREEN, lambda x: np.log(np.exp(x)), [-700.0]) == pytest.approx(1)


def test_a_masked_score_has_a_finite_tangent():
    def masked(x):
        return np.exp(np.where([True, False], x, -np.inf) / 2)

    assert slope(SCREEN, masked, [0.0, 1.0]) == pytest.approx([0.5, 0])


@pytest.mark.parametrize("function", [np.fft.rfft, lambda x: x * 1j, lambda x: x.astype(complex)])
def test_the_screen_refuses_complex_numbers(function):
    with pytest.raises(Unsupported, match="complex"):
        run(SCREEN, function, [1.0, 2.0])
