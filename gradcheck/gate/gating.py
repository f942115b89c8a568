"""A whole run against the baseline: judging it, or recording it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gradcheck.discover import Source, modules
from gradcheck.gate import changes
from gradcheck.gate.baseline import Baseline, Entry
from gradcheck.model.codec import encode_example
from gradcheck.report.results import Result, Run
from gradcheck.report.values import counted
from gradcheck.runner.audits import Plan


def judge(run: Run, baseline: Baseline, plan: Plan, folder: Path) -> Run:
    """The run with each result weighed against the baseline, and with the layers that are gone."""
    found = {result.report.name for result in run.results}
    covered = {name for target in plan.targets for name in _covered(baseline, target, folder)}
    gone = [
        changes.vanished(name, baseline[name].file and str(folder / baseline[name].file))
        for name in covered
        if name not in found and plan.is_in_shard(name) and _was_looked_for(name, run)
    ]
    results = [changes.compare(result, baseline.get(result.report.name)) for result in run.results]
    outside = len(baseline.keys() - covered - found)
    notes = [f"Not checked: {counted(outside, 'layer')} of the baseline, outside these targets."]
    return replace(run, results=[*results, *gone], notes=[*run.notes, *(notes if outside else [])])


def conclusion(run: Run) -> str:
    failed = sum(result.outcome == "failed" for result in run.results)
    if failed:
        return f"The gate fails: {counted(failed, 'layer')} got worse. Accept that with --update."
    return "The gate cannot decide." if run.exit_code else "The gate passes."


def record(run: Run, baseline: Baseline, sources: Mapping[str, Source], folder: Path) -> Baseline:
    """The baseline with what a judged run found. Entries that it did not reach are kept."""
    recorded = dict(baseline)
    for result in run.results:
        name = result.report.name
        if name in sources:
            file = _relative(sources[name].path, folder)
            recorded[name] = _entry(result, file, baseline.get(name))
        else:
            recorded.pop(name, None)
    return recorded


def accepted(result: Result) -> Result:
    """A result as it stands once recorded: nothing that the baseline holds fails the gate."""
    is_pass = result.report.verdict == "pass"
    remark = "" if result.change else result.remark
    return replace(result, outcome="passed" if is_pass else "excused", remark=remark)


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
    return not (run.interrupted or name in run.errors or name.partition(":")[0] in run.errors)


def _entry(result: Result, file: str, old: Entry | None) -> Entry:
    report = result.report
    cases = old.cases if old else ()
    example = report.counterexample
    if example and encode_example(example) not in map(encode_example, cases):
        cases += (example,)
    is_unchanged = old and old.verdict == report.verdict and result.change in ("", "known")
    if old and is_unchanged and not changes.has_improved(report, old):
        return replace(old, file=file, cases=cases)  # so that a diff shows only what matters
    error, sensitivity = _one_digit(report.error), _one_digit(report.sensitivity)
    right = report.diagnosis.right
    return Entry(file, report.verdict, report.method, error, sensitivity, cases, right)


def _one_digit(figure: float | None) -> float | None:
    return figure and float(f"{figure:.0e}")


def _relative(path: Path, folder: Path) -> str:
    is_ours = path.is_relative_to(folder) and "site-packages" not in path.parts
    return path.relative_to(folder).as_posix() if is_ours else ""
