"""From targets to the `Run` of all their layers."""

import shlex
import time
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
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
from gradcheck.runner.selection import select
from gradcheck.runner.tasks import audit_layer
from gradcheck.runner.waivers import idle_waivers
from gradcheck.runner.worker import Limits
from gradcheck.saving import target_of

T = TypeVar("T")

NOTHING_FOUND = (
    "No layer was found. Describe one at the top level of a module, as in "
    'layer = Spec(forward, backward, inputs={"x": floats("n")}).'
)

NOTHING_USED = "The program ran no hand-written backward pass."

Watcher = Callable[[int, int], None]  # told how many layers are done, of how many known so far


@dataclass(frozen=True)
class Plan:
    """What to run, and how."""

    targets: Sequence[str]  # or the words of a program that is recorded
    config: Config
    seed: int
    max_examples: int
    jobs: int
    limits: Limits
    shard: tuple[int, int] = (1, 1)
    recorded: Sequence[Source] | None = None  # a program's layers, in place of the targets'
    parcels: Mapping[Source, bytes] = field(default_factory=dict)  # see `Worker`

    @property
    def is_whole(self) -> bool:
        """Whether the targets may be all of the project's layers, as far as one can tell."""
        if self.recorded is not None:
            return False
        if self.config.targets:
            return all(
                any(map(Path(own).is_relative_to, self.targets)) for own in self.config.targets
            )
        return not any(s.attribute for target in self.targets for s in modules(target)[:1])

    def takes(self, name: str) -> bool:
        return self.is_in_shard(name) and not self.config.excludes(name)

    def is_in_shard(self, name: str) -> bool:
        """By name alone, so that machines agree even if one of them fails to load a module."""
        index, count = self.shard
        return zlib.crc32(name.encode(errors="replace")) % count == index - 1


@dataclass
class Answers(Generic[T]):
    """What came back from the workers."""

    finished: dict[str, Finished[T]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    unpaired: dict[str, tuple[Source, Report]] = field(default_factory=dict)
    found: set[str] = field(default_factory=set)  # also the layers that were not run
    automatic: set[str] = field(default_factory=set)  # those of them with no gradient of their own
    passed_over: dict[str, str] = field(default_factory=dict)
    elsewhere: int = 0
    interrupted: bool = False
    seconds: float = 0.0


def audit_layers(
    plan: Plan, watch: Watcher, replay: Mapping[str, Sequence[Example]]
) -> tuple[Run, dict[str, Source]]:
    """The run, and where each layer was found."""
    task = partial(audit_layer, config=plan.config, seed=plan.seed, max_examples=plan.max_examples)
    answers = run_on_layers(plan, lambda name: partial(task, replay=replay.get(name, ())), watch)
    sources = {name: finished.source for name, finished in answers.finished.items()}
    sources |= {name: source for name, (source, _) in answers.unpaired.items()}
    results = [_result(name, answers, plan) for name in sorted(sources)]
    is_complete = not (answers.errors or answers.interrupted)
    nothing = NOTHING_FOUND if plan.recorded is None else NOTHING_USED
    notes = [nothing] * (is_complete and not (results or answers.elsewhere))
    notes += idle_waivers(plan.config, results, answers.found, is_complete and plan.is_whole)
    errors, elsewhere, interrupted = answers.errors, answers.elsewhere, answers.interrupted
    run = Run(results, errors, notes, elsewhere, interrupted, answers.seconds, answers.passed_over)
    return run, sources


def run_on_layers(
    plan: Plan,
    task_for: Callable[[str], Task[T] | None],
    watch: Watcher,
    files: Collection[Path] | None = None,
) -> Answers[T]:
    """Run a task on each layer of the plan that has one. Ctrl-C keeps what is done.

    With `files`, no other module is searched.
    """

    def selected(name: str, is_automatic: bool) -> Task[T] | None:
        is_wanted = plan.takes(name) and not (is_automatic and plan.config.hand_written)
        return task_for(name) if is_wanted else None

    start, total = time.monotonic(), 0
    if plan.recorded is None:
        sources, clashes, passed_over = select(plan.targets, plan.config)
    else:
        sources, clashes, passed_over = (
            [s for s in plan.recorded if not plan.config.excludes(s)],
            {},
            {},
        )
    sources = [source for source in sources if files is None or source.path in files]
    answers = Answers[T](errors=clashes, passed_over=passed_over)
    try:
        with closing(run(sources, selected, plan.jobs, plan.limits, plan.parcels)) as events:
            for event in events:
                _note(event, answers, plan)
                total += event.taken if isinstance(event, Imported) else 0
                watch(len(answers.finished), total)
    except KeyboardInterrupt:
        answers.interrupted = True
    finished, errors = sorted(answers.finished.items()), sorted(answers.errors.items())
    seconds = time.monotonic() - start
    return replace(answers, finished=dict(finished), errors=dict(errors), seconds=seconds)


def _note(event: Imported | Finished[T], answers: Answers[T], plan: Plan) -> None:
    if isinstance(event, Imported):
        names = {*event.names, *(report.name for report in event.unpaired)} - answers.found
        answers.found |= names
        answers.automatic |= set(event.automatic)
        answers.elsewhere += sum(
            not (plan.config.excludes(n) or plan.is_in_shard(n)) for n in names
        )
        for report in (report for report in event.unpaired if plan.takes(report.name)):
            attribute = report.name.removeprefix(f"{event.source.label}:")
            answers.unpaired[report.name] = replace(event.source, attribute=attribute), report
        if event.error:
            name = ":".join(filter(None, [event.source.label, event.source.attribute]))
            answers.errors[name] = event.error
    elif isinstance(event.answer, UsageError):
        answers.errors[event.name] = f"{event.name}: {event.answer}"
    else:
        answers.finished[event.name] = event


def _result(name: str, answers: Answers[Report], plan: Plan) -> Result:
    if name in answers.unpaired:
        source, report = answers.unpaired[name]
        result = Result(report, outcome_of(report))
    else:
        finished = answers.finished[name]
        source, report = finished.source, _report(finished, plan.seed)
        cut_short = "" if isinstance(finished.answer, Report) else str(finished.answer)
        result = Result(report, outcome_of(report), seconds=finished.seconds, cut_short=cut_short)
    result = replace(
        result, replay=_replay_command(source, plan), is_automatic=name in answers.automatic
    )
    if report.verdict != "pass" and (waiver := plan.config.waiver(name)):
        return replace(result, outcome="excused", remark=f"waived: {waiver}")
    return result


def _report(finished: Finished[Report], seed: int) -> Report:
    if isinstance(finished.answer, Report):
        return finished.answer
    if fault := finished.interim:
        note = (
            f"The fault is shown as it was found, since the audit ended early: {finished.answer}."
        )
        return replace(fault, notes=(*fault.notes, note))
    where = str(finished.source.path)
    return Report(finished.name, "error", reason=str(finished.answer), location=where, seed=seed)


def _replay_command(source: Source, plan: Plan) -> str:
    is_run = plan.recorded is not None
    words = (
        ["gradcheck", "run"] if is_run else ["gradcheck", "audit", target_of(source, Path.cwd())]
    )
    words += ["--seed", str(plan.seed)] * (plan.seed != 0)
    words += ["--max-examples", str(plan.max_examples)] * (plan.max_examples != 100)
    words += ["--order", "2"] * (plan.config.further.order == 2)
    return shlex.join(words + ["--jvp"] * plan.config.further.jvp + [*plan.targets] * is_run)
