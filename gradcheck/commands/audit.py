"""`gradcheck audit`."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click

from gradcheck.commands.destinations import writable
from gradcheck.commands.output import echo, open_ended_progress, publish
from gradcheck.commands.planning import planned
from gradcheck.discover import Source, describe
from gradcheck.errors import UsageError
from gradcheck.render import listing
from gradcheck.report.results import Result, Run
from gradcheck.report.values import one_line
from gradcheck.runner.audits import Plan, audit_layers, run_on_layers
from gradcheck.saving import save_in


@click.command("audit")
@planned
@click.option("--list", "only_list", is_flag=True, help="Show what was found and inferred.")
@click.option(
    "--save-tests",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each failure in this folder, as a test that replays it.",
)
def command(
    plan: Plan, format: str, reports: Sequence[Path], only_list: bool, save_tests: Path | None
) -> None:
    """Search for inputs at which a backward pass is wrong.

    A TARGET is a file, a folder or a dotted module, or one layer as `file.py:name` or
    `module:name`. With none, the targets under [tool.gradcheck] in pyproject.toml are taken.
    An audit imports and runs the code that it is pointed at.
    """
    if only_list:
        if format not in ("text", "json") or reports or save_tests:
            raise UsageError("--list audits nothing. Use it alone, or with --format json.")
        _list(plan, format)
    if save_tests:
        writable(save_tests)
    with open_ended_progress("auditing") as show:
        run, sources = audit_layers(plan, show, replay={})
    if save_tests:
        run = replace(run, results=[_saved(result, sources, save_tests) for result in run.results])
    publish(run, format, reports)


def _saved(result: Result, sources: Mapping[str, Source], folder: Path) -> Result:
    report = result.report
    if report.counterexample is None or result.outcome != "failed":
        return result
    path = save_in(folder, report, sources[report.name])
    return replace(result, replay=shlex.join(["pytest", str(path)]))


def _list(plan: Plan, format: str) -> NoReturn:
    with open_ended_progress("looking") as show:
        answers = run_on_layers(plan, lambda name: describe, show)
    layers = {name: str(finished.answer) for name, finished in answers.finished.items()}
    echo(listing.as_json(layers, answers.errors) if format == "json" else listing.as_text(layers))
    for message in answers.errors.values():
        echo(f"Error: {one_line(message)}", err=True)
    found = len(layers) + answers.elsewhere
    sys.exit(Run([], answers.errors, elsewhere=found, interrupted=answers.interrupted).exit_code)
