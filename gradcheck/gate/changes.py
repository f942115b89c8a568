"""How one layer has changed since the baseline, and whether that fails the gate."""

from dataclasses import replace

from gradcheck.gate.baseline import Entry
from gradcheck.render.values import relative
from gradcheck.report import FAULTS, Report
from gradcheck.results import Outcome, Result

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
SINGLE_ROUNDING = 1e-6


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


def _change(report: Report, entry: Entry | None) -> tuple[str, str]:
    was = f"the baseline has it as {entry.verdict}" if entry else "the baseline does not have it"
    if entry and entry.verdict == report.verdict:
        return _decline(report, entry) or ("" if report.verdict == "pass" else "known", "")
    if report.verdict in FAULTS:
        return "new fault", was
    if report.verdict == "inconclusive":
        return "undecided now" if entry and entry.verdict == "pass" else "not judged", was
    return ("fixed", f"{was}; run with --update to keep it fixed") if entry else ("new", "")


def _decline(report: Report, entry: Entry) -> tuple[str, str] | None:
    """How a layer with the same verdict as before has got worse, if it has."""
    if report.verdict == "pass":
        if WEAKNESS[report.method] > WEAKNESS[entry.method]:
            return "weaker oracle", f"judged by {report.method}, and before by {entry.method}"
        if _grew(entry.sensitivity, report.sensitivity):
            now, before = relative(report.sensitivity), relative(entry.sensitivity)
            return "less accurate", f"an error of {now} would be seen, and before one of {before}"
    # Below what the baseline could see, an error is rounding, however many times it grows.
    noise = min(10 * (entry.sensitivity or 0), SINGLE_ROUNDING) if report.verdict == "pass" else 0
    if _grew(entry.error, report.error) and (report.error or 0) > noise:
        return (
            "less accurate",
            f"the error grew from {relative(entry.error)} to {relative(report.error)}",
        )
    return None


def _grew(before: float | None, now: float | None) -> bool:
    return before is not None and now is not None and now > CLEARLY * before
