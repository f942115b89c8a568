"""How one layer has changed since the baseline, and whether that fails the gate."""

from dataclasses import replace

from gradcheck.gate.baseline import Entry
from gradcheck.model.codec import finite
from gradcheck.report import FAULTS, Report
from gradcheck.report.results import Outcome, Result
from gradcheck.report.values import relative

Change = tuple[str, str]  # a key of OUTCOMES, and the detail

OUTCOMES: dict[str, Outcome] = {
    "new fault": "failed",
    "vanished": "failed",
    "undecided now": "failed",
    "weaker oracle": "failed",
    "less accurate": "failed",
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


def compare(result: Result, entry: Entry | None) -> Result:
    if result.outcome == "excused":  # waived
        return result
    change, remark = _change(result.report, entry)
    return replace(result, outcome=OUTCOMES[change], change=change, remark=remark)


def vanished(name: str, file: str) -> Result:
    reason = "it is in the baseline, but was not found"
    remark = "if it was removed, renamed or excluded on purpose, run with --update"
    report = Report(name, "error", reason=reason, location=file)
    return Result(report, OUTCOMES["vanished"], "vanished", remark)


def has_improved(report: Report, entry: Entry) -> bool:
    """Whether a layer with the verdict that it had can be held to more from now on."""
    figures = [(report.error, entry.error), (report.sensitivity, entry.sensitivity)]
    is_closer = any(_grew(max(now or 0, DOUBLE_ROUNDING), before) for now, before in figures)
    return is_closer or WEAKNESS[report.method] < WEAKNESS[entry.method]


def _change(report: Report, entry: Entry | None) -> Change:
    if entry and entry.verdict == report.verdict:
        if report.verdict == "pass":
            return _weaker_pass(report, entry) or ("", "")
        return _other_fault(report, entry) or _larger_error(report, entry) or ("known", "")
    was = f"the baseline has it as {entry.verdict}" if entry else "the baseline does not have it"
    if report.verdict in FAULTS:
        return "new fault", was
    if report.verdict == "inconclusive":
        return "undecided now" if entry and entry.verdict == "pass" else "not judged", was
    return ("fixed", f"{was}; run with --update to keep it fixed") if entry else ("new", "")


def _weaker_pass(report: Report, entry: Entry) -> Change | None:
    if WEAKNESS[report.method] > WEAKNESS[entry.method]:
        return "weaker oracle", f"judged by {report.method}, and before by {entry.method}"
    if _grew(entry.sensitivity, report.sensitivity):
        now, before = relative(report.sensitivity), relative(entry.sensitivity)
        return "less accurate", f"an error of {now} would be seen, and before one of {before}"
    # Below what the baseline could see, an error is rounding, however many times it grows.
    is_rounding = (report.error or 0) <= min(10 * (entry.sensitivity or 0), SINGLE_ROUNDING)
    return None if is_rounding else _larger_error(report, entry)


def _other_fault(report: Report, entry: Entry) -> Change | None:
    """A known wrong formula must not cover for a second one. Lesser faults vary by machine."""
    if report.verdict != "wrong" or report.counterexample is None:
        return None
    if report.counterexample.seed not in [case.seed for case in entry.cases]:  # not a replay
        return "new fault", "it no longer fails at the stored inputs, but at this one"
    if lost := [f"d{name}" for name in entry.right if name not in report.diagnosis.right]:
        return "new fault", f"the baseline has {', '.join(lost)} right"
    return None


def _larger_error(report: Report, entry: Entry) -> Change | None:
    if not _grew(entry.error, finite(report.error)):
        return None
    before, now = relative(entry.error), relative(report.error)
    return "less accurate", f"the error grew from {before} to {now}"


def _grew(before: float | None, now: float | None) -> bool:
    return before is not None and now is not None and now > CLEARLY * before
