"""Each rule agrees with the function that it replaces, and so do its derivatives."""

import copy
import math
import zlib

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

from gradcheck.precise import (
    OPERATIONS,
    Dual,
    Lifted,
    Multiprecision,
    Patcher,
    Unsupported,
)
from gradcheck.precise.table import original
from tests.precise.cases import CASES, IDIOMS, after, variables

CALLS = [
    (f"{module}.{name}", expression)
    for module, cases in CASES.items()
    for names, expressions in cases.items()
    for name in names.split()
    for expression in expressions
]
NAMES = sorted({name for name, _ in CALLS})
STEP_BITS = 80
MP = Multiprecision(256)


def leaves(result):
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


class NativeRun:
    """One expression at one random point."""

    def __init__(self, name, expression, seed, dtype):
        rng = np.random.default_rng([seed, zlib.crc32(expression.encode())])
        m, n = rng.integers(2, 5, 2).tolist()
        self.values = variables(rng, m, n, dtype)
        self.direction = {key: rng.normal(size=v.shape) for key, v in self.values.items()}
        self.patcher = Patcher()
        names = {"np": np, "math": math, "copy": copy, "norm": scipy.stats.norm, "after": after}
        self.function = eval(
            f"lambda {', '.join(self.values)}: ({expression})",
            {**names, "f": original(name), "m": m, "n": n},
        )

    def call(self, make):
        return leaves(
            self.function(*(make(v, self.direction[k])[()] for k, v in self.values.items()))
        )

    def native(self, step=0.0):
        return self.call(lambda value, direction: np.array(value + step * direction, value.dtype))

    def precise(self, arithmetic, sign=1):
        def body():
            return self.call(lambda value, d: arithmetic.lift(value, sign * d, STEP_BITS))

        return self.patcher.run(arithmetic, body, self.native)[0]


def assert_same(results, expected, arithmetic, tolerance):
    assert len(results) == len(expected)
    for got, want in zip(results, expected):
        if isinstance(want, np.dtype):
            assert got == want
            continue
        assert np.shape(got) == np.shape(want)
        assert getattr(got, "dtype", np.asarray(want).dtype) == np.asarray(want).dtype
        if isinstance(got, Lifted):
            assert got.data.dtype == arithmetic.storage
            numbers = (MP.context.mpf, MP.context.mpc, complex)
            assert all(isinstance(element, numbers) for element in got.data.flat)
        if np.asarray(want).dtype == np.float32:
            tolerance = max(tolerance, 1e-6)
        np.testing.assert_allclose(arithmetic.lower(got), want, tolerance, tolerance)


def check_values_and_slopes(trial):
    expected, ahead, behind = trial.native(), trial.precise(MP), trial.precise(MP, -1)
    assert_same(ahead, expected, MP, 1e-11)
    floating = [i for i, leaf in enumerate(ahead) if isinstance(leaf, Lifted)]
    slopes = {
        i: np.asarray(
            (MP.elements(ahead[i]) - MP.elements(behind[i])) * 2 ** (STEP_BITS - 1), complex
        )
        for i in floating
    }
    # A native difference is coarse, but a rule that dropped the step would miss it entirely.
    above, below = trial.native(1e-6), trial.native(-1e-6)
    for i, slope in slopes.items():
        if ahead[i].dtype != np.float32:
            np.testing.assert_allclose(slope, np.subtract(above[i], below[i]) / 2e-6, 1e-4, 1e-4)
    screen = Dual()
    try:
        screened = trial.precise(screen)
    except Unsupported as refusal:
        assert "complex numbers" in str(refusal)
        return
    assert_same(screened, expected, screen, 1e-11)
    for i, slope in slopes.items():
        finite = np.isfinite(expected[i])
        np.testing.assert_allclose(screen.tangent(screened[i])[finite], slope[finite], 1e-11, 1e-11)


def check(name, expression):
    try:
        with np.errstate(all="ignore"):
            for seed in range(2):
                check_values_and_slopes(NativeRun(name, expression, seed, np.float64))
            single = NativeRun(name, expression, 0, np.float32)
            assert_same(single.precise(MP), single.native(), MP, 2e-3)
    except Exception as failure:
        failure.add_note(f"in {expression}")
        raise


def test_every_rule_has_a_case():
    assert set(NAMES) == set(OPERATIONS)


@pytest.mark.parametrize("name", NAMES)
def test_rule_agrees_with_its_original(name):
    if original(name) is None and name.startswith("numpy") and "ufunc" not in name:
        pytest.skip("newer than this NumPy")
    for key, expression in CALLS:
        if key == name:
            check(name, expression)


@pytest.mark.parametrize("expression", IDIOMS)
def test_idiom_agrees_with_numpy(expression):
    check("", expression)


@pytest.mark.parametrize(
    "faulty",
    [
        lambda x: np.sin(x) * (1 + 1e-9),
        lambda x: np.sin(x).astype(np.float32),
        lambda x: np.sin(x)[None],
        lambda x: x.arithmetic.constant(np.sin(x.rounded())),
    ],
    ids=["value", "dtype", "shape", "dropped step"],
)
def test_a_faulty_rule_is_caught(monkeypatch, faulty):
    monkeypatch.setitem(OPERATIONS, "numpy.cos", lambda x: faulty(x + math.pi / 2))
    with pytest.raises(AssertionError):
        check("numpy.cos", "f(x)")
