"""From a Spec to its one Report, over all its modes."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gradcheck.adapters import adapt
from gradcheck.engine.checking import check_problem
from gradcheck.engine.tally import Tally
from gradcheck.errors import UsageError
from gradcheck.example import Example
from gradcheck.frameworks import backward_of
from gradcheck.judge.judge import Judge
from gradcheck.judge.trial import REFUSED
from gradcheck.layer import Problem, Unjudgeable
from gradcheck.oracle.native import preserved_state
from gradcheck.report import STRONGEST_FIRST, WORST_FIRST, Report
from gradcheck.search.landmarks import numbers_in
from gradcheck.spec import Spec


def audit_spec(
    spec: Spec,
    *,
    seed: int = 0,
    max_examples: int = 100,
    replay: Sequence[Example] = (),
    screen: bool = True,
) -> Report:
    """Search for a fault, starting with the stored examples in `replay`."""
    from gradcheck.engine.auditing import audit_problem  # `check` has no need of Hypothesis

    if not isinstance(max_examples, int) or max_examples < 1:
        raise UsageError(f"max_examples is {max_examples!r}. Give a whole number of at least 1.")
    landmarks = numbers_in(spec.forward, spec.backward, spec.reference)

    def audit(problem: Problem) -> Report:
        stored = [example for example in replay if example.mode == problem.mode]
        return audit_problem(problem, landmarks, seed, max_examples, stored, screen)

    return _over_modes(spec, seed, audit)


def check_spec(
    spec: Spec, *, dy: Any = None, seed: int = 0, screen: bool = True, diagnose: bool = True
) -> Report:
    """Judge the concrete inputs of the Spec. Without `screen`, mpmath does so at any size."""
    return _over_modes(spec, seed, lambda p: check_problem(p, dy, seed, screen, diagnose))


def replay_spec(spec: Spec, example: Example) -> Report:
    """Judge one stored example."""
    from gradcheck.engine.stored import judge_stored
    from gradcheck.search.building import Builder

    def replay(problem: Problem) -> Report:
        tally = Tally(judge := Judge(problem))
        tally.add(judge_stored(example, judge, Builder(problem)))
        return tally.explained()

    return _over_modes(spec, example.seed, replay, example.mode)


def _over_modes(
    spec: Spec, seed: int, run: Callable[[Problem], Report], mode: str | None = None
) -> Report:
    if not isinstance(seed, int) or seed < 0:
        raise UsageError(f"seed is {seed!r}. Give a whole number of at least 0.")
    with preserved_state():
        try:
            problems = [problem for problem in adapt(spec) if mode in (None, problem.mode)]
            report = _merged([(problem.mode, run(problem)) for problem in problems])
        except Unjudgeable as why:
            report = Report(
                "", "inconclusive", reason=str(why), notes=(why.guess,) * bool(why.guess)
            )
    return replace(
        report, name=spec.name or _name(spec.forward), location=_location(spec), seed=seed
    )


def _merged(runs: list[tuple[str, Report]]) -> Report:
    if len(runs) == 1:
        return runs[0][1]
    if not runs:
        raise Unjudgeable("the layer no longer has the mode of the stored example")
    refused = [mode for mode, r in runs if REFUSED in r.set_aside_for and not r.judged]
    modes = [(mode, report) for mode, report in runs if mode not in refused]
    reports = [report for _, report in modes] or [runs[0][1]]
    worst = min(reports, key=lambda report: WORST_FIRST.index(report.verdict))
    notes = [note for r in reports if r.verdict in (worst.verdict, "pass") for note in r.notes]
    notes += [f"The backward refuses to run in {mode} mode." for mode in refused]
    worst = replace(
        worst,
        judged_by=dict(sum((Counter(r.judged_by) for r in reports), Counter())),
        set_aside_for=dict(sum((Counter(r.set_aside_for) for r in reports), Counter())),
        modes={mode: report.verdict for mode, report in modes},
        notes=tuple(dict.fromkeys(notes)),
    )
    if worst.verdict != "pass":
        return worst
    return replace(
        worst,
        method=max((report.method for report in reports), key=STRONGEST_FIRST.index),
        error=max(report.error or 0.0 for report in reports),
        sensitivity=max(report.sensitivity or 1.0 for report in reports),
    )


def _name(target: Any) -> str:
    target = getattr(target, "func", target)  # a functools.partial
    return str(getattr(target, "__name__", type(target).__name__))


def _location(spec: Spec) -> str:
    """Where the backward is written, or else the forward."""
    targets: list[Any] = [spec.backward, backward_of(spec.forward), spec.forward]
    for target in targets:
        with suppress(AttributeError, ValueError):
            code = inspect.unwrap(getattr(target, "func", target)).__code__
            return f"{code.co_filename}:{code.co_firstlineno}"
    with suppress(OSError, TypeError):
        kind = spec.forward if isinstance(spec.forward, type) else type(spec.forward)
        return f"{inspect.getsourcefile(kind)}:{inspect.getsourcelines(kind)[1]}"
    return ""
