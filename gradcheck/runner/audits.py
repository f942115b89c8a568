"""From targets to the `Run` of all their layers."""

import shlex
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from gradcheck.discover import Config, Source, modules
from gradcheck.errors import UsageError
from gradcheck.model.example import Example
from gradcheck.report import Report
from gradcheck.report.results import Result, Run, outcome_of
from gradcheck.runner.schedule import Finished, Imported, Task, run
from gradcheck.runner.tasks import audit_layer
from gradcheck.runner.worker import Limits
from gradcheck.saving import target_of

T = TypeVar("T")

NOTHING_FOUND = (
    "No layer was found. Describe one at the top level of a module, as in "
    'layer = Spec(forward, backward, inputs={"x": floats("n")}).'
)

Watcher = Callable[[int, int], None]  # told how many layers are done, of how many known so far


@dataclass(frozen=True)
class Plan:
    """What to run, and how."""

    targets: Sequence[str]
    config: Config
    seed: int
    max_examples: int
    jobs: int
    limits: Limits
    shard: tuple[int, int] = (1, 1)

    def is_in_shard(self, name: str) -> bool:
        """By name alone, so that machines agree even if one of them fails to load a module."""
        index, count = self.shard
        return zlib.crc32(name.encode(errors="replace")) % count == index - 1


@dataclass
class Answers(Generic[T]):
    """What came back from the workers."""

    finished: dict[str, Finished[T]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    elsewhere: int = 0
    interrupted: bool = False
    seconds: float = 0.0


def audit_layers(
    plan: Plan, watch: Watcher, replay: Mapping[str, Sequence[Example]]
) -> tuple[Run, dict[str, Source]]:
    """The run, and where each layer was found."""
    task = partial(audit_layer, config=plan.config, seed=plan.seed, max_examples=plan.max_examples)
    answers = run_on_layers(plan, lambda name: partial(task, replay=replay.get(name, ())), watch)
    results = [_result(finished, plan) for finished in answers.finished.values()]
    sources = {name: finished.source for name, finished in answers.finished.items()}
    is_empty = not (results or answers.errors or answers.elsewhere or answers.interrupted)
    notes = [NOTHING_FOUND] if is_empty else []
    errors, elsewhere = answers.errors, answers.elsewhere
    return Run(results, errors, notes, elsewhere, answers.interrupted, answers.seconds), sources


def run_on_layers(
    plan: Plan, task_for: Callable[[str], Task[T] | None], watch: Watcher
) -> Answers[T]:
    """Run a task on each layer of the plan that has one. Ctrl-C keeps what is done."""

    def selected(name: str) -> Task[T] | None:
        return task_for(name) if plan.is_in_shard(name) and not plan.config.excludes(name) else None

    sources, clashes = _sources(plan)
    answers, start, total = Answers[T](errors=clashes), time.monotonic(), 0
    try:
        with closing(run(sources, selected, plan.jobs, plan.limits)) as events:
            for event in events:
                _note(event, answers, plan)
                total += event.taken if isinstance(event, Imported) else 0
                watch(len(answers.finished), total)
    except KeyboardInterrupt:
        answers.interrupted = True
    finished, errors = sorted(answers.finished.items()), sorted(answers.errors.items())
    seconds = time.monotonic() - start
    return replace(answers, finished=dict(finished), errors=dict(errors), seconds=seconds)


def _sources(plan: Plan) -> tuple[list[Source], dict[str, str]]:
    """The modules to load, and an error for each whose name another has taken."""
    everything = dict.fromkeys(source for target in plan.targets for source in modules(target))
    sources = [source for source in everything if not plan.config.excludes(source)]
    owners = {s.label: s.path for s in sorted(sources, key=lambda s: s.path, reverse=True)}
    errors = {
        str(source.path): f"{source.path} and {owners[source.label]} would both be reported as "
        f"{source.label!r}. Give them in separate runs, or exclude one."
        for source in sources
        if owners[source.label] != source.path
    }
    return [source for source in sources if str(source.path) not in errors], errors


def _note(event: Imported | Finished[T], answers: Answers[T], plan: Plan) -> None:
    if isinstance(event, Imported):
        answers.elsewhere += sum(not plan.config.excludes(n) for n in event.names) - event.taken
        if event.error:
            name = ":".join(filter(None, [event.source.label, event.source.attribute]))
            answers.errors[name] = event.error
    elif isinstance(event.answer, UsageError):
        answers.errors[event.name] = f"{event.name}: {event.answer}"
    else:
        answers.finished[event.name] = event


def _result(finished: Finished[Report], plan: Plan) -> Result:
    report = finished.answer
    if not isinstance(report, Report):
        where = str(finished.source.path)
        report = Report(finished.name, "error", reason=str(report), location=where, seed=plan.seed)
    words = ["gradcheck", "audit", target_of(finished.source, Path.cwd())]
    words += ["--seed", str(plan.seed)] * (plan.seed != 0)
    words += ["--max-examples", str(plan.max_examples)] * (plan.max_examples != 100)
    result = Result(report, outcome_of(report), replay=shlex.join(words), seconds=finished.seconds)
    if report.verdict != "pass" and (waiver := plan.config.waiver(report.name)):
        return replace(result, outcome="excused", remark=f"waived: {waiver}")
    return result
