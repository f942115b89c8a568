"""The one place where results are summed up: judgements into a report, and reports into one."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from gradcheck.diagnose import explain
from gradcheck.judge.finding import Aside
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import gradient_name
from gradcheck.model import tolerances
from gradcheck.model.declarations import is_strategy
from gradcheck.model.flat import is_differentiable
from gradcheck.model.problem import Mode
from gradcheck.report import STRONGEST_FIRST, WORST_FIRST, Report, Verdict

OUTSIDE_DOMAIN = (
    Aside.FORWARD_RAISED,
    Aside.NOT_FINITE,
    Aside.EMPTY_OUTPUT,
    Aside.EMPTY_INPUTS,
    Aside.OUTDATED,
    Aside.SINGULAR,
)
SOLVER = (
    "The forward stops at a tolerance, or branches its way to an answer. Where that showed, it was "
    "judged by steps of ordinary size, at the accuracy that it has."
)
SETTLED = (
    "The fault is gross and the example large, so two independent float64 methods settled it "
    "without mpmath: the complex step, and central differences."
)
GROSS = 0.01  # a fault of this relative size is not worth searching past


def is_gross(judgement: Judgement | None) -> bool:
    """Whether no worse fault could be hiding behind this one."""
    is_wrong = judgement is not None and judgement.verdict == "wrong"
    return judgement is not None and is_wrong and (judgement.error or 1) >= GROSS


class Tally:
    """Collects the judgements on the examples of one problem, and gives their report."""

    def __init__(self, judge: Judge) -> None:
        self.judge = judge
        self.options = [name for name, value in judge.problem.inputs.items() if is_strategy(value)]
        self.judged_by: Counter[str] = Counter()
        self.set_aside_for: Counter[Aside] = Counter()
        self.details: dict[Aside, str] = {}  # of the first example set aside for each reason
        self.sensitivity: dict[str, float] = {}
        self.of_solver: dict[str, float] = {}
        self.unjudged: defaultdict[str, list[Aside]] = defaultdict(list)  # for each gradient
        self.ignored: dict[str, None] = {}  # inputs whose gradients were returned but not judged
        self.option_ran: dict[str, bool] = {}
        self.remarks: dict[str, None] = {}
        self.leak = ""
        self.is_random = False
        self.solved = 0  # examples at which the forward proved to be a solver
        self.error = 0.0
        self.fault: Judgement | None = None

    def add(self, judgement: Judgement) -> None:
        self._note_gaps(judgement)
        aside = judgement.aside or Aside.ON_BOUNDS
        if judgement.verdict == "inconclusive":
            self.set_aside_for[aside] += 1
            self.details.setdefault(aside, judgement.reason)
            return
        self.judged_by[judgement.method] += 1
        if judgement.is_fault:
            faults = filter(None, (self.fault, judgement))
            self.fault = min(faults, key=lambda f: (WORST_FIRST.index(f.verdict), not is_gross(f)))
            return
        self.error = max(self.error, judgement.error or 0.0)
        # A planted error makes a solver show, so only its own sensitivity can be promised.
        best = (
            self.of_solver if judgement.oracle and judgement.oracle.is_solver else self.sensitivity
        )
        for name, seen in judgement.sensitivity.items():
            best[name] = min(seen, best.get(name, math.inf))
            self.sensitivity.setdefault(name, seen)
        for name in self.judge.names(judgement.example):
            if name not in judgement.sensitivity and judgement.example.inputs[name].size:
                self.unjudged[name].append(aside)

    def explained(self) -> Report:
        """The report, with any fault explained from that one example."""
        return explain(self.report(), self.judge, [self.fault]) if self.fault else self.report()

    def report(self) -> Report:
        """All but the explanation of a fault."""
        gaps, leak = self.judge.problem.gaps, self.leak
        notes = [f"Richardson differences stood in for mpmath: {leak}."] if leak else []
        notes += [SOLVER] * (self.solved > 0)
        report = Report(
            name="",
            verdict="pass",
            method=self._method(),
            gradients=tuple(name for name, seen in self.sensitivity.items() if seen < 1),
            judged_by=dict(self.judged_by),
            set_aside_for={str(why): count for why, count in self.set_aside_for.items()},
            notes=(*notes, *gaps.notes, *self.remarks),
            path=self.judge.problem.path,
        )
        if fault := self.fault:
            if fault.oracle and fault.oracle.is_settled:
                report = _noting(report, SETTLED)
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
            if gaps.remedy:
                verdict, report = "inconclusive", _noting(report, gaps.remedy)
            return replace(report, verdict=verdict, reason=reason)
        report = _noting(report, *self._gaps())
        if unseen := [gradient_name(name) for name, seen in self.sensitivity.items() if seen >= 1]:
            report = _noting(report, f"Zero to within rounding throughout: {', '.join(unseen)}.")
        stated = self.sensitivity | (
            self.of_solver if self.solved > tolerances.ENOUGH * self.judged_by.total() else {}
        )
        sensitivity = max((seen for seen in stated.values() if seen < 1), default=1.0)
        return replace(report, error=self.error, sensitivity=sensitivity)

    def _note_gaps(self, judgement: Judgement) -> None:
        inputs = judgement.example.inputs
        if judgement.native and judgement.oracle:
            self.remarks |= dict.fromkeys(judgement.native.remarks)
            self.leak = self.leak or judgement.oracle.leak
            self.solved += judgement.oracle.is_solver
            if stop := judgement.oracle.honoured:
                self.remarks[f"Held constant, as its gradient is stopped on purpose: {stop}."] = (
                    None
                )
            self.is_random |= judgement.oracle.is_random
        ignored = judgement.native.ignored if judgement.native else ()
        declared = self.judge.problem.inputs
        self.ignored |= {
            k: None for k in ignored if k in declared and not is_differentiable(declared[k])
        }
        for name in self.options:
            if isinstance(inputs.get(name), str | bool):
                setting = f"{name} = {inputs[name]!r}"
                ran = judgement.aside is not Aside.FORWARD_RAISED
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
        if self.is_random:
            return "inconclusive", (
                "the forward is random, from a generator that it makes itself. "
                "Take the generator, or its seed, as an input"
            )
        commonest = self.set_aside_for.most_common(1)
        why = "".join(f"{aside} {self.details[aside]}" for aside, _ in commonest).strip()
        if self.set_aside_for[Aside.FORWARD_RAISED] == judged + set_aside:
            return "error", f"no example ran: {why}"
        if judged < tolerances.ENOUGH * (judged + set_aside):
            if not judged:
                return "inconclusive", f"nothing could be judged: {why}"
            return "inconclusive", (
                f"only {judged} of {judged + set_aside} examples could be judged: {why}. "
                "Declare the domain, with min, max or sizes"
            )
        ours = Counter({k: n for k, n in self.set_aside_for.items() if k not in OUTSIDE_DOMAIN})
        if ours.total() > judged:  # they may all lie in one region, and hide a fault there
            return "inconclusive", f"most examples were set aside: {ours.most_common(1)[0][0]}"
        for name, reasons in self.unjudged.items():
            if (
                len(reasons) > (1 - tolerances.ENOUGH) * judged
                or sum(why not in (*OUTSIDE_DOMAIN, Aside.KINK, Aside.ON_BOUNDS) for why in reasons)
                > judged / 2
            ):
                return (
                    "inconclusive",
                    f"{gradient_name(name)} could not be judged: {statistics.mode(reasons)}",
                )
        doubts = self.judge.problem.gaps.doubts
        return ("inconclusive", doubts[0]) if doubts else ("pass", "")


def merged(reports: Sequence[Report], sensitivity: Callable[[list[float]], float] = max) -> Report:
    """One report for several: the first of the worst, with the counts of them all.

    A pass takes the weakest method, the largest error, and this function of the sensitivities.
    """
    worst = min(reports, key=lambda report: WORST_FIRST.index(report.verdict))
    notes = [note for r in reports if r.verdict in (worst.verdict, "pass") for note in r.notes]
    worst = replace(
        worst,
        judged_by=dict(sum((Counter(r.judged_by) for r in reports), Counter())),
        set_aside_for=dict(sum((Counter(r.set_aside_for) for r in reports), Counter())),
        notes=tuple(dict.fromkeys(notes)),
        gradients=tuple(dict.fromkeys(name for r in reports for name in r.gradients)),
    )
    if worst.verdict != "pass":
        return worst
    return replace(
        worst,
        method=max((report.method for report in reports), key=STRONGEST_FIRST.index),
        error=max(report.error or 0.0 for report in reports),
        sensitivity=sensitivity([report.sensitivity or 1.0 for report in reports]),
    )


def over_modes(reports: Mapping[Mode, Report]) -> Report:
    """One report for all the modes of a layer. A backward may decline to run in some."""
    first, *others = reports.values()
    refused = [
        mode for mode, r in reports.items() if Aside.REFUSED in r.set_aside_for and not r.judged
    ]
    ran = {str(mode): report for mode, report in reports.items() if mode not in refused}
    if not (others and ran):
        return first
    report = replace(merged([*ran.values()]), modes={mode: r.verdict for mode, r in ran.items()})
    return _noting(report, *(f"The backward refuses to run in {mode} mode." for mode in refused))


def _noting(report: Report, *notes: str) -> Report:
    return replace(report, notes=(*report.notes, *notes))
