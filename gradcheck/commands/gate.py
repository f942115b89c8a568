"""`gradcheck gate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import click

from gradcheck.commands.destinations import writable, writing
from gradcheck.commands.output import open_ended_progress, publish
from gradcheck.commands.planning import planned
from gradcheck.discover import Source
from gradcheck.errors import UsageError
from gradcheck.gate import baseline, gating
from gradcheck.report.results import Run
from gradcheck.report.values import counted
from gradcheck.runner.audits import Plan, audit_layers


@click.command("gate")
@planned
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

    That is a new fault, a layer that vanished, a pass that became inconclusive or fell to a
    weaker oracle, or accuracy that clearly worsened. Faults that the baseline holds do not fail it.
    """
    if any(report.resolve() == path.resolve() for report in reports):
        raise UsageError(f"--report would overwrite the baseline, {path}. Choose another name.")
    known = _entries(writable(path)) if update else baseline.read(path)
    with open_ended_progress("gating") as show:
        cases = {name: entry.cases for name, entry in known.items()}
        run, sources = audit_layers(plan, show, cases)
    run = gating.judge(run, known, plan, path.parent.resolve())
    run, note = _update(run, sources, path) if update else (run, gating.conclusion(run))
    publish(replace(run, notes=[*run.notes, note]), format, reports)


def _update(run: Run, sources: Mapping[str, Source], path: Path) -> tuple[Run, str]:
    run = replace(run, results=[gating.accepted(result) for result in run.results])
    if run.exit_code:
        return run, f"{path} was not written, since the run is incomplete."
    # Read again: a run on other targets may have written it meanwhile.
    entries = gating.record(run, _entries(path), sources, path.parent.resolve())
    with writing(path):
        baseline.write(path, entries)
    return run, f"{path} now holds {counted(len(entries), 'layer')}."


def _entries(path: Path) -> baseline.Baseline:
    return baseline.read(path) if path.exists() else {}
