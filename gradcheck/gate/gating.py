"""A whole run against the baseline: judging it, or recording it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gradcheck.discover import modules
from gradcheck.gate import changes
from gradcheck.gate.baseline import Baseline
from gradcheck.gate.changes import Observed
from gradcheck.gate.entries import Entry
from gradcheck.gate.observing import Observations
from gradcheck.model.codec import encode_example
from gradcheck.report.results import PROGRAM, Result, Run
from gradcheck.report.values import counted
from gradcheck.runner.audits import Plan


def judge(seen: Observations, baseline: Baseline, plan: Plan, folder: Path) -> Run:
    """The run with each result weighed against the baseline, and with the layers that are gone."""
    run = seen.run
    targets = plan.targets if plan.recorded is None else ()
    covered = {name for target in targets for name in _covered(baseline, target, folder)}
    covered |= baseline.keys() if plan.recorded is not None else set()
    gone = [
        changes.vanished(name, baseline[name].file and str(folder / baseline[name].file))
        for name in sorted(covered.difference(seen.layers))
        if plan.is_in_shard(name) and _was_looked_for(name, run)
    ]
    results = [changes.compare(now, baseline.get(name)) for name, now in seen.layers.items()]
    outside = len(baseline.keys() - covered - seen.layers.keys())
    notes = [f"Not checked: {counted(outside, 'layer')} of the baseline, outside these targets."]
    return replace(run, results=[*results, *gone], notes=[*run.notes, *(notes if outside else [])])


def reservations(seen: Observations, baseline: Baseline) -> Iterator[str]:
    """What keeps this run from holding the layers to all that it could."""
    pairs = [(now, baseline[name]) for name, now in seen.layers.items() if name in baseline]
    if loose := sum(entry.is_loose for _, entry in pairs):
        yield (
            f"For {counted(loose, 'layer')}, the baseline does not record what was checked, or how "
            "far a known fault extends. Run with --update to tighten it."
        )
    if smaller := [
        entry.evidence.budget
        for now, entry in pairs
        if entry.evidence and entry.evidence.budget > now.evidence.budget
    ]:
        yield f"This run tried fewer examples than the baseline's --max-examples {max(smaller)}."


def conclusion(run: Run) -> str:
    failed = sum(result.outcome == "failed" for result in run.results)
    if failed:
        can_accept = not any(result.is_unanswered for result in run.results)
        remedy = " Accept that with --update." * can_accept
        return f"The gate fails: {counted(failed, 'layer')} got worse.{remedy}"
    return "The gate cannot decide." if run.exit_code else "The gate passes."


def record(run: Run, seen: Observations, folder: Path, baseline: Baseline) -> Baseline:
    """The baseline with what a judged run found. Entries that it did not reach are kept."""
    recorded = dict(baseline)
    for result in run.results:
        name = result.report.name
        if name not in seen.layers:
            recorded.pop(name, None)
        elif not _is_unsettled(result):
            file = _relative(seen.sources[name].path, folder)
            recorded[name] = _entry(seen.layers[name], result.change, file, baseline.get(name))
    return recorded


def accepted(result: Result) -> Result:
    """A result as it stands once recorded: nothing that the baseline holds fails the gate."""
    if _is_unsettled(result):
        return result
    is_pass = result.report.verdict == "pass"
    remark = "" if result.change else result.remark
    return replace(result, outcome="passed" if is_pass else "excused", remark=remark)


def _is_unsettled(result: Result) -> bool:
    """Whether a worker was lost before there was anything to record, or to tighten."""
    is_unsurveyed = result.change == "not judged" and result.report.verdict != "inconclusive"
    return result.is_unanswered or is_unsurveyed


def _covered(baseline: Baseline, target: str, folder: Path) -> set[str]:
    """The entries that a target must yield, even those whose files have been deleted."""
    sources = modules(target)
    if sources and sources[0].attribute:
        return baseline.keys() & {f"{sources[0].label}:{sources[0].attribute}"}
    # By name, since an installed module has no recorded file; and by file, since names can change.
    prefixes = tuple(f"{source.label}:" for source in sources)
    places = {source.path for source in sources}
    if Path(target).exists():
        places.add(Path(target).resolve())
    else:
        prefixes += (f"{target}.",)
        places |= {source.path.parent for source in sources if source.path.stem == "__init__"}
    return {
        name
        for name, entry in baseline.items()
        if name.startswith(prefixes)
        or (entry.file and places & {folder / entry.file, *(folder / entry.file).parents})
    }


def _was_looked_for(name: str, run: Run) -> bool:
    return not (run.interrupted or run.errors.keys() & {name, name.partition(":")[0], PROGRAM})


def _entry(now: Observed, change: str, file: str, old: Entry | None) -> Entry:
    report = now.result.report
    cases = old.cases if old else ()
    example = report.counterexample
    if example and encode_example(example) not in map(encode_example, cases):
        cases += (example,)
    is_unchanged = old and old.verdict == report.verdict and change in ("", "known")
    if old and is_unchanged and not changes.has_improved(now, old):
        return replace(old, file=file, cases=cases)  # so that a diff shows only what matters
    figures = _one_digit(report.error), _one_digit(report.sensitivity)
    right, extent = report.diagnosis.right, now.survey.extent if now.survey else None
    return Entry(file, report.verdict, report.method, *figures, cases, right, now.evidence, extent)


def _one_digit(figure: float | None) -> float | None:
    return figure and float(f"{figure:.0e}")


def _relative(path: Path, folder: Path) -> str:
    is_ours = path.is_relative_to(folder) and "site-packages" not in path.parts
    return path.relative_to(folder).as_posix() if is_ours else ""
