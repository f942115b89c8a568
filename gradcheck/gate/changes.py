"""How one layer has changed since the baseline, and whether that fails the gate."""

from dataclasses import dataclass, replace

from gradcheck.gate import extent
from gradcheck.gate.entries import Entry
from gradcheck.gate.evidence import Evidence
from gradcheck.gate.extent import Survey
from gradcheck.model.codec import finite
from gradcheck.report import FAULTS, Report
from gradcheck.report.results import Outcome, Result
from gradcheck.report.values import relative

Change = tuple[str, str]  # a key of OUTCOMES, and the detail

OUTCOMES: dict[str, Outcome] = {
    "new fault": "failed",
    "no answer": "failed",
    "vanished": "failed",
    "undecided now": "failed",
    "weaker oracle": "failed",
    "less accurate": "failed",
    "less checked": "failed",
    "not judged": "undecided",
    "known": "excused",
    "fixed": "passed",
    "new": "passed",
    "": "passed",
}

# The screen passes only what mpmath would, and rounding decides which of them sees an example.
WEAKNESS = {"mpmath": 0, "complex-step": 0, "richardson": 1, "none": 2}
CLEARLY = 100  # how many times larger a figure must grow; machines and seeds move it less
SINGLE_ROUNDING, DOUBLE_ROUNDING = 1e-6, 1e-14


@dataclass(frozen=True)
class Observed:
    """All that a run of the gate learnt of one layer."""

    result: Result
    evidence: Evidence
    survey: Survey | None = None  # of a fault, if one was needed and came back


def compare(now: Observed, entry: Entry | None) -> Result:
    result = now.result
    is_waived = result.outcome == "excused"
    if is_waived and not (entry and entry.verdict == "pass"):
        return result
    change, remark = _change(now, entry)
    remark += "; a waiver does not cover a layer that passed" * is_waived
    return replace(result, outcome=OUTCOMES[change], change=change, remark=remark)


def vanished(name: str, file: str) -> Result:
    reason = "it is in the baseline, but was not found"
    remark = "if it was removed, renamed or excluded on purpose, run with --update"
    report = Report(name, "error", reason=reason, location=file)
    return Result(report, OUTCOMES["vanished"], "vanished", remark)


def has_improved(now: Observed, entry: Entry) -> bool:
    """Whether a layer with the verdict that it had can be held to more from now on."""
    if entry.evidence is None:
        return True
    if now.evidence.budget >= entry.evidence.budget and any(
        entry.evidence.lost_since(now.evidence)
    ):
        return True
    report = now.result.report
    if report.verdict in FAULTS and now.survey:
        return entry.extent is None or extent.has_receded(entry.extent.probes, now.survey)
    figures = [(report.error, entry.error), (report.sensitivity, entry.sensitivity)]
    is_closer = any(_grew(max(new or 0, DOUBLE_ROUNDING), old) for new, old in figures)
    return is_closer or WEAKNESS[report.method] < WEAKNESS[entry.method]


def _change(now: Observed, entry: Entry | None) -> Change:
    report = now.result.report
    if now.result.is_unanswered:
        return "no answer", "a timeout or a crash is never a known fault"
    if entry and entry.verdict == report.verdict:
        if report.verdict == "pass":
            return _weaker_pass(report, entry) or _less_checked(now, entry) or _same(now, entry)
        return _worse_fault(now, entry) or _less_checked(now, entry) or ("known", "")
    was = f"the baseline has it as {entry.verdict}" if entry else "the baseline does not have it"
    if report.verdict in FAULTS:
        return "new fault", was
    if report.verdict == "inconclusive":
        return "undecided now" if entry and entry.verdict == "pass" else "not judged", was
    if entry is None:
        return "new", ""
    fixed = "fixed", f"{was}; run with --update to keep it fixed"
    return _left_out(report, entry) or _less_checked(now, entry) or fixed


def _same(now: Observed, entry: Entry) -> Change:
    missed = now.evidence.missed_since(entry.evidence) if entry.evidence else []
    return "", f"Unlike the baseline's search, this one missed {'; '.join(missed)}" * bool(missed)


def _less_checked(now: Observed, entry: Entry) -> Change | None:
    lost = next(now.evidence.lost_since(entry.evidence), "") if entry.evidence else ""
    return ("less checked", lost) if lost else None


def _left_out(report: Report, entry: Entry) -> Change | None:
    """To stop checking a faulty gradient is no fix. With other inputs, it is another layer."""
    probes = entry.extent.probes if entry.extent else ()
    judged = {name for probe in probes for name in probe.marks}
    if judged > set(report.gradients):
        lost = ", ".join(f"d{name}" for name in sorted(judged.difference(report.gradients)))
        return "less checked", f"no longer checked: {lost}"
    return None


def _weaker_pass(report: Report, entry: Entry) -> Change | None:
    if WEAKNESS[report.method] > WEAKNESS[entry.method]:
        return "weaker oracle", f"judged by {report.method}, and before by {entry.method}"
    if _grew(entry.sensitivity, report.sensitivity):
        now, before = relative(report.sensitivity), relative(entry.sensitivity)
        return "less accurate", f"an error of {now} would be seen, and before one of {before}"
    # Below what the baseline could see, an error is rounding, however many times it grows.
    is_rounding = (report.error or 0) <= min(10 * (entry.sensitivity or 0), SINGLE_ROUNDING)
    return None if is_rounding else _larger_error(report, entry)


def _worse_fault(now: Observed, entry: Entry) -> Change | None:
    report = now.result.report
    if entry.extent is None:
        worse = _other_fault(report, entry) or _larger_error(report, entry)
        return worse or (_unsurveyed() if now.result.cut_short else None)
    if now.survey is None:
        return _unsurveyed()
    checks = {
        "new fault": extent.second_faults,
        "less accurate": extent.growths,
        "less checked": extent.losses,
    }
    found = (
        (kind, why)
        for kind, check in checks.items()
        for why in check(entry.extent.probes, now.survey)
    )
    return next(found, None)


def _unsurveyed() -> Change:
    return "not judged", "the search beyond its known fault timed out or crashed"


def _other_fault(report: Report, entry: Entry) -> Change | None:
    """What an entry without an extent can tell. Faults lesser than `wrong` vary by machine."""
    if report.counterexample is None or (entry.cases and report.verdict != "wrong"):
        return None
    if report.counterexample.seed not in [case.seed for case in entry.cases]:  # not a replay
        return "new fault", "it no longer fails at the stored inputs, but at this one"
    is_diagnosed = report.mismatch or report.diagnosis.right
    if is_diagnosed and (lost := [k for k in entry.right if k not in report.diagnosis.right]):
        return "new fault", f"the baseline has {', '.join(f'd{name}' for name in lost)} right"
    return None


def _larger_error(report: Report, entry: Entry) -> Change | None:
    if not _grew(entry.error, finite(report.error)):
        return None
    before, now = relative(entry.error), relative(report.error)
    return "less accurate", f"the error grew from {before} to {now}"


def _grew(before: float | None, now: float | None) -> bool:
    return before is not None and now is not None and now > CLEARLY * before
