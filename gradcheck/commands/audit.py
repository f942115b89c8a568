"""`gradcheck audit`."""

import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import click

from gradcheck.commands.destinations import writable
from gradcheck.commands.output import echo, open_ended_progress, publish
from gradcheck.commands.planning import hand_written_option, planned, targets_argument
from gradcheck.discover import Source, describe
from gradcheck.errors import UsageError
from gradcheck.render import listing
from gradcheck.report import Report
from gradcheck.report.results import Run
from gradcheck.report.values import one_line
from gradcheck.runner.audits import Answers, Plan, audit_layers, run_on_layers
from gradcheck.saving import save_in

list_option = click.option(
    "--list", "only_list", is_flag=True, help="Show what was found and inferred."
)
save_tests_option = click.option(
    "--save-tests",
    type=click.Path(file_okay=False, path_type=Path),
    help="Save each failure in this folder, as a test that replays it.",
)


@click.command("audit")
@targets_argument
@planned
@hand_written_option
@list_option
@save_tests_option
def command(
    plan: Plan, format: str, reports: Sequence[Path], only_list: bool, save_tests: Path | None
) -> None:
    """Search for inputs at which a backward pass is wrong.

    A TARGET is a file, a folder or a dotted module, or one layer as `file.py:name` or
    `module:name`. With none, the targets under [tool.gradcheck] in pyproject.toml are taken.

    An audit imports and runs the code that it is pointed at.
    """
    require_outputs(format, reports, only_list, save_tests)
    if only_list:
        show_list(described(plan), format)
    run, sources = audited(plan)
    if folder := save_tests:
        run = with_saved_tests(run, lambda report: save_in(folder, report, sources[report.name]))
    publish(run, format, reports)


def require_outputs(
    format: str, reports: Sequence[Path], only_list: bool, save_tests: Path | None
) -> None:
    if only_list and (format not in ("text", "json") or reports or save_tests):
        raise UsageError("--list audits nothing. Use it alone, or with --format json.")
    if save_tests:
        writable(save_tests)


def audited(plan: Plan) -> tuple[Run, dict[str, Source]]:
    with open_ended_progress("auditing") as show:
        return audit_layers(plan, show, replay={})


def with_saved_tests(run: Run, save: Callable[[Report], Path]) -> Run:
    results, run = [], run.folded()
    for result in run.results:
        if result.report.counterexample and result.outcome == "failed":
            try:
                result = replace(result, replay=shlex.join(["pytest", str(save(result.report))]))
            except UsageError as error:
                run = run.without_output(error)
        results.append(result)
    return replace(run, results=results)


def described(plan: Plan) -> Answers[str]:
    with open_ended_progress("looking") as show:
        return run_on_layers(plan, lambda name: partial(describe, config=plan.config), show)


def show_list(answers: Answers[str], format: str) -> NoReturn:
    """Hand-written gradients come first."""
    names = sorted(answers.finished, key=answers.automatic.__contains__)
    layers = {name: str(answers.finished[name].answer) for name in names}
    layers |= {k: f"cannot be judged: {r.reason}" for k, (_, r) in answers.unpaired.items()}
    if format == "json":
        echo(listing.as_json(layers, answers.passed_over, answers.errors))
    else:
        echo(listing.as_text(layers, answers.passed_over))
    for message in answers.errors.values():
        echo(f"Error: {one_line(message)}", err=True)
    found = len(layers) + answers.elsewhere
    sys.exit(Run([], answers.errors, elsewhere=found, interrupted=answers.interrupted).exit_code)
