"""Every tolerance that bears on a verdict. docs/verdicts.md gives the model that they enter.

Each has a case in tests/engine/test_tolerances.py whose result changes if it does.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gradcheck.model.dtypes import epsilon, limits

# Roundings of the terms within which two slopes are the same. Wide types can spare enough for long
# sums in any order. In narrow types, each further rounding would hide a visible error.
AGREEMENT = {"float64": 1000, "float32": 30, "float16": 4, "bfloat16": 2}

# An error that was estimated from a few samples is taken this many times. A formula that is known
# to be right gets this many times the roundings.
MARGIN = 4

# One quantity is out of the reach of another's noise when it is this many times larger.
DWARFS = 100

# A comparison that would allow this relative error shows nothing, and is set aside.
BLIND = 0.1

# A formula may differ by this share of the slopes nearby, at most, and not be called wrong. Without
# the cap, the rounding of a narrow type would excuse a missing tail.
NEGLIGIBLE = 1e-4

# The share of its digits that a forward must keep, or the precise run may be of another function.
DIGITS_KEPT = 0.5

# Left and right slopes further apart than this, relatively, make a kink even in float64 runs.
CLEAR_KINK = 1e-6

# Jumps of up to this share of the output are a solver's tolerance. Larger ones are its function.
ROUGH = 1e-4

# A formula in a narrow type may be off by this much throughout, as its rounded constants put it.
BIAS = 0.005

# And by this much in one row. Honest rows stay within 1.5% in bfloat16.
ROW_BIAS = 0.04

# A difference quotient that grows by this factor as its step shrinks has no limit.
DIVERGENCE = 1.5

# Richardson steps longer than this may jump over whatever the backward sees.
NEAR = 0.05

# The share of its examples that an audit must judge, overall and for each gradient, to pass.
ENOUGH = 0.1


class Precision(NamedTuple):
    """The tolerances for one dtype, as relative errors."""

    epsilon: float
    agreement: float
    stability: float  # for a backward whose formula is known to be right
    smallest: float  # the smallest normal number
    largest: float

    @property
    def underflow(self) -> float:
        """A result below this may have passed through a subnormal number."""
        return self.smallest / self.epsilon


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> Precision:
    eps, info, name = epsilon(dtype), limits(dtype), dtype.name
    return Precision(
        eps,
        AGREEMENT[name] * eps,
        MARGIN * AGREEMENT[name] * eps,
        float(info.tiny),
        float(info.max),
    )
