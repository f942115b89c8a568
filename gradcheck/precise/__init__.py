"""Run unmodified NumPy code in another arithmetic.

An `Arithmetic` lifts arrays, `Lifted` sends every NumPy call on them to the table of
`OPERATIONS`, and the `Interpreter` reaches the calls that NumPy does not send, such as `np.zeros`.
"""

from gradcheck.precise import rules  # noqa: F401  (fills the table)
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.array import Lifted, constant
from gradcheck.precise.complexstep import ComplexStep
from gradcheck.precise.interpreter import Interpreter
from gradcheck.precise.multiprecision import Multiprecision
from gradcheck.precise.table import OPERATIONS
from gradcheck.precise.watch import (
    Leak,
    Observations,
    OverBudget,
    Unsupported,
    active,
    observations,
)

__all__ = [
    "OPERATIONS",
    "Arithmetic",
    "ComplexStep",
    "Interpreter",
    "Leak",
    "Lifted",
    "Multiprecision",
    "Observations",
    "OverBudget",
    "Unsupported",
    "active",
    "constant",
    "observations",
]
