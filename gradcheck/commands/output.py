"""What commands show while they work, and how they end."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import NoReturn

import click

from gradcheck.commands import streams
from gradcheck.commands.destinations import writing
from gradcheck.errors import UsageError
from gradcheck.report import Report
from gradcheck.report.results import Result, Run, outcome_of
from gradcheck.report.values import one_line

SUFFIXES = {".json": "json", ".xml": "junit", ".md": "markdown", ".html": "html"}
FORMATS = ("text", "github", *SUFFIXES.values())


@contextmanager
def progress(total: int, label: str) -> Iterator[Callable[[], None]]:
    """A bar on stderr if that is a terminal. Call what it yields after each step."""
    with open_ended_progress(label, total) as show:
        steps = count(1)
        yield lambda: show(next(steps), total)


@contextmanager
def open_ended_progress(
    label: str, total: int | None = None
) -> Iterator[Callable[[int, int], None]]:
    """The same for work whose extent is learnt on the way. Yields `show(done, total)`."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def finish(reports: Sequence[Report], format: str) -> NoReturn:
    """Print the reports, and exit with the code that they call for."""
    publish(Run([Result(report, outcome_of(report)) for report in reports]), format)


def publish(run: Run, format: str, files: Sequence[Path] = ()) -> NoReturn:
    """Write the run to each file in the format of its suffix, print it, and exit.

    An output that fails costs none of the others.
    """
    run = run.folded()
    outputs = [partial(write, path, _render(run, SUFFIXES[path.suffix])) for path in files]
    if format == "github" and (job_summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        outputs.append(partial(write, Path(job_summary), _render(run, "markdown"), mode="a"))
    for output in (*outputs, partial(echo, _render(run, format))):
        try:
            output()
        except UsageError as error:
            run = run.without_output(error)
    for message in (*(run.errors.values() if format != "text" else ()), *run.unwritten):
        streams.complain(one_line(message))
    sys.exit(run.exit_code)


def echo(text: str, err: bool = False) -> None:
    """Print, even a name that the stream's encoding lacks."""
    stream = sys.stderr if err else sys.stdout
    try:
        click.echo(
            text.encode(stream.encoding, "backslashreplace").decode(stream.encoding), err=err
        )
    except OSError as error:
        streams.abandon(stream)
        # A reader such as `head` may leave early. The reports and the exit code still count.
        if not (err or isinstance(error, BrokenPipeError)):
            raise UsageError(f"The output cannot be written: {error.strerror}.") from None


def write(path: Path, content: str, mode: str = "w") -> None:
    with writing(path), path.open(mode, encoding="utf-8") as file:
        file.write(content + "\n")


def _render(run: Run, format: str) -> str:
    renderer = import_module(f"gradcheck.render.{'terminal' if format == 'text' else format}")
    return str(renderer.render(run))
