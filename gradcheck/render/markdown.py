"""A run as a Markdown summary, for a pull request or a job's page."""

import re
from collections.abc import Iterable

from gradcheck.render import summary
from gradcheck.report.results import Run
from gradcheck.report.values import one_line, printable


def render(run: Run) -> str:
    results = run.worst_first
    table = [_row(summary.COLUMNS), "|---" * len(summary.COLUMNS) + "|"]
    table += [_row(summary.cells(result)) for result in results]
    blocks = [
        "## gradcheck",
        _inline(summary.tally(run)),
        *map(_inline, summary.notes(run)),
        "\n".join(table) if results else "",
        *(_fenced(summary.describe(r)) for r in results if summary.needs_attention(r)),
        *(_fenced(printable(message)) for message in run.errors.values()),
    ]
    return "\n\n".join(filter(None, blocks))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_inline, cells))} |"


def _inline(text: str) -> str:
    """Character references are text to every Markdown dialect, even within a table."""
    return re.sub(r"[\\`*_~$@#&<>|\[\]!:]", lambda mark: f"&#{ord(mark[0])};", one_line(text))


def _fenced(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 3)
    return f"{fence}text\n{text}\n{fence}"
