"""Run a function of arrays through an patcher."""

import numpy as np
import pytest

from gradcheck.precise import Dual, Multiprecision, Patcher

MP = Multiprecision(256)
SCREEN = Dual()
STEP_BITS = 100

in_both = pytest.mark.parametrize("arithmetic", [SCREEN, MP], ids=lambda a: a.name)


def run(arithmetic, function, x, direction=None, patcher=None):
    """The result and the observations."""
    x = np.asarray(x, getattr(x, "dtype", float))
    return (patcher or Patcher()).run(
        arithmetic,
        lambda: function(arithmetic.lift(x, direction, STEP_BITS)),
        lambda: function(x.copy()),
    )


def slope(arithmetic, function, x):
    """The derivative along a direction of ones."""
    ones = np.ones(np.shape(x))
    ahead, _ = run(arithmetic, function, x, ones)
    if arithmetic is SCREEN:
        return SCREEN.tangent(ahead)
    behind, _ = run(MP, function, x, -ones)
    return np.asarray((MP.elements(ahead) - MP.elements(behind)) * 2 ** (STEP_BITS - 1), float)
