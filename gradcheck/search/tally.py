"""The judgements on many examples, summed up as one report."""

import math
from collections import Counter, defaultdict
from statistics import mode

from gradcheck.judge.comparison import NEGLIGIBLE
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.trial import FORWARD_RAISED, REFUSED, gradient_name
from gradcheck.report import WORST_FIRST, Report, Verdict

ENOUGH = 0.1  # the share of examples that must be judged


class Tally:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.judged_by: Counter[str] = Counter()
        self.set_aside_for: Counter[str] = Counter()
        self.details: dict[str, str] = {}  # of the first example set aside for each reason
        self.sensitivity: dict[str, float] = {}
        self.unjudged: defaultdict[str, list[str]] = defaultdict(list)  # why, for each gradient
        self.error = 0.0
        self.fault: Judgement | None = None

    def add(self, judgement: Judgement) -> None:
        if judgement.verdict == "inconclusive":
            self.set_aside_for[judgement.reason] += 1
            self.details.setdefault(judgement.reason, judgement.detail)
            return
        self.judged_by[judgement.method] += 1
        if judgement.is_fault:
            faults = filter(None, (self.fault, judgement))
            self.fault = min(faults, key=lambda fault: WORST_FIRST.index(fault.verdict))
            return
        self.error = max(self.error, judgement.error or 0.0)
        for name, seen in judgement.sensitivity.items():
            self.sensitivity[name] = min(seen, self.sensitivity.get(name, math.inf))
        for name in self.judge.names(judgement.example):
            if name not in judgement.sensitivity and judgement.example.inputs[name].size:
                self.unjudged[name].append(judgement.reason)

    def report(self) -> Report:
        """All but the explanation of a fault."""
        problem, methods = self.judge.problem, self.judged_by
        # The screen only ever spares mpmath some work, so it names a run only if it did it all.
        judges = [method for method in ("richardson", "mpmath") if methods[method]]
        method = max(judges, key=methods.__getitem__, default="complex-step" if methods else "none")
        leak = self.judge.history.forward_leak
        notes = [f"Richardson differences stood in for mpmath: {leak}."] if leak else []
        verdict, reason = ("pass", "") if self.fault else self._shortfall()
        if verdict != "pass" and problem.guess:
            verdict, notes = "inconclusive", [*notes, problem.guess]
        seen = [seen for seen in self.sensitivity.values() if seen < 1]
        unseen = [gradient_name(name) for name, seen in self.sensitivity.items() if seen >= 1]
        if verdict == "pass" and unseen and not self.fault:
            notes.append(f"Zero to within rounding at every example: {', '.join(unseen)}.")
        return Report(
            name="",
            verdict=verdict,
            method=method,
            error=self.error if methods else None,
            sensitivity=max(seen, default=1.0) if verdict == "pass" else None,
            reason=reason,
            judged_by=dict(methods),
            set_aside_for=dict(self.set_aside_for),
            notes=(*notes, *problem.unchecked),
        )

    def refused(self) -> bool:
        """Whether the backward declined this mode altogether."""
        return not self.judged_by and bool(self.set_aside_for[REFUSED])

    def _shortfall(self) -> tuple[Verdict, str]:
        judged, set_aside = self.judged_by.total(), self.set_aside_for.total()
        if not judged + set_aside:
            return "inconclusive", "the strategies gave no example. Loosen their filters"
        why = max(self.set_aside_for, key=self.set_aside_for.__getitem__, default="")
        why = " ".join(filter(None, (why, self.details.get(why))))
        if self.set_aside_for[FORWARD_RAISED] == judged + set_aside:
            return "error", f"no example ran: {why}"
        if judged < ENOUGH * (judged + set_aside):
            if not judged:
                return "inconclusive", f"nothing could be judged: {why}"
            return "inconclusive", (
                f"only {judged} of {judged + set_aside} examples could be judged: {why}. "
                "Declare the domain, with min, max or sizes"
            )
        if self.set_aside_for[NEGLIGIBLE] > judged:
            return "inconclusive", f"too little could be judged: {NEGLIGIBLE}"
        for name, reasons in self.unjudged.items():
            if len(reasons) > (1 - ENOUGH) * judged or reasons.count(NEGLIGIBLE) > judged / 2:
                return "inconclusive", f"{gradient_name(name)} could not be judged: {mode(reasons)}"
        if self.judge.problem.doubt:
            return "inconclusive", self.judge.problem.doubt
        return "pass", ""
