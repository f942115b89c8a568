"""What the comparison along one direction showed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from gradcheck.model.vectors import Direction
from gradcheck.report import Verdict


class Aside(StrEnum):
    """Why an example, or one direction of it, was not judged. Reports count examples by these."""

    FORWARD_RAISED = "the forward raised"
    NOT_FINITE = "the forward is not finite"
    EMPTY_OUTPUT = "the output is empty, or not floating-point"
    EMPTY_INPUTS = "the inputs are empty"
    NO_FLOATS = "no input is a float array. Pass an np.array, or declare floats(...)"
    ZERO_DY = "dy is zero, which makes any gradient zero"
    REFUSED = "the backward refuses this mode"
    NO_REFERENCE = "the reference raised, or is not finite"
    OUTDATED = "a stored example no longer fits the layer"
    NOT_MEANT = "the layer may not be meant for a row that is wholly masked"
    ON_BOUNDS = "every input lies on a bound"
    KINK = "on a kink"
    INACCURATE = "the forward loses digits here"
    UNRESOLVED = "rounding hides the gradient"
    NEGLIGIBLE = "the formula differs, but by no more than rounding would"
    OVERFLOW = "the true gradient overflows"
    SINGULAR = "the true gradient is infinite or undefined"


@dataclass(frozen=True)
class Finding:
    """The verdict along one direction."""

    verdict: Verdict
    error: float = 0.0  # relative
    allowed: float = math.inf  # the absolute error that would still have passed
    aside: Aside | None = None
    slip: str = ""  # a cause that the judge saw on its way
    at_kink: bool = False
    at_tie: bool = False  # it agreed on one side, perhaps only because others stood still
    direction: Direction = field(default_factory=dict)
    shares: Mapping[str, float] = field(default_factory=dict)  # of each gradient in the slope
    sensitivity: Mapping[str, float] = field(default_factory=dict)  # where no share gives it


KINK = Finding("inconclusive", aside=Aside.KINK, at_kink=True)
SUBGRADIENT = Finding("pass", at_kink=True)


def set_aside(why: Aside) -> Finding:
    return Finding("inconclusive", aside=why)
