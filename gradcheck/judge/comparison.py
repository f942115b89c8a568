"""The gradients of one example against the truth, one direction at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from gradcheck.judge import rounding, ties
from gradcheck.judge.finding import INACCURATE, KINK, OVERFLOW, SINGULAR, Finding, unjudged
from gradcheck.judge.panel import Panel
from gradcheck.judge.reading import Reading, claim_of
from gradcheck.layer import Array
from gradcheck.oracle.point import NO_CLAIM, Claim, Direction, Slope


@dataclass(frozen=True)
class Comparison:
    panel: Panel
    gradients: Mapping[str, Array]
    rtol: float

    def clear_agreement(self, direction: Direction, claim: Claim) -> Finding | None:
        """Agreement that needs no excuse, by the quickest oracle that runs."""
        if slope := self.panel.screened(direction, claim):
            return _screen(self._reading(direction, claim, slope))
        reading = self._reading(direction, claim, self.panel.slope(direction, claim))
        return rounding.agreement(reading) if self.panel.forward_is_accurate else None

    def along(
        self,
        direction: Direction,
        claim: Claim | None = None,
        *,
        inward: bool = False,
        at_kink: bool = False,
    ) -> Finding:
        """`inward` steps only forwards, from a bound. `at_kink` says that a kink is known."""
        panel, claim = self.panel, claim or claim_of(self.gradients, direction)
        if screened := panel.screened(direction, claim, inward):
            reading = self._reading(direction, claim, screened)
            if finding := _screen(reading) or _clear_kink(reading):
                return finding
        reading = self._reading(direction, claim, panel.slope(direction, claim, inward))
        if not panel.forward_is_accurate:
            return unjudged(INACCURATE)
        if finding := _without_fault(reading):
            return finding
        # An accusation needs a second opinion: the screen's, or that of another step size.
        if not (screened and abs(screened.right - reading.slope.right) < reading.miss / 100):
            firm = panel.confirm(direction, claim, inward, reading.slope)
            if firm != reading.slope:
                reading = self._reading(direction, claim, firm)
                if finding := _without_fault(reading):
                    return finding
        looks_smooth_at_a_tie = not reading.is_kink and ties.breaks_a_tie(reading)
        if looks_smooth_at_a_tie and (inward or at_kink or ties.hides_a_kink(reading)):
            return KINK
        return rounding.accusation(reading)

    def non_finite(self, direction: Direction, inward: bool) -> Finding:
        """A NaN or infinite gradient is a fault wherever the true one is an ordinary number."""
        slope = self.panel.confirm(direction, NO_CLAIM, inward)
        if not slope.is_finite:
            return unjudged(SINGULAR)
        if not self.panel.forward_is_accurate:
            return unjudged(INACCURATE)
        sizes = (abs(slope.left), abs(slope.right), self.panel.point.output_size)
        if max(sizes) > self.panel.precision.largest / 64:
            return unjudged(OVERFLOW)
        return Finding("unstable", math.inf)

    def _reading(self, direction: Direction, claim: Claim, slope: Slope) -> Reading:
        return Reading(self.panel, self.gradients, self.rtol, direction, claim, slope)


def _screen(reading: Reading) -> Finding | None:
    """Stricter than the judge, so that it passes nothing that the judge would fail."""
    precision, miss, size = reading.panel.precision, reading.miss, reading.claim.size
    is_close = miss <= (precision.agreement / 4 + reading.rtol) * size
    if not (is_close and reading.panel.forward_error <= precision.stability):
        return None
    allowed = (precision.agreement + reading.rtol) * size + 4 * miss
    return Finding("agrees", miss and miss / size, allowed, at_tie=bool(reading.slope.split_ties))


def _clear_kink(reading: Reading) -> Finding | None:
    is_clear = reading.is_kink and reading.slope.gap > 1e-6 * reading.scale
    return _at_kink(reading) if is_clear else None


def _without_fault(reading: Reading) -> Finding | None:
    if not reading.slope.is_finite:
        return KINK
    if finding := rounding.agreement(reading):
        return finding
    if not reading.is_kink:
        return rounding.excuse(reading)
    return _at_kink(reading) or (rounding.excuse(reading) and KINK)


def _at_kink(reading: Reading) -> Finding | None:
    """One kink bounds the chain rule by its two slopes. Several bound nothing."""
    reading.panel.history.has_kinks = True
    if reading.slope.split_ties != 1:
        return KINK
    return Finding("subgradient") if reading.excess <= reading.tolerance else None
