"""One report as plain text. A failure fits on one screen of 80 columns."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gradcheck.report.calls import calls
from gradcheck.report.values import assignments, counted, one_line, printable, relative, told_apart

if TYPE_CHECKING:
    from gradcheck.report.report import Report

WIDTH = 80
LABEL_WIDTH = 26
GAP = "   "


class Row(NamedTuple):
    """One fact about a report. Its items share a line where they fit."""

    label: str
    items: Sequence[str]
    most_lines: int = 3
    is_command: bool = False  # never broken over lines, so that it can be copied


def describe(report: "Report", context: Sequence[Row] | None = None) -> str:
    """The headline and the facts. This is `str(report)`, and so the message of a GradientError.

    `context` is what the caller can add, such as its own way to replay a failure.
    """
    if context is None:
        replay = f"with seed={report.seed}, or keep it with gradcheck.save_test"
        context = [Row("replay", [replay])] if report.shrunk else []
    body = [line for row in (*facts(report), *context) for line in _lay_out(row)]
    notes = [line for note in report.notes for line in wrapped(note, "  ")]
    return "\n\n".join("\n".join(part) for part in (_headline(report), body, notes) if part)


def finding(report: "Report") -> str:
    """What was found, in one sentence."""
    if report.verdict != "pass":
        return printable(report.reason)
    seen = f"an error of {relative(report.sensitivity)} would have been seen"
    return counted(report.judged, "example") + (f"; {seen}" if report.sensitivity else "")


def place(report: "Report") -> tuple[str, str]:
    """The file, from the working folder if it lies there, and the line."""
    path, _, line = report.location.rpartition(":")
    if not line.isdigit():
        path, line = report.location, ""
    return path.removeprefix(os.getcwd() + os.sep), line


def facts(report: "Report") -> list[Row]:
    """All that is known beyond the headline, in reading order."""
    diagnosis = report.diagnosis
    rows = [
        *map(_culprit, report.culprits),
        Row("in the model", [report.path if report.counterexample else ""]),
        *_examples(report),
        *_mismatch(report),
        Row("likely slip", [diagnosis.slip]),
        Row("passes when", [diagnosis.passes_when]),
        Row("right", [", ".join(f"d{name}" for name in diagnosis.right)], 2),
        Row("judged by", _by_method(report.judged_by) if report.verdict == "pass" else []),
        Row("scope", [report.scope], 4),
        Row("modes", [f"{mode}: {verdict}" for mode, verdict in report.modes.items()], 2),
        Row("set aside", _tally(report.set_aside_for) if not report.counterexample else []),
    ]
    return [row._replace(items=[*map(printable, row.items)]) for row in rows if any(row.items)]


def wrapped(text: str, indent: str = "", width: int = WIDTH) -> list[str]:
    """Prose is wrapped. Text with lines of its own is code or a traceback, and is left whole."""
    if "\n" in text:
        return [f"{indent}{line}".rstrip() for line in printable(text).splitlines()]
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def packed(items: Iterable[str], width: int = WIDTH, gap: str = GAP) -> list[str]:
    """As many whole items to a line as fit."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1] + gap + item) <= width and "\n" not in item:
            lines[-1] += gap + item
        else:
            lines += wrapped(item, width=width)
    return lines


def _headline(report: "Report") -> list[str]:
    where = ":".join(filter(None, place(report)))
    if len(f"{report.verdict}  {where}  {report.name}") > WIDTH:
        where = os.path.basename(where)
    lead = "  ".join(map(one_line, filter(None, [report.verdict.upper(), where])))
    name = f"  {one_line(report.name)}"
    title = (lead + name).rstrip()
    method = f"({report.method})" if report.method != "none" else ""
    sentence = "  ".join(filter(None, [finding(report), method]))
    if len(title + GAP + sentence) <= WIDTH and "\n" not in sentence:
        return [(title + GAP + sentence).rstrip()]
    titles = [title] if len(title) <= WIDTH else [lead, name]
    return [*titles, *_cut(wrapped(sentence, "  "), 6)]


def _culprit(inner: "Report") -> Row:
    path, line = place(inner)
    backward = f"{inner.name.rpartition(':')[2]}.backward at {os.path.basename(path)}:{line}"
    return Row("culprit", [f"module {inner.path}, {backward}" if inner.path else backward])


def _examples(report: "Report") -> Iterator[Row]:
    if report.counterexample is None:
        return
    failing = assignments(report.counterexample)
    label = "smallest failing input" if report.shrunk else "failing input"
    yield Row(label, list(failing.values()), 7)
    yield Row("calls", ["\n".join(calls(report.counterexample))], 16)
    if nearest := report.diagnosis.nearest_passing:
        changed = [text for name, text in assignments(nearest).items() if failing.get(name) != text]
        yield Row("nearest passing input", changed, 4)


def _mismatch(report: "Report") -> Iterator[Row]:
    if mismatch := report.mismatch:
        yours, true = told_apart(mismatch.yours, mismatch.true)
        entry = " along a direction" if mismatch.index is None else list(mismatch.index) or ""
        yield Row(one_line(f"d{mismatch.input}{entry}"), [f"yours {yours}", f"true {true}"])


def _by_method(counts: Mapping[str, int]) -> list[str]:
    spelled = {"complex-step": "the float64 screen", "richardson": "Richardson differences"}
    return [f"{spelled.get(method, method)}: {count}" for method, count in counts.items() if count]


def _tally(counts: Mapping[str, int]) -> list[str]:
    return [f"{count} x {why}" for why, count in sorted(counts.items(), key=lambda kv: -kv[1])]


def _lay_out(row: Row) -> list[str]:
    lines = _cut(packed(row.items, WIDTH - LABEL_WIDTH), row.most_lines)
    label = f"  {row.label}  ".ljust(LABEL_WIDTH)
    if row.is_command and len(lines) > 1:
        return [f"  {row.label}  {' '.join(row.items)}"]
    indented = [" " * LABEL_WIDTH + line for line in lines]
    if len(label) > LABEL_WIDTH:
        return [label.rstrip(), *indented]
    return [label + lines[0], *indented[1:]]


def _cut(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    indent = lines[0][: -len(lines[0].lstrip())]
    return [*lines[: most - 1], f"{indent}... and {len(lines) - most + 1} more lines"]
