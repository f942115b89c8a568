"""From a Spec to its one Report: prepare its problems, run the engine on each, and sum up."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import CodeType
from typing import Any

from gradcheck.control import require_sound
from gradcheck.engine.checking import Screening, check_problem
from gradcheck.engine.gradient import gradient_of
from gradcheck.engine.scope import Scope
from gradcheck.engine.tally import over_modes
from gradcheck.errors import Unjudgeable, UsageError
from gradcheck.judge.coverage import Coverage
from gradcheck.layers import names
from gradcheck.layers.detect import backward_of, flat_upstream, maker_of
from gradcheck.layers.numpy.conventions import convention_of
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.model.running import preserved_state
from gradcheck.model.spec import Spec
from gradcheck.model.trees import is_within
from gradcheck.precise.watch import is_user_code
from gradcheck.prepare import prepare
from gradcheck.report import Report


def audit_spec(
    spec: Spec,
    *,
    seed: int = 0,
    max_examples: int = 100,
    replay: Sequence[Example] = (),
    screen: bool = True,
    on_fault: Callable[[Report], object] = bool,
    blame: Callable[[Spec, Problem, Report], Report] | None = None,
) -> Report:
    """Search for a fault, starting with the stored examples in `replay`.

    `on_fault` is told of each fault as it is found, before the slow work of shrinking it.
    `blame` adds to the report on a fault what it finds within the layer.
    """
    from gradcheck.engine.auditing import audit_problem  # `check` has no need of Hypothesis

    if not isinstance(max_examples, int) or max_examples < 1:
        raise UsageError(f"max_examples is {max_examples!r}. Give a whole number of at least 1.")

    def tell(report: Report) -> None:
        on_fault(_named(report, spec, seed))

    def audit(problems: list[Problem]) -> Report:
        scope, reports = _scope(spec, problems), {}
        for problem in problems:
            stored = [example for example in replay if _home(example, problems) is problem]
            reports[problem.mode] = audit_problem(
                problem, seed, max_examples, stored, screen, scope, tell
            )
            if spec.calls and reports[problem.mode].verdict == "wrong":
                break  # further calls would only show it again
        report = scope.applied(over_modes(reports))
        if blame and report.counterexample and (home := _home(report.counterexample, problems)):
            return blame(spec, home, _named(report, spec, seed))
        return report

    return _report(spec, seed, audit)


def check_spec(
    spec: Spec, *, dy: Any = None, seed: int = 0, screen: Screening = True, diagnose: bool = True
) -> Report:
    """Judge the concrete inputs of the Spec. Without `screen`, mpmath does so at any size."""

    def check(problems: list[Problem]) -> Report:
        upstream, scope = flat_upstream(dy), _scope(spec, problems)
        reports = {
            p.mode: check_problem(p, upstream, seed, screen, diagnose, scope) for p in problems
        }
        return scope.requiring_rule(over_modes(reports))

    return _report(spec, seed, check, varies=False)


def replay_spec(spec: Spec, example: Example) -> Report:
    """Judge one stored example."""
    from gradcheck.engine.stored import replay_problem  # `check` has no need of Hypothesis

    def replay(problems: list[Problem]) -> Report:
        if (problem := _home(example, problems)) is None:
            raise Unjudgeable("the layer no longer has the mode of the stored example")
        return replay_problem(problem, example)

    return _report(spec, example.seed, replay)


def gradient_of_spec(spec: Spec, dy: Any) -> dict[str, Array]:
    """The true gradient at the concrete inputs of the Spec."""
    try:
        with preserved_state():
            problem = prepare(spec, forward_only=True)[0]
        return gradient_of(problem, flat_upstream(dy))
    except Unjudgeable as why:
        raise UsageError(f"{why}. Pass the forward as a plain function.") from None


def _report(
    spec: Spec, seed: int, run: Callable[[list[Problem]], Report], varies: bool = True
) -> Report:
    if not isinstance(seed, int) or seed < 0:
        raise UsageError(f"seed is {seed!r}. Give a whole number of at least 0.")
    with preserved_state():
        problems: list[Problem] = []
        try:
            report = run(problems := prepare(spec, varies=varies))
        except Unjudgeable as why:
            report = Report(
                "", "inconclusive", reason=str(why), notes=(why.remedy,) * bool(why.remedy)
            )
        require_sound(spec, problems, report)
    return _named(report, spec, seed)


def _named(report: Report, spec: Spec, seed: int) -> Report:
    name = spec.name or _name(spec.forward)
    return replace(report, name=name, location=report.location or _location(spec), seed=seed)


def _scope(spec: Spec, problems: list[Problem]) -> Scope:
    """Tell the engine which of the user's functions are backward passes."""
    written = getattr(spec.backward or backward_of(spec.forward), "__code__", None)
    # A tensor class's own `backward` only walks the graph.
    walker = getattr(spec.forward, "__qualname__", "").rpartition(".")[0] + ".backward"

    def is_backward(code: CodeType) -> bool:
        is_named = code is written or convention_of(code.co_name) is not None
        return is_named and not (spec.tensors and code.co_qualname == walker)

    # A module may have a method called `backward`, but autograd does not call that.
    is_called = maker_of(spec.forward) and not hasattr(spec.forward, "parameters")
    rule = backward_of(spec.forward) if is_called else None
    is_trusted = inspect.isfunction(rule) and is_user_code(rule.__globals__)
    declared = (any(is_within(k, name) for name in spec.inputs) for k in problems[0].wrt)
    return Scope(
        Coverage(problems[0].sources, is_backward),
        rule=written if is_trusted and spec.checks_backward else None,
        is_guessed=not spec.calls and not (spec.inputs and all(declared)),
        says_gradient=lambda name: name.partition("[")[0].rpartition(".")[2] in names.GRADIENT_WORD,
    )


def _home(example: Example, problems: list[Problem]) -> Problem | None:
    """The problem of a stored example. One from before the layer had modes goes to the first."""
    homes = (p for p in problems if example.mode in (str(p.mode), ""))
    return next(homes, None)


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
