"""The gradients of one example against the truth, one direction at a time."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gradcheck.judge import allowance
from gradcheck.judge.allowance import longest
from gradcheck.judge.directions import signed
from gradcheck.judge.panel import Panel
from gradcheck.judge.trial import try_gradients
from gradcheck.layer import Array
from gradcheck.oracle.point import NO_CLAIM, Claim, Direction, Point, Slope, norm

INACCURATE = "the forward loses digits here, or is random"
UNRESOLVED = "rounding hides the gradient"
NEGLIGIBLE = "the formula differs, but by no more than rounding would"
OVERFLOW = "the true gradient overflows"
SINGULAR = "the true gradient is infinite or undefined"
KINKED = "on a kink"

BLIND = 0.1  # a comparison that allows this relative error shows nothing


@dataclass(frozen=True)
class Finding:
    """What one direction showed."""

    outcome: Literal["agrees", "subgradient", "kink", "unjudged", "wrong", "unstable"]
    error: float = 0.0  # relative
    allowed: float = math.inf  # the absolute error that would still have agreed
    reason: str = ""
    splits_ties: bool = False  # it agreed on one side, perhaps only because the others stood still

    @property
    def is_fault(self) -> bool:
        return self.outcome in ("wrong", "unstable")

    @property
    def is_kink(self) -> bool:
        return self.outcome in ("subgradient", "kink")


KINK = Finding("kink", reason=KINKED)


def claim_of(gradients: Mapping[str, Array], direction: Direction) -> Claim:
    terms = [gradients[name] * part for name, part in direction.items()]
    value = sum(float(part.sum()) for part in terms)
    return Claim(value, max(math.hypot(*map(norm, terms)), abs(value)))


class Comparison:
    def __init__(self, panel: Panel, gradients: Mapping[str, Array], rtol: float) -> None:
        self.panel, self.point = panel, panel.point
        self.gradients = gradients
        self.rtol = rtol

    def clear_agreement(self, direction: Direction, claim: Claim) -> Finding | None:
        """Agreement that needs no excuse, by the quickest oracle that runs."""
        if (slope := self.panel.screened(direction, claim)) is not None:
            return self._screen(claim, slope)
        slope = self.panel.slope(direction, claim)
        return self._agreement(direction, claim, slope) if self._forward_is_accurate() else None

    def along(self, direction: Direction, inward: bool = False, at_kink: bool = False) -> Finding:
        """`at_kink` says that the example is known to lie on a kink."""
        claim = claim_of(self.gradients, direction)
        screened = self.panel.screened(direction, claim, inward)
        if screened and (
            finding := self._screen(claim, screened) or self._clear_kink(claim, screened)
        ):
            return finding
        slope = self.panel.slope(direction, claim, inward)
        if not self._forward_is_accurate():
            return Finding("unjudged", reason=INACCURATE)
        if finding := self._without_fault(direction, claim, slope):
            return finding
        seconded = screened and abs(screened.right - slope.right) < slope.miss(claim.value) / 100
        if not seconded and (firm := self.panel.confirm(direction, claim, inward, slope)) != slope:
            slope = firm
            if finding := self._without_fault(direction, claim, slope):
                return finding
        if (
            not self._is_kink(claim, slope)
            and self._breaks_a_tie(direction, claim, slope)
            and (
                inward
                or at_kink
                or self._is_odd_kink(direction, slope)
                or self._is_smooth_by_chance(direction)
            )
        ):
            return KINK
        return self._accusation(direction, claim, slope)

    def non_finite(self, direction: Direction, inward: bool) -> Finding:
        """A NaN or infinite gradient is a fault wherever the true one is an ordinary number."""
        slope = self.panel.confirm(direction, NO_CLAIM, inward)
        if not slope.is_finite:
            return Finding("unjudged", reason=SINGULAR)
        if not self._forward_is_accurate():
            return Finding("unjudged", reason=INACCURATE)
        sizes = (abs(slope.left), abs(slope.right), self.point.output_size)
        if max(sizes) > self.panel.precision.largest / 64:
            return Finding("unjudged", reason=OVERFLOW)
        return Finding("unstable", math.inf)

    def _screen(self, claim: Claim, slope: Slope) -> Finding | None:
        """Stricter than the judge, so that it passes nothing that the judge would fail."""
        precision, miss = self.panel.precision, slope.miss(claim.value)
        if miss <= (precision.agreement / 4 + self.rtol) * claim.size and (
            self.panel.forward_error <= precision.stability
        ):
            allowed = (precision.agreement + self.rtol) * claim.size + 4 * miss
            return Finding(
                "agrees", miss / claim.size if miss else 0.0, allowed, "", bool(slope.split_ties)
            )
        return None

    def _clear_kink(self, claim: Claim, slope: Slope) -> Finding | None:
        if slope.gap > 1e-6 * _scale(claim, slope) and self._is_kink(claim, slope):
            return self._at_kink(claim, slope)
        return None

    def _without_fault(self, direction: Direction, claim: Claim, slope: Slope) -> Finding | None:
        if not slope.is_finite:
            return KINK
        if finding := self._agreement(direction, claim, slope):
            return finding
        if not self._is_kink(claim, slope):
            return self._rounding(direction, claim, slope)
        return self._at_kink(claim, slope) or (self._rounding(direction, claim, slope) and KINK)

    def _agreement(self, direction: Direction, claim: Claim, slope: Slope) -> Finding | None:
        miss, allowed = slope.miss(claim.value), self._tolerance(claim, slope)
        if not (slope.is_finite and miss <= allowed):
            return None
        if self.panel.backward_is_opaque():  # then `_rounding` would excuse this much more
            allowed += 2 * self.panel.precision.agreement * self._output_terms(direction)
            if self._is_blind(direction, claim, slope, allowed):
                return Finding("unjudged", reason=UNRESOLVED)
        error = (
            miss / max(_scale(claim, slope), slope.error / self.panel.precision.agreement)
            if miss
            else 0.0
        )
        return Finding("agrees", error, allowed + 4 * miss, "", bool(slope.split_ties))

    def _at_kink(self, claim: Claim, slope: Slope) -> Finding | None:
        """One kink bounds the chain rule by its two slopes. Several bound nothing."""
        if slope.split_ties != 1:
            return KINK
        if slope.distance(claim.value) <= self._tolerance(claim, slope):
            return Finding("subgradient")
        return None

    def _rounding(self, direction: Direction, claim: Claim, slope: Slope) -> Finding | None:
        """Agreement to within the rounding of the terms, which may dwarf the gradient."""
        precision = self.panel.precision
        miss, allowed = slope.distance(claim.value), self._tolerance(claim, slope)
        formula_allowed = self._formula_agrees(direction, slope)
        if formula_allowed is None and self.panel.exact_gradients is not None:
            return self._approximation(direction, claim, slope)
        relative = precision.agreement if formula_allowed is None else precision.stability
        relative *= max(1, self.panel.forward_error / precision.epsilon)
        sizes = (
            _scale(claim, slope) + term for term in itertools.chain([0], self._terms(direction))
        )
        # A backward may reuse the rounded output, but that cannot cost it the whole slope.
        from_output = relative * self._output_terms(direction)
        nudge = max(precision.agreement / 4, precision.epsilon)
        excuses = itertools.chain(
            ((relative + self.rtol) * size + min(from_output, BLIND * size) for size in sizes),
            [precision.smallest / precision.epsilon * longest(direction)],
            self._input_rounding(direction, claim, slope, nudge, quick=False),
        )
        if (excuse := _first_at_least(miss - allowed, excuses)) is None:
            return None
        allowed += excuse
        if formula_allowed is None and self._is_blind(direction, claim, slope, allowed):
            return Finding("unjudged", reason=UNRESOLVED)
        error = miss / allowed * (precision.agreement + self.rtol)
        return Finding(
            "agrees", min(error, miss / _scale(claim, slope)), formula_allowed or allowed
        )

    def _terms(self, direction: Direction) -> Iterator[float]:
        """Estimates of the terms that the gradient is made of, the cheapest first."""
        yield self._largest_gradient * longest(direction)
        eps = self.panel.precision.epsilon
        yield from allowance.nearby_slopes(self.point, direction, eps)
        # An input with no effect, such as a bias before centring, shares the terms of another.
        for name, x in self.point.values.items():
            if name not in direction and x.size:
                other = {name: signed(x.shape, self.point.example.seed) * longest(direction)}
                yield from allowance.nearby_slopes(self.point, other, eps)

    def _formula_agrees(self, direction: Direction, slope: Slope) -> float | None:
        """The error allowed to the backward in high precision, if it stays within that."""
        if (exact := self.panel.exact_gradients) is None:
            return None
        claim = claim_of(exact, direction)
        # Its constants are still rounded, which costs about as much as the native run's rounding.
        noise = claim_of(
            {name: self.gradients[name] - exact[name] for name in direction}, direction
        )
        allowed = self._tolerance(claim, slope) + 4 * noise.size
        return allowed if slope.distance(claim.value) <= allowed else None

    def _approximation(self, direction: Direction, claim: Claim, slope: Slope) -> Finding | None:
        """A formula that differs by no more than the user's `rtol` of the slopes nearby."""
        if self.rtol:
            nearby = allowance.nearby_slopes(self.point, direction, self.panel.precision.epsilon)
            miss = slope.distance(claim.value)
            if (scale := _first_at_least(miss / self.rtol, nearby)) is not None:
                return Finding("agrees", miss / scale, self.rtol * scale)
        return None

    def _accusation(self, direction: Direction, claim: Claim, slope: Slope) -> Finding:
        precision, miss = self.panel.precision, slope.distance(claim.value)
        error = miss / _scale(claim, slope)
        if self.panel.exact_gradients is None:
            return Finding("wrong", error)
        if self._formula_agrees(direction, slope) is not None:
            if narrowing := self.panel.narrowing:
                return Finding("wrong", error, reason=f"the backward rounds through {narrowing}")
            return Finding("unstable", error)
        # A clip far out in a tail, or a rounded constant, changes the formula but no result.
        nudge = min(8 * precision.epsilon, precision.agreement / 2)
        excuses = itertools.chain(
            (precision.agreement * term for term in self._terms(direction)),
            self._input_rounding(direction, claim, slope, nudge, quick=True),
        )
        if _first_at_least(miss - self._tolerance(claim, slope), excuses) is not None:
            return Finding("unjudged", reason=NEGLIGIBLE)
        return Finding("wrong", error)

    def _input_rounding(
        self, direction: Direction, claim: Claim, slope: Slope, nudge: float, quick: bool
    ) -> Iterable[float]:
        def slope_at(point: Point) -> Slope:
            return self.panel.elsewhere(point, direction, claim, quick)

        return allowance.input_rounding(self.point, slope, slope_at, nudge, absolute=not quick)

    def _breaks_a_tie(self, direction: Direction, claim: Claim, slope: Slope) -> bool:
        if slope.split_ties is not None:
            return slope.split_ties > 0
        # Ties within compiled code are out of sight, but the backward jumps at them.
        step = math.sqrt(self.panel.precision.epsilon) / longest(direction)
        for size in (step, -step):
            moved = self.point.stepped({name: size * part for name, part in direction.items()})
            gradients = try_gradients(self.panel.layer, moved, tuple(direction))
            jump = abs(claim_of(gradients, direction).value - claim.value) if gradients else 0
            if jump > max(
                slope.miss(claim.value) / 4, 1e3 * step * longest(direction) * claim.size
            ):
                return True
        return False

    def _is_odd_kink(self, direction: Direction, slope: Slope) -> bool:
        """A median has one slope along each line through a tie, yet those slopes do not add up."""
        for seed in range(1, 5):
            share = {
                k: v * signed(v.shape, self.point.example.seed + seed) for k, v in direction.items()
            }
            rest = {name: direction[name] - part for name, part in share.items()}
            parts = [
                self.panel.elsewhere(self.point, v, NO_CLAIM, quick=True) for v in (share, rest)
            ]
            noise = sum(1e-6 * abs(s.right) + 4 * s.error for s in (slope, *parts))
            if abs(parts[0].right + parts[1].right - slope.right) > noise:
                return True
        return False

    def _is_smooth_by_chance(self, direction: Direction) -> bool:
        """Whether kinks cancel only for these very weights, as they can in a ReLU network."""
        for index, (name, values) in enumerate(self.point.values.items()):
            factors = signed(values.shape, self.point.example.seed + index) / 1.5
            for sign in (1, -1):
                twin = self.point.at(self.point.stepped({name: values * (sign * factors - 1)}))
                slope = self.panel.elsewhere(twin, direction, NO_CLAIM, quick=True)
                if slope.gap > 1e-6 * _scale(NO_CLAIM, slope) + 4 * slope.error:
                    return True
        return False

    def _is_kink(self, claim: Claim, slope: Slope) -> bool:
        return slope.gap > self.panel.precision.agreement * _scale(claim, slope) + 4 * slope.error

    def _is_blind(self, direction: Direction, claim: Claim, slope: Slope, allowed: float) -> bool:
        """A gradient of zero is seen well enough if it is tiny beside the other gradients."""
        seen = max(_scale(claim, slope), self._largest_gradient * longest(direction))
        return allowed > (BLIND + 2 * self.rtol) * seen > 0

    def _tolerance(self, claim: Claim, slope: Slope) -> float:
        precision = self.panel.precision
        underflow = precision.smallest * precision.agreement
        return (
            (precision.agreement + self.rtol) * _scale(claim, slope) + 4 * slope.error + underflow
        )

    def _output_terms(self, direction: Direction) -> float:
        return self.point.output_size * longest(direction)

    def _forward_is_accurate(self) -> bool:
        return self.panel.forward_error <= math.sqrt(self.panel.precision.epsilon)

    @cached_property
    def _largest_gradient(self) -> float:
        return max(map(norm, self.gradients.values()))


def _scale(claim: Claim, slope: Slope) -> float:
    return max(claim.size, abs(slope.left), abs(slope.right))


def _first_at_least(needed: float, candidates: Iterable[float]) -> float | None:
    return next((candidate for candidate in candidates if candidate >= needed), None)
