"""Each tolerance is needed: without it, some layer gets another verdict than it deserves."""

import math
from dataclasses import replace

import numpy as np
import pytest

from gradcheck import Spec, audit, floats
from gradcheck.model import tolerances
from gradcheck.report import WORST_FIRST
from tests.engine.layers import VECTOR, compiled, report_of
from tests.zoo.case import load


def dead_zone(width):
    def forward(x):
        return np.where(abs(x) < width, 1.0, np.exp(x))

    return Spec(forward, lambda dy, x: dy * np.exp(x), inputs={"x": floats("n", -5, 5)})


def offset(wrap):
    forward = wrap(lambda x: 1e14 + np.sin(x))
    return Spec(forward, lambda dy, x: 1.01 * dy * np.cos(x), inputs=VECTOR)


def cut_tail(x):
    def backward(dy, x):
        return dy * np.exp(-x * x) * -2 * x * (x < 2.5)

    return Spec(lambda x: np.exp(-x * x), backward, inputs={"x": np.array([x], "float16")})


def rounded_constant():
    """Right, but for a constant that its author rounded to three digits."""
    x = np.random.default_rng(0).standard_normal((150, 150)).astype("float16")
    return Spec(lambda x: x * 0.1236, lambda dy, x: dy * 0.124, inputs={"x": x})


_ROOT = Spec(lambda x: np.sqrt(x), lambda dy, x: dy / 2 / np.sqrt(x), inputs={"x": floats("n", 0)})
_COMPILED_SLIP = Spec(
    compiled(lambda x: np.sin(x)),
    lambda dy, x: dy * np.cos(x) * 2,
    inputs={"x": floats("n", -1, 1)},
)
_SLIVER = Spec(lambda x: np.sqrt(x - 990), lambda dy, x: dy / 2 / np.sqrt(x - 990), inputs=VECTOR)
_ZOO = {case.name: case.spec for each in ("core", "wide") for case in load(each, "numpy")}
_COMPILED_ELU = replace(_ZOO["elu"], forward=compiled(_ZOO["elu"].forward))

# For each tolerance: a value that takes it away, a layer, and the verdict that it then loses.
NEEDS = {
    "AGREEMENT": (dict.fromkeys(tolerances.AGREEMENT, 0.1), dead_zone(1e-12), "pass"),
    "MARGIN": (0.01, _COMPILED_ELU, "unstable"),
    "DWARFS": (1, offset(compiled), "inconclusive"),
    "BLIND": (1e9, offset(compiled), "inconclusive"),
    "NEGLIGIBLE": (1, cut_tail(3), "wrong"),
    "DIGITS_KEPT": (0, _ZOO["spread"], "unstable"),
    "CLEAR_KINK": (10, _ZOO["median"], "pass"),
    "ROUGH": (0, dead_zone(1e-12), "pass"),
    "BIAS": (0, rounded_constant(), "pass"),
    "ROW_BIAS": (0, rounded_constant(), "pass"),
    "DIVERGENCE": (math.inf, _ROOT, "pass"),
    "NEAR": (0, _COMPILED_SLIP, "wrong"),
    "ENOUGH": (0, _SLIVER, "inconclusive"),
}


@pytest.fixture
def fresh_precisions():
    yield tolerances.precision_of.cache_clear
    tolerances.precision_of.cache_clear()


@pytest.mark.parametrize("name", [name for name in vars(tolerances) if name.isupper()])
def test_a_verdict_needs_it(name, fresh_precisions, monkeypatch):
    without, spec, verdict = NEEDS[name]
    assert report_of(audit, spec, max_examples=50).verdict == verdict
    monkeypatch.setattr(tolerances, name, without)
    fresh_precisions()
    assert report_of(audit, spec, max_examples=50).verdict in set(WORST_FIRST) - {verdict}
