"""`gradcheck run`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from gradcheck.commands import audit, gate
from gradcheck.commands.output import publish
from gradcheck.commands.planning import planned
from gradcheck.errors import UsageError
from gradcheck.runner.audits import Plan
from gradcheck.runner.programs import Aftermath, Program, after_program
from gradcheck.runner.rerunning import save_rerun

T = TypeVar("T")


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("targets", metavar="SCRIPT [ARGS]...", nargs=-1, type=click.UNPROCESSED)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for `python -m`.")
@click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="End the program once some layer has done N backward passes.",
)
@click.option(
    "--frameworks", is_flag=True, help="Also audit the rules of torch and JAX themselves."
)
@planned
@audit.list_option
@audit.save_tests_option
@click.option(
    "--baseline",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Fail only if a layer is worse than in this file.",
)
@click.option("--update", is_flag=True, help="Record this run in the baseline.")
def command(
    plan: Plan,
    is_module: bool,
    steps: int | None,
    frameworks: bool,
    format: str,
    reports: Sequence[Path],
    only_list: bool,
    save_tests: Path | None,
    path: Path | None,
    update: bool,
) -> None:
    """Run a program as Python would, and audit each hand-written gradient that it uses.

    Options come before SCRIPT. All that follows it is the program's.
    """
    program = Program(tuple(plan.targets), is_module, steps, frameworks)
    _require_program(program)
    audit.require_outputs(format, reports, only_list, save_tests)
    if update and not path:
        raise UsageError("--update needs a baseline to write. Add --baseline FILE.")
    environment = click.get_current_context().meta.get("environment", os.environ)
    # A format that a program is to read keeps stdout to itself.
    stdout = None if format in ("text", "github") else 2

    def after(job: Callable[[Plan], T]) -> tuple[T, Aftermath]:
        return after_program(program, plan, job, environment, stdout=stdout)

    if only_list:
        answers, aftermath = after(audit.described)
        answers.errors |= aftermath.errors
        audit.show_list(answers, format)
    if path:
        known = gate.read_baseline(path, update, reports)
        seen, aftermath = after(partial(gate.observed, known, update))
        seen = replace(seen, run=aftermath.added_to(seen.run))
        run = gate.concluded(seen, known, replace(plan, recorded=()), path, update)
    else:
        (run, _), aftermath = after(audit.audited)
        run = aftermath.added_to(run)
    if save_tests:
        run = audit.with_saved_tests(run, partial(save_rerun, save_tests, program))
    publish(run, format, reports)


def _require_program(program: Program) -> None:
    if not program.words:
        raise UsageError("There is no program. Give a script, or a module after -m.")
    script = program.words[0]
    if not (program.is_module or os.path.isfile(script)):
        raise UsageError(
            f"There is no script named {script!r}. Check the folder, or use -m for a module."
        )
