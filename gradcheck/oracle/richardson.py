"""Extrapolated differences of native runs, for forwards that cannot run in mpmath."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gradcheck.model import running, tolerances
from gradcheck.model.dtypes import coarsest, epsilon
from gradcheck.model.layer import Array
from gradcheck.model.tolerances import precision_of
from gradcheck.model.vectors import Direction, dot
from gradcheck.oracle.point import Differentiator, Point
from gradcheck.oracle.slope import NO_SLOPE, Claim, Slope

HALVINGS = 70
FEWEST_LEVELS = 6  # that an extrapolation needs to settle


class Estimate(NamedTuple):
    value: float
    error: float


class Level(NamedTuple):
    """What one step size shows."""

    central: Estimate
    gap: Estimate  # between the right slope and the left
    noise: float
    reach: float  # how far the step moves an input


class Extrapolation:
    """Neville's table for a step that halves, cancelling one power of it in each column."""

    def __init__(self, powers: tuple[int, ...]) -> None:
        self.powers = powers
        self.row: list[float] = []
        self.changes = [math.inf]

    def add(self, value: float) -> Estimate:
        row = [value]
        for above, power in zip(self.row, self.powers):
            row.append(row[-1] + (row[-1] - above) / (2**power - 1))
        self.changes.append(abs(row[-1] - self.row[-1]) if self.row else math.inf)
        self.row = row
        return Estimate(row[-1], max(self.changes[-2:]))  # one small change may be luck


class Richardson(Differentiator):
    name = "richardson"

    def __init__(self, point: Point) -> None:
        super().__init__(point)
        # Many low-precision forwards also take float64, which makes far better differences.
        self._example = point.example
        wide = replace(point.example, inputs={**point.example.inputs, **point.values})
        outputs = running.try_forward(point.layer, wide)
        if outputs is None or not self._resembles_native(outputs):
            outputs = running.try_forward(point.layer, point.example) or point.outputs
        else:
            self._example = wide
        self.outputs = [np.asarray(y, float) for y in outputs]
        self.seen.coarsest = coarsest(map(_apparent_dtype, outputs))
        steps = (self._example.inputs[name].dtype for name in point.domains)
        self.roughness = 0.0  # the forward's own error in <dy, forward>, beyond its rounding
        self._epsilon = epsilon(coarsest([self.seen.coarsest, *steps]))

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        if inward:
            return NO_SLOPE
        margin, converged = tolerances.MARGIN, list[Level]()
        for level in self._levels(direction, claim):
            central, gap, noise, reach = level
            scale = max(claim.size, abs(central.value), abs(gap.value))
            rounding = margin**2 * noise  # extrapolation amplifies the noise
            if central.error > max(scale / tolerances.DWARFS, rounding):
                continue
            converged.append(level)
            floor = max(precision_of(np.dtype(float)).stability * scale, rounding / 2)
            least = min(earlier.central.error for earlier in converged)
            is_at_its_best = central.error <= min(floor, margin * least)
            if is_at_its_best and abs(central.value - claim.value) <= 2 * central.error:
                return Slope(central.value, central.value, central.error)
            if abs(gap.value) > tolerances.DWARFS * gap.error:
                return _slope(central, gap)
            is_short = reach * tolerances.DWARFS < tolerances.NEAR
            if noise * (tolerances.DWARFS if is_short else 1) > scale:
                break
        return _best([level for level in converged if level.reach <= tolerances.NEAR])

    def glance(self, direction: Direction, reach: float = 2.0**-16) -> float:
        """One central difference, with no measure of its error. NaN if it leaves the domain."""
        step = reach / max(np.abs(part).max() for part in direction.values())
        above, below = self._change(direction, step), self._change(direction, -step)
        return math.nan if above is None or below is None else (above - below) / (2 * step)

    def _levels(self, direction: Direction, claim: Claim, inward: bool = False) -> Iterator[Level]:
        values = self.point.values
        longest = max(np.abs(v).max() for v in direction.values())
        extent = max(np.abs(values[k]).max(initial=0, where=v != 0) for k, v in direction.items())
        reach = max(
            np.abs(values[k][v != 0] / v[v != 0]).max(initial=0) for k, v in direction.items()
        )
        rounding = self._epsilon * (self.point.output_size + claim.size * reach) + self.roughness
        first = 2.0 ** (math.frexp(max(extent, 1) / longest)[1] - 4)
        centrals = Extrapolation((1, 2, 3, 4) if inward else (2, 4, 6))
        gaps, has_moved = Extrapolation((1, 2, 3, 5)), False
        for step in first * 0.5 ** np.arange(HALVINGS):
            above = self._change(direction, step)
            below = above and -above if inward else self._change(direction, -step)
            if above is None or below is None:
                centrals, gaps = Extrapolation(centrals.powers), Extrapolation(gaps.powers)
                continue
            if has_moved and above == below == 0:  # the step is lost in the forward's rounding
                return
            has_moved = has_moved or above != 0 or below != 0
            noise = rounding / step
            central, gap = (
                centrals.add((above - below) / 2 / step),
                gaps.add((above + below) / step),
            )
            yield Level(
                Estimate(central.value, central.error + noise),
                Estimate(gap.value, gap.error + 4 * noise),
                noise,
                step * longest,
            )

    def _change(self, direction: Direction, step: float) -> float | None:
        """The change in <dy, forward>, or None if the step leaves the domain."""
        inputs = dict(self._example.inputs)
        for name, part in direction.items():
            inputs[name] = np.asarray(self.point.values[name] + step * part, inputs[name].dtype)
            if not self.point.domains[name].admits(np.asarray(inputs[name], float)):
                return None
        outputs = self.point.nearby_outputs(replace(self._example, inputs=inputs))
        if outputs is None:
            return None
        return sum(dot(dy, y - y0) for dy, y, y0 in zip(self.point.dy, outputs, self.outputs))

    def _resembles_native(self, outputs: list[Array]) -> bool:
        point = self.point
        return point.fits(outputs) and (
            point.weigh(np.asarray(y, float) - y0 for y, y0 in zip(outputs, point.outputs))
            <= tolerances.BLIND * point.output_size
        )


