"""How much an audit showed of a layer, and whether a later one showed less."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gradcheck.judge.finding import Aside
from gradcheck.judge.native import gradient_name
from gradcheck.report import FAULTS, Report

CHANCE = 3  # standard deviations by which another seed may move a share of the examples
JUDGED_KEEPS, RAN_KEEPS = 2 / 3, 0.9  # of its former size, for a share not to have clearly fallen


@dataclass(frozen=True)
class Evidence:
    """What one audit covered. A fault ends the search, so then only its modes count."""

    seed: int
    budget: int  # --max-examples
    modes: tuple[str, ...] = ()
    gradients: tuple[str, ...] = ()
    unreached: tuple[str, ...] = ()
    tried: int = 0  # examples
    ran: int = 0  # those of them at which the forward did not raise
    judged: int = 0

    @classmethod
    def of(cls, report: Report, budget: int) -> "Evidence":
        modes = tuple(report.modes)
        if report.verdict in FAULTS:
            return cls(report.seed, budget, modes)
        aside = report.set_aside_for
        tried = report.judged + report.set_aside - aside.get(Aside.OUTDATED, 0)
        ran = tried - aside.get(Aside.FORWARD_RAISED, 0)
        gradients, unreached = tuple(sorted(report.gradients)), tuple(report.unreached)
        return cls(report.seed, budget, modes, gradients, unreached, tried, ran, report.judged)

    def lost_since(self, before: "Evidence") -> Iterator[str]:
        """Each thing that `before` showed, and this does not."""
        if lost := [mode for mode in before.modes if mode not in self.modes]:
            # A layer with one mode lists none, so which of them remains is not known.
            yield (
                f"no longer checked in mode {'; '.join(lost)}"
                if self.modes
                else (f"checked in one mode, and before in {len(lost)}: {'; '.join(lost)}")
            )
        if not (self.tried and before.tried):
            return
        if lost := [name for name in before.gradients if name not in self.gradients]:
            yield f"no longer checked: {', '.join(map(gradient_name, lost))}"
        if _has_fallen(before.ran, before.tried, self.ran, self.tried, RAN_KEEPS):
            yield (
                f"the forward raises at {self.tried - self.ran} of {self.tried} examples, "
                f"and before at {before.tried - before.ran} of {before.tried}"
            )
        if _has_fallen(before.judged, before.tried, self.judged, self.tried, JUDGED_KEEPS):
            yield (
                f"{self.judged} of {self.tried} examples were judged, "
                f"and before {before.judged} of {before.tried}"
            )
        if self.repeats(before) and (lost := self.missed_since(before)):
            yield f"no example reaches {'; '.join(lost)}"

    def missed_since(self, before: "Evidence") -> list[str]:
        """The branches that are unreached now, and were not."""
        return [branch for branch in self.unreached if branch not in before.unreached]

    def repeats(self, before: "Evidence") -> bool:
        """Whether it searched as `before` did. Another search may miss a branch by chance."""
        return self.seed == before.seed and self.budget >= before.budget


def _has_fallen(count: int, total: int, count_now: int, total_now: int, keeps: float) -> bool:
    """Whether a share fell by much, and by more than chance would explain."""
    share, share_now = count / total, count_now / total_now
    pooled = (count + count_now) / (total + total_now)
    deviation = math.sqrt(pooled * (1 - pooled) * (1 / total + 1 / total_now))
    return share_now < keeps * share and share - share_now > CHANCE * deviation
