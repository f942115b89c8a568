"""What every format says of a whole run: a table, the details worth reading, and a last line."""

from collections import Counter

from gradcheck.report import WORST_FIRST, text
from gradcheck.report.results import Result, Run
from gradcheck.report.values import one_line, relative

COLUMNS = ("verdict", "error", "detects", "examples", "method", "layer")


def cells(result: Result) -> tuple[str, ...]:
    report = result.report
    sensitivity = relative(report.sensitivity) if report.verdict == "pass" else ""
    method = "" if report.method == "none" else report.method
    label = result.change or ("waived" if result.outcome == "excused" else "")
    name = one_line(report.name) + (f" ({label})" if label else "")
    return report.verdict, relative(report.error), sensitivity, str(report.judged), method, name


def needs_attention(result: Result) -> bool:
    return result.outcome in ("failed", "undecided")


def context(result: Result) -> list[text.Row]:
    """What the run knows of a layer, beyond its report."""
    replay = result.replay if result.report.verdict != "pass" else ""
    rows = [
        text.Row(result.change or "excused", [one_line(result.remark)]),
        text.Row("replay", [one_line(replay)], is_command=True),
    ]
    return [row for row in rows if any(row.items)]


def describe(result: Result) -> str:
    return text.describe(result.report, context(result))


def tally(run: Run) -> str:
    """As in "11 passed (an error of 2e-13 would have been seen), 1 wrong, in 4.2 s"."""
    kinds = Counter("excused" if r.outcome == "excused" else r.report.verdict for r in run.results)
    counts = [
        (kinds["pass"], f"passed{_assurance(run)}"),
        *((kinds[kind], kind) for kind in (*WORST_FIRST[:-1], "excused")),
        (len(run.errors), "not loaded"),
        (run.elsewhere, "in other shards"),
    ]
    parts = [f"{count} {what}" for count, what in counts if count] or ["0 layers"]
    line = ", ".join(parts if run.seconds is None else [*parts, f"in {run.seconds:.1f} s"])
    return f"Interrupted after {line}" if run.interrupted else line


def _assurance(run: Run) -> str:
    """What holds for every pass, and so the bluntest of their sensitivities."""
    passes = [result.report for result in run.results if result.report.verdict == "pass"]
    bluntest = max((report.sensitivity or 0 for report in passes), default=0)
    return f" (an error of {relative(bluntest)} would have been seen)" if bluntest else ""
