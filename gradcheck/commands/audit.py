"""`gradcheck audit`."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from gradcheck.commands.destinations import writable
from gradcheck.commands.output import echo, open_ended_progress, publish
from gradcheck.commands.planning import planned
from gradcheck.discover import Source, describe
from gradcheck.errors import UsageError
from gradcheck.render import listing
from gradcheck.report.results import Run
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
        run = _with_saved_tests(run, sources, save_tests)
    publish(run, format, reports)


def _with_saved_tests(run: Run, sources: Mapping[str, Source], folder: Path) -> Run:
    results = []
    for result in run.results:
        if result.report.counterexample and result.outcome == "failed":
            try:
                path = save_in(folder, result.report, sources[result.report.name])
                result = replace(result, replay=shlex.join(["pytest", str(path)]))
            except UsageError as error:
                run = run.without_output(error)
        results.append(result)
    return replace(run, results=results)


def _list(plan: Plan, format: str) -> NoReturn:
    with open_ended_progress("looking") as show:
        answers = run_on_layers(plan, lambda name: partial(describe, config=plan.config), show)
    layers = {name: str(finished.answer) for name, finished in answers.finished.items()}
    layers |= {k: f"cannot be judged: {r.reason}" for k, (_, r) in answers.unpaired.items()}
    if format == "json":
        echo(listing.as_json(layers, answers.passed_over, answers.errors))
    else:
        echo(listing.as_text(layers, answers.passed_over))
    for message in answers.errors.values():
        echo(f"Error: {one_line(message)}", err=True)
    found = len(layers) + answers.elsewhere
    sys.exit(Run([], answers.errors, elsewhere=found, interrupted=answers.interrupted).exit_code)
