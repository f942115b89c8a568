"""A run for a terminal. `click.echo` drops the colours in a pipe."""

import os
import re
from collections.abc import Sequence

import click

from gradcheck.render import summary
from gradcheck.report import text
from gradcheck.report.results import PROGRAM, Outcome, Result, Run
from gradcheck.report.values import one_line

COLOURS: dict[Outcome, str] = {
    "failed": "red",
    "undecided": "yellow",
    "excused": "cyan",
    "passed": "green",
}
MOST_PASSES = 40  # any more would push the worst rows off the screen


def render(run: Run) -> str:
    results = run.worst_first
    alone = len(results) == 1
    detailed = [result for result in results if alone or summary.needs_attention(result)]
    blocks = [
        *map(_details, detailed),
        *(_asides(result) for result in results if not (alone or summary.needs_attention(result))),
        *(_error(name, message) for name, message in run.errors.items()),
        "" if alone else _table(results),
        "\n".join(line for note in summary.notes(run) for line in text.wrapped(note)),
        "\n".join(text.packed(re.split("(?<=,) ", summary.tally(run)), gap=" ")),
    ]
    return "\n\n".join(filter(None, blocks))


def _details(result: Result) -> str:
    verdict, gap, rest = summary.describe(result).partition("  ")
    return _painted(verdict, result.outcome) + gap + rest


def _asides(result: Result) -> str:
    """What a reader must know of a layer that needs no attention: waivers, and what was skipped."""
    notes = result.report.notes if result.outcome == "passed" else ()
    lines = [line for note in (result.remark, *notes) for line in text.wrapped(note, "  ")]
    return "\n".join([f"NOTE  {one_line(result.report.name)}", *lines]) if lines else ""


def _error(name: str, message: str) -> str:
    title = "PROGRAM FAILED" if name == PROGRAM else "NOT LOADED"
    return "\n".join([_painted(title, "failed"), *text.wrapped(message, "  ")])


def _table(results: Sequence[Result]) -> str:
    quiet = [r for r in results if r.outcome == "passed" and not r.change][MOST_PASSES:]
    hidden = {result.report.name for result in quiet}
    rows = [(summary.cells(r), r.outcome) for r in results if r.report.name not in hidden]
    if not rows:
        return ""
    *columns, names = zip(summary.COLUMNS, *(row for row, _ in rows))
    widths = [max(map(len, column)) + 2 for column in columns]
    room = text.WIDTH - sum(widths)
    lines = ["".join(map(str.ljust, summary.COLUMNS, widths)) + names[0]]
    for (*figures, name), outcome in rows:
        verdict, *others = map(str.ljust, figures, widths)
        line = _painted(verdict, outcome) + "".join(others)
        if short := _shortened(name, room, names):
            lines.append(line + short)
        else:
            lines += [line.rstrip(), *text.wrapped(name, "  ")]
    return "\n".join(lines + [f"... and {len(hidden)} more that passed"] * bool(hidden))


def _shortened(name: str, room: int, names: Sequence[str]) -> str:
    """The name less as many leading packages as it must lose, unless that makes it ambiguous."""
    if len(name) <= room:
        return name
    cuts = re.finditer("[.:]", name[: name.find(":") + 1])
    tail = next((name[c.end() :] for c in cuts if len(name) - c.end() <= room - len("...")), "")
    own = tail.partition(" (")[0]  # without the gate's label
    return f"...{tail}" if tail and sum(_ends_in(other, own) for other in names) == 1 else ""


def _ends_in(name: str, tail: str) -> bool:
    return name.partition(" (")[0].endswith((f".{tail}", f":{tail}"))


def _painted(word: str, outcome: Outcome) -> str:
    return word if os.environ.get("NO_COLOR") else click.style(word, fg=COLOURS[outcome], bold=True)
