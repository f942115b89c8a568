"""The judgements on many examples, summed up as one report."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import mode

from gradcheck.adapters.flat import is_differentiable
from gradcheck.diagnose import explain
from gradcheck.judge.finding import NEGLIGIBLE
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.trial import FORWARD_RAISED, gradient_name
from gradcheck.report import WORST_FIRST, Report, Verdict
from gradcheck.spec.declarations import is_strategy

ENOUGH = 0.1  # the share of examples that must be judged


class Tally:
    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.options = [name for name, value in judge.problem.inputs.items() if is_strategy(value)]
        self.judged_by: Counter[str] = Counter()
        self.set_aside_for: Counter[str] = Counter()
        self.details: dict[str, str] = {}  # of the first example set aside for each reason
        self.sensitivity: dict[str, float] = {}
        self.unjudged: defaultdict[str, list[str]] = defaultdict(list)  # why, for each gradient
        self.ignored: dict[str, None] = {}  # inputs whose gradients were returned but not judged
        self.option_ran: dict[str, bool] = {}
        self.error = 0.0
        self.fault: Judgement | None = None

    def add(self, judgement: Judgement) -> None:
        self._note_gaps(judgement)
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

    def explained(self) -> Report:
        """The report, with any fault explained from that one example."""
        return explain(self.report(), self.judge, [self.fault]) if self.fault else self.report()

    def report(self) -> Report:
        """All but the explanation of a fault."""
        problem, leak = self.judge.problem, self.judge.history.forward_leak
        notes = [f"Richardson differences stood in for mpmath: {leak}."] if leak else []
        report = Report(
            name="",
            verdict="pass",
            method=self._method(),
            judged_by=dict(self.judged_by),
            set_aside_for=dict(self.set_aside_for),
            notes=(*notes, *problem.unchecked),
        )
        if fault := self.fault:
            return replace(
                report,
                verdict=fault.verdict,
                method=fault.method,
                error=fault.error,
                reason=fault.reason,
                counterexample=fault.example,
            )
        verdict, reason = self._shortfall()
        if verdict != "pass":
            if problem.guess:  # a bad guess of ours is not the user's fault
                verdict, report = "inconclusive", _noting(report, problem.guess)
            return replace(report, verdict=verdict, reason=reason)
        report = _noting(report, *self._gaps())
        if unseen := [gradient_name(name) for name, seen in self.sensitivity.items() if seen >= 1]:
            report = _noting(report, f"Zero to within rounding throughout: {', '.join(unseen)}.")
        sensitivity = max((seen for seen in self.sensitivity.values() if seen < 1), default=1.0)
        return replace(report, error=self.error, sensitivity=sensitivity)

    def _note_gaps(self, judgement: Judgement) -> None:
        inputs = judgement.example.inputs
        ignored = judgement.trial.ignored if judgement.trial else ()
        declared = self.judge.problem.inputs
        self.ignored |= {
            k: None for k in ignored if k in declared and not is_differentiable(declared[k])
        }
        for name in self.options:
            if isinstance(inputs.get(name), str | bool):
                setting = f"{name} = {inputs[name]!r}"
                ran = judgement.reason != FORWARD_RAISED
                self.option_ran[setting] = ran or self.option_ran.get(setting, False)

    def _gaps(self) -> Iterator[str]:
        """What a pass does not cover."""
        for name in self.ignored:
            yield f"{gradient_name(name)} was not checked, since {name} is no float array."
        for setting in (setting for setting, ran in self.option_ran.items() if not ran):
            yield f"The forward raised whenever {setting}, so that was not checked."

    def _method(self) -> str:
        """The screen only spares mpmath some work, so it names a run only if it did it all."""
        judges = [method for method in ("richardson", "mpmath") if self.judged_by[method]]
        only_one = next(iter(self.judged_by), "none")
        return max(judges, key=self.judged_by.__getitem__, default=only_one)

    def _shortfall(self) -> tuple[Verdict, str]:
        judged, set_aside = self.judged_by.total(), self.set_aside_for.total()
        if not judged + set_aside:
            return "inconclusive", "the strategies gave no example. Loosen their filters"
        if self.judge.history.is_random:
            return "inconclusive", (
                "the forward is random, from a generator that it makes itself. "
                "Take the generator, or its seed, as an input"
            )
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


def _noting(report: Report, *notes: str) -> Report:
    return replace(report, notes=(*report.notes, *notes))
