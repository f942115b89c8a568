"""What every format says of a whole run: a table, the details worth reading, and a last line."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gradcheck.report import WORST_FIRST, text
from gradcheck.report.results import NO_LAYER, NOT_SEARCHED, PROGRAM, Result, Run
from gradcheck.report.values import counted, one_line, relative

COLUMNS = ("verdict", "error", "detects", "examples", "method", "layer")
MOST_FILES = 5  # that are named, of those with no layer; JSON has them all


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
        text.Row("fail through it", [one_line(name) for name in result.dependents]),
        text.Row("replay", [one_line(replay)], is_command=True),
    ]
    return [row for row in rows if any(row.items)]


def describe(result: Result) -> str:
    return text.describe(result.report, context(result))


def notes(run: Run) -> list[str]:
    return [*passed_over(run.passed_over), *run.notes]


def passed_over(reasons: Mapping[str, str]) -> Iterator[str]:
    """The files and folders of the targets that were not looked into."""
    if files := [one_line(path) for path, why in reasons.items() if why == NO_LAYER]:
        listed = ", ".join(files[:MOST_FILES] + ["..."] * (len(files) > MOST_FILES))
        count = counted(len(files), "file")
        yield f"Not imported, as the source shows no layer: {count} ({listed})."
    if places := [one_line(path) for path, why in reasons.items() if why == NOT_SEARCHED]:
        yield f"Skipped: {', '.join(places)}. To audit one, name it as a target."


def tally(run: Run) -> str:
    """As in "11 passed (an error of 2e-13 would have been seen), 1 wrong, in 4.2 s"."""
    kinds = Counter("excused" if r.outcome == "excused" else r.report.verdict for r in run.results)
    counts = [
        (kinds["pass"], f"passed{_assurance(run)}"),
        *((kinds[kind], kind) for kind in (*WORST_FIRST[:-1], "excused")),
        (len(run.errors.keys() - {PROGRAM}), "not loaded"),
        (PROGRAM in run.errors, "program failed"),
        (run.elsewhere, "in other shards"),
    ]
    parts = [f"{count:d} {what}" for count, what in counts if count] or ["0 layers"]
    line = ", ".join(parts if run.seconds is None else [*parts, f"in {run.seconds:.1f} s"])
    return f"Interrupted after {line}" if run.interrupted else line


def _assurance(run: Run) -> str:
    """What holds for every pass, and so the bluntest of their sensitivities."""
    passes = [result.report for result in run.results if result.report.verdict == "pass"]
    bluntest = max((report.sensitivity or 0 for report in passes), default=0)
    return f" (an error of {relative(bluntest)} would have been seen)" if bluntest else ""
