"""What the comparison along one direction showed."""

import math
from dataclasses import dataclass
from typing import Literal

INACCURATE = "the forward loses digits here"
UNRESOLVED = "rounding hides the gradient"
NEGLIGIBLE = "the formula differs, but by no more than rounding would"
MICROSCOPIC = "the forward has another slope only for steps below its own tolerance"
OVERFLOW = "the true gradient overflows"
SINGULAR = "the true gradient is infinite or undefined"


@dataclass(frozen=True)
class Finding:
    outcome: Literal["agrees", "subgradient", "kink", "unjudged", "wrong", "unstable"]
    error: float = 0.0  # relative
    allowed: float = math.inf  # the absolute error that would still have agreed
    reason: str = ""
    at_tie: bool = False  # it agreed on one side, perhaps only because others stood still

    @property
    def is_fault(self) -> bool:
        return self.outcome in ("wrong", "unstable")

    @property
    def is_kink(self) -> bool:
        return self.outcome in ("subgradient", "kink")


KINK = Finding("kink", reason="on a kink")


def unjudged(reason: str) -> Finding:
    return Finding("unjudged", reason=reason)