def _best(levels: list[Level]) -> Slope:
    """The slope that these converged levels agree on."""
    if not levels:
        return NO_SLOPE
    central = min((level.central for level in levels), key=lambda estimate: estimate.error)
    gap = min((level.gap for level in levels), key=lambda estimate: estimate.error)
    if gap.error > max(tolerances.BLIND * abs(central.value), tolerances.DWARFS * central.error):
        return NO_SLOPE  # the two sides never settled, as at a pole
    # Steps that converge on different values reveal a feature narrower than the larger one.
    discord = max(abs(c.value - central.value) - tolerances.MARGIN * c.error for c, *_ in levels)
    return _slope(central._replace(error=max(central.error, discord)), gap)


def _slope(central: Estimate, gap: Estimate) -> Slope:
    half_gap = gap.value / 2 if abs(gap.value) > tolerances.MARGIN * gap.error else 0.0
    return Slope(central.value - half_gap, central.value + half_gap, central.error + gap.error / 2)


def _apparent_dtype(output: Array) -> np.dtype[Any]:
    """A kernel may compute in float32 and widen the result, which leaves the last bits zero."""
    if output.dtype == np.float64 and (output == output.astype(np.float32)).all():
        is_round = (output == output.astype(np.float16)).all()
        return output.dtype if is_round else np.dtype(np.float32)
    return output.dtype


class OneStep(Richardson):
    """A single central difference, as the second witness to what the screen has found."""

    name = "complex-step"

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        value = self.glance(direction, tolerances.MARGIN * math.sqrt(self._epsilon))
        return Slope(value, value)


class OrdinarySteps(Richardson):
    """For a forward that is smooth only to steps of ordinary size, as a solver is."""

    def slope(self, direction: Direction, claim: Claim, inward: bool = False) -> Slope:
        """Next to a bound, only steps forwards are long enough to be accurate."""
        central = NO_SLOPE if inward else self._best(direction, claim, inward=False)
        if not inward and math.isfinite(self.glance(direction, tolerances.ROUGH)):
            return central
        found = (central, self._best(direction, claim, inward=True))
        return min((s for s in found if s.is_finite), key=lambda s: s.error, default=NO_SLOPE)

    def _best(self, direction: Direction, claim: Claim, inward: bool) -> Slope:
        best = NO_SLOPE
        for count, (central, gap, _, reach) in enumerate(self._levels(direction, claim, inward)):
            if reach > tolerances.NEAR:
                continue
            scale = max(claim.size, abs(central.value))
            is_smooth = (
                abs(gap.value) <= tolerances.CLEAR_KINK * scale + tolerances.MARGIN * gap.error
            )
            if is_smooth and not (best.is_finite and best.error < central.error + gap.error):
                best = Slope(central.value, central.value, central.error + gap.error)
                continue
            # Only a kink nearby, which spoils the longer steps, calls for much shorter ones.
            is_settled = (
                best.is_finite and best.error * tolerances.DWARFS < tolerances.ROUGH * scale
            )
            least = tolerances.NEAR / tolerances.DWARFS ** (1 if is_settled else 3)
            if reach < least and count >= FEWEST_LEVELS:
                break
        return best
