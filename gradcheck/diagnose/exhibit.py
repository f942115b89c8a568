"""The true gradient beside the user's, at the entries that can be afforded."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gradcheck.judge.judge import Judgement
from gradcheck.judge.native import NativeRun, try_gradients
from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot, unit, worst_part
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.screen import Screen
from gradcheck.oracle.slope import NO_CLAIM, Slope, claim_of
from gradcheck.precise import Leak
from gradcheck.report import Mismatch

WHOLE = 256  # entries; a larger gradient is sampled
WHOLE_WITHOUT_SCREEN = 24
SAMPLE = 8


@dataclass
class Exhibit:
    """One failing example, and the input whose gradient is at fault."""

    name: str
    native: NativeRun
    oracle: Oracle
    direction: Direction | None
    is_unstable: bool
    error: float

    @classmethod
    def of(cls, failure: Judgement) -> "Exhibit | None":
        if not (failure.culprit and failure.native and failure.oracle):
            return None
        is_unstable = failure.verdict == "unstable"
        return cls(
            failure.culprit,
            failure.native,
            failure.oracle,
            failure.direction,
            is_unstable,
            failure.error or 0,
        )

    @cached_property
    def x(self) -> Array:
        return self.oracle.point.values[self.name]

    @cached_property
    def yours(self) -> Array:
        return np.asarray(self.native.gradients[self.name], float)

    @cached_property
    def truth(self) -> dict[int, float]:
        """By flat index. Entries on a kink have no one true value, and are left out."""
        size = self.x.size
        entries = list(range(size))
        if size > (WHOLE if self._screen_is_sound else WHOLE_WITHOUT_SCREEN):
            entries = np.linspace(0, size - 1, SAMPLE if size < 50_000 else 3).astype(int).tolist()
        slopes = {entry: self._estimate({self.name: unit(self.x, entry)}) for entry in entries}
        # In a large gradient, an error that every sampled entry shares needs no search.
        misses = (
            s.miss(self.yours.flat[i]) > self.error * abs(s.value) / 2 for i, s in slopes.items()
        )
        if self.direction and len(entries) < size and not (self.oracle.is_large and all(misses)):
            suspect = self._suspect()
            slopes[suspect] = self._estimate({self.name: unit(self.x, suspect)})
        return {entry: slope.value for entry, slope in slopes.items() if _is_smooth(slope)}

    @cached_property
    def wrong(self) -> list[int]:
        """The sampled entries that are clearly off, the worst first."""
        misses = {i: _miss(self.yours.flat[i], true) for i, true in self.truth.items()}
        rounding = min(self.oracle.precision.agreement, self.error / 2 or 1)
        floor = max(rounding * self._scale, 1e-3 * self._finite_miss)
        return sorted((i for i in misses if misses[i] > floor), key=lambda i: -misses[i])

    def matches(self, candidate: Array) -> bool:
        """Whether a mended gradient would be right, where the user's is not."""
        if candidate.shape != self.x.shape or not self.truth:
            return False
        return all(self.is_close(candidate.flat[i], true) for i, true in self.truth.items())

    def is_close(self, value: float, true: float) -> bool:
        tolerance = max(self.oracle.precision.stability, 1e-9) * self._scale
        if self.yours.shape == self.x.shape:
            tolerance = min(tolerance, self._finite_miss / 8)
        return bool(abs(value - true) <= tolerance)

    def rerun(self, **changes: object) -> Array | None:
        """The user's gradient at a changed example."""
        example = replace(self.native.example, **changes)  # type: ignore[arg-type]
        return try_gradients(self.oracle.layer, example, (self.name,)).get(self.name)

    def contributions(self, entry: int) -> Array | None:
        """What each element of the one output adds to an entry's true gradient."""
        if not self._screen_is_sound or len(self.native.outputs) > 1:
            return None
        with suppress(Leak):
            return Screen(self.oracle.point).terms({self.name: unit(self.x, entry)})[0]
        return None

    def mismatch(self) -> tuple[Mismatch, float] | None:
        """The worst entry as the judge confirms it, and the gradient's relative error."""
        if self.direction is None:
            return None
        for entry in self.wrong[:SAMPLE]:
            if (true := self._confirmed(entry)) is None:
                continue
            index = tuple(map(int, np.unravel_index(entry, self.x.shape)))
            yours = float(self.yours.flat[entry])
            found = Mismatch(self.name, index, yours, true, *self._whole_gradients())
            return found, _relative(yours, true, max(self._true_scale, abs(true)))
        return self._joint_mismatch(self.direction)

    def _confirmed(self, entry: int) -> float | None:
        """An entry's true gradient, if two methods or two step sizes agree on a number."""
        direction = {self.name: unit(self.x, entry)}
        claim = claim_of({self.name: self.yours}, direction)
        first = self.oracle.slope(direction, claim)

        def bears_out(slope: Slope, other: float) -> bool:
            doubt = max(abs(slope.right - other), slope.error) * tolerances.MARGIN
            return slope.is_finite and doubt < _miss(claim.value, slope.right)

        if self._screen_is_sound and bears_out(first, self.truth[entry]):
            return first.right
        second = self.oracle.confirm(direction, claim, self._is_on_bound(entry), first)
        return second.right if bears_out(second, first.right) else None

    def _is_on_bound(self, entry: int) -> bool:
        domain = self.oracle.point.domains[self.name]
        return self.x.flat[entry] in (domain.min, domain.max)

    def _joint_mismatch(self, direction: Direction) -> tuple[Mismatch, float] | None:
        """Tied entries show a fault only when they move together."""
        gradients = {name: np.asarray(self.native.gradients[name], float) for name in direction}
        speeds = np.unique(np.concatenate([part.ravel() for part in direction.values()]))
        groups = [
            {name: (part == speed).astype(float) for name, part in direction.items()}
            for speed in speeds[speeds != 0][:WHOLE_WITHOUT_SCREEN]
        ]
        together = {name: (part != 0).astype(float) for name, part in direction.items()}
        for group in (*groups, together, direction):
            moved = {name: np.where(group[name] != 0, g, 0) for name, g in gradients.items()}
            yours, slope = claim_of(moved, group).value, self.oracle.slope(group, NO_CLAIM)
            true = sorted((slope.left, slope.right, yours))[1]
            true = true if math.isfinite(yours) else slope.value
            error = _relative(yours, true, abs(true))
            is_telling = _is_smooth(slope) or slope.split_ties == 1
            if not math.isfinite(true):
                continue
            if group is direction or (is_telling and error > 1e3 * self.oracle.precision.epsilon):
                entries = np.argwhere(group[self.name])
                alone = len(group) == len(entries) == 1 and group is not direction
                index = tuple(map(int, entries[0])) if alone else None
                return Mismatch(self.name, index, yours, true), error
        return None

    def _whole_gradients(self) -> tuple[Array, ...]:
        if len(self.truth) <= min(SAMPLE + 1, self.x.size - 1):
            return ()
        true = np.array(self.yours)  # an entry on a kink is shown as right
        true.flat[list(self.truth)] = list(self.truth.values())
        return self.yours, true

    def _suspect(self) -> int:
        """The entry that is furthest off, as far as bisection can tell."""
        if (broken := np.flatnonzero(~np.isfinite(self.yours))).size:
            return int(broken[0])

        def residual(part: Array) -> float:
            return dot(self.yours, part) - self._estimate({self.name: part}).value

        return worst_part((self.direction or {})[self.name], residual)

    def _estimate(self, direction: Direction) -> Slope:
        if self._screen_is_sound:
            with suppress(Leak):
                return Screen(self.oracle.point).slope(direction, NO_CLAIM)
        return self.oracle.slope(direction, NO_CLAIM)

    @cached_property
    def _screen_is_sound(self) -> bool:
        """Whether to trust the screen. Where the backward lost digits, it may lose them too."""
        if (
            self.oracle.is_solver
            or self.oracle.doubts_its_rules
            or (self.is_unstable and self.x.size <= WHOLE)
        ):
            return False
        if self.oracle.is_settled:
            return True
        with suppress(Leak):
            Screen(self.oracle.point).slope({self.name: unit(self.x, 0)}, NO_CLAIM)
            return True
        return False

    @cached_property
    def _true_scale(self) -> float:
        return max(map(abs, self.truth.values()), default=0.0)

    @cached_property
    def _scale(self) -> float:
        return self._true_scale or float(
            np.abs(self.yours).max(initial=0, where=np.isfinite(self.yours))
        )

    @cached_property
    def _finite_miss(self) -> float:
        misses = (_miss(self.yours.flat[i], true) for i, true in self.truth.items())
        return max(filter(math.isfinite, misses), default=0.0)


def _miss(yours: float, true: float) -> float:
    return abs(yours - true) if math.isfinite(yours) else math.inf


def _relative(yours: float, true: float, scale: float) -> float:
    """Against a truth of zero, any value is off by 100%."""
    miss = _miss(yours, true)
    return miss / scale if scale > 1e-9 * miss else miss if miss in (0, math.inf) else 1.0


def _is_smooth(slope: Slope) -> bool:
    return slope.is_finite and slope.gap <= 1e-9 * abs(slope.value) + 4 * slope.error + 1e-25
