"""Run unmodified NumPy code in another arithmetic.

An `Arithmetic` lifts arrays, `Lifted` sends every NumPy call on them to the table of
`OPERATIONS`, and the `Patcher` reaches the calls that NumPy does not send, such as `np.zeros`.
"""

from gradcheck.precise import rules  # noqa: F401  (fills the table)
from gradcheck.precise.arithmetic import Arithmetic
from gradcheck.precise.array import Lifted, constant
from gradcheck.precise.dual import Dual
from gradcheck.precise.multiprecision import Multiprecision
from gradcheck.precise.noisy import Noisy
from gradcheck.precise.patcher import Patcher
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
    "Dual",
    "Leak",
    "Lifted",
    "Multiprecision",
    "Noisy",
    "Observations",
    "OverBudget",
    "Patcher",
    "Unsupported",
    "active",
    "constant",
    "observations",
]
