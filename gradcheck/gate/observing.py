"""The work of the gate: an audit of every layer, and then a survey of those that are faulty."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from gradcheck.discover import Source
from gradcheck.gate.baseline import Baseline
from gradcheck.gate.changes import Observed
from gradcheck.gate.entries import Entry
from gradcheck.gate.evidence import Evidence
from gradcheck.gate.extent import Survey, survey
from gradcheck.report import FAULTS
from gradcheck.report.results import Result, Run
from gradcheck.runner.audits import Plan, Watcher, audit_layers, run_on_layers


@dataclass(frozen=True)
class Observations:
    run: Run
    layers: Mapping[str, Observed]
    sources: Mapping[str, Source]


def observe(plan: Plan, baseline: Baseline, is_update: bool, watch: Watcher) -> Observations:
    run, sources = audit_layers(plan, watch, {k: entry.cases for k, entry in baseline.items()})
    results = {result.report.name: result for result in run.results}
    task = partial(survey, config=plan.config, seed=plan.seed, budget=plan.max_examples)
    extents = {name: entry.extent for name, entry in baseline.items()}
    tasks = {
        name: partial(task, known=extents.get(name), case=result.report.counterexample)
        for name, result in results.items()
        if _needs_survey(result, baseline.get(name), is_update)
    }
    surveys: dict[str, Survey] = {}
    if tasks and not run.interrupted:
        answers = run_on_layers(plan, tasks.get, watch, {sources[name].path for name in tasks})
        surveys = {k: f.answer for k, f in answers.finished.items() if isinstance(f.answer, Survey)}
        seconds = (run.seconds or 0) + answers.seconds
        run = replace(run, interrupted=answers.interrupted, seconds=seconds)
    layers = {
        name: Observed(result, Evidence.of(result.report, plan.max_examples), surveys.get(name))
        for name, result in results.items()
    }
    return Observations(run, layers, sources)


def _needs_survey(result: Result, entry: Entry | None, is_update: bool) -> bool:
    if result.report.verdict not in FAULTS or result.is_unanswered:
        return False
    is_known = entry and entry.verdict == result.report.verdict and entry.extent
    return is_update or bool(is_known and result.outcome != "excused")
