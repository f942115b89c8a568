"""What a benchmark measured, and the figures that follow from it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import linear_regression

OURS = "gradcheck"
FITTED_SIZES = 5  # the largest, where the fixed cost of a call matters least
STEEPER = 0.35  # a quadratic in one of two axes adds 0.5 to the exponent; caches add less


@dataclass(frozen=True)
class Goal:
    """gradcheck is to be at least `speedup` times as fast as `peer`."""

    peer: str
    speedup: float
    less: str | None = None  # the contender whose time is first deducted from gradcheck's


@dataclass(frozen=True)
class Race:
    """One job, done by gradcheck and by each peer that is installed."""

    name: str
    seconds: Mapping[str, float]
    target: Goal | None = None

    @property
    def peers(self) -> list[str]:
        return [contender for contender in self.seconds if contender != OURS]

    def speedup(self, peer: str) -> float:
        ours = self.seconds[OURS]
        if self.target and self.target.less and peer == self.target.peer:
            ours = max(ours - self.seconds[self.target.less], ours / 100)  # the rest is noise
        return self.seconds[peer] / ours

    @property
    def met(self) -> bool | None:
        """None if there is no target, or its peer is not installed."""
        if self.target is None or self.target.peer not in self.seconds:
            return None
        return self.speedup(self.target.peer) >= self.target.speedup

    def own_seconds(self) -> dict[str, dict[int, float]]:
        return {OURS: {0: self.seconds[OURS]}}


@dataclass(frozen=True)
class Growth:
    """The seconds that a layer's two passes take, by its number of inputs."""

    name: str
    sizes: Sequence[int]
    forward: Sequence[float]
    backward: Sequence[float]

    @property
    def ratios(self) -> list[float]:
        return [backward / forward for forward, backward in zip(self.forward, self.backward)]

    def exponent(self, seconds: Sequence[float]) -> float | None:
        """The k for which time grows as size**k. None with too few sizes to tell."""
        if len(self.sizes) < 3:
            return None
        x, y = ([math.log(v) for v in values[-FITTED_SIZES:]] for values in (self.sizes, seconds))
        return linear_regression(x, y).slope

    @property
    def backward_outgrows(self) -> bool:
        forward, backward = self.exponent(self.forward), self.exponent(self.backward)
        if forward is None or backward is None:
            return False
        # A forward below 1 is still paying its fixed cost, and will turn linear.
        return backward >= max(forward, 1) + STEEPER

    def own_seconds(self) -> dict[str, dict[int, float]]:
        passes = {"forward": self.forward, "backward": self.backward}
        return {part: dict(zip(self.sizes, seconds)) for part, seconds in passes.items()}


Timing = Race | Growth


@dataclass(frozen=True)
class Timings:
    results: Sequence[Timing]
    yardstick: float  # seconds for a fixed piece of work, which tells a slow machine from slow code
    failures: Mapping[str, str] = field(default_factory=dict)  # why a case could not be timed
    errors: Sequence[str] = ()  # targets that did not load
