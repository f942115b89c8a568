"""What commands show while they work, and how they end."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import click

from gradcheck.render import json, text
from gradcheck.report import FAULTS, Report


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[], None]]:
    """A bar on stderr if that is a terminal. Call what it yields after each step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda: bar.advance(task)


def finish(reports: Sequence[Report], format: str) -> NoReturn:
    """Print the reports, and exit with the code that they call for."""
    click.echo(
        json.render(reports) if format == "json" else "\n\n".join(map(text.describe, reports))
    )
    verdicts = {report.verdict for report in reports}
    sys.exit(1 if verdicts & set(FAULTS) else 0 if verdicts == {"pass"} else 3)
