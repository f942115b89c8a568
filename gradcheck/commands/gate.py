"""`gradcheck gate`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from gradcheck.commands.destinations import writable, writing
from gradcheck.commands.output import open_ended_progress, publish
from gradcheck.commands.planning import hand_written_option, planned, targets_argument
from gradcheck.errors import UsageError
from gradcheck.gate import baseline, gating
from gradcheck.gate.baseline import Baseline
from gradcheck.gate.observing import Observations, observe
from gradcheck.report.results import Run
from gradcheck.report.values import counted
from gradcheck.runner.audits import Plan


@click.command("gate")
@targets_argument
@planned
@hand_written_option
@click.option("--update", is_flag=True, help="Record this run in the baseline.")
@click.option(
    "--baseline",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default="gradcheck-baseline.json",
    show_default=True,
    help="The baseline file.",
)
def command(plan: Plan, format: str, reports: Sequence[Path], update: bool, path: Path) -> None:
    """Fail if any layer is worse than in the baseline.

    That is a new fault, a known one that grew or spread, a layer that vanished, a pass that became
    inconclusive or less accurate, or less evidence than before. Faults that the baseline holds do
    not fail it.
    """
    known = read_baseline(path, update, reports)
    publish(concluded(observed(known, update, plan), known, plan, path, update), format, reports)


def read_baseline(path: Path, update: bool, reports: Sequence[Path]) -> Baseline:
    if any(report.resolve() == path.resolve() for report in reports):
        raise UsageError(f"--report would overwrite the baseline, {path}. Choose another name.")
    return baseline.read_if_any(writable(path)) if update else baseline.read(path)


def observed(known: Baseline, update: bool, plan: Plan) -> Observations:
    with open_ended_progress("gating") as show:
        return observe(plan, known, update, show)


def concluded(seen: Observations, known: Baseline, plan: Plan, path: Path, update: bool) -> Run:
    """The run against the baseline, which is written with `update`."""
    run = gating.judge(seen, known, plan, path.parent.resolve())
    if update:
        return _recorded(run, seen, path)
    return _noting(run, *gating.reservations(seen, known), gating.conclusion(run))


def _recorded(judged: Run, seen: Observations, path: Path) -> Run:
    run = replace(judged, results=[gating.accepted(result) for result in judged.results])
    if run.interrupted or run.errors or not (run.results or run.elsewhere):
        return _noting(run, f"{path} was not written, since the run is incomplete.")
    try:
        with writing(path):
            entries = baseline.update(
                path, partial(gating.record, run, seen, path.parent.resolve())
            )
    except UsageError as error:
        return run.without_output(error)
    notes = [f"{path} now holds {counted(len(entries), 'layer')}."]
    if left := sum(result.outcome in ("failed", "undecided") for result in run.results):
        notes.append(f"Not recorded: {counted(left, 'layer')} that timed out or crashed.")
    return _noting(run, *notes)


def _noting(run: Run, *notes: str) -> Run:
    return replace(run, notes=[*run.notes, *notes])
