"""The functions that users call."""

from dataclasses import dataclass, fields, replace
from typing import Any

from gradcheck.engine import audit_spec, check_spec, replay_spec
from gradcheck.engine.gradient import gradient_of
from gradcheck.errors import GradientError, UsageError
from gradcheck.example import Example
from gradcheck.layer import Array
from gradcheck.report import Report
from gradcheck.spec import Spec


@dataclass
class Defaults:
    """What a call uses for the options that it leaves out. The pytest plugin sets these."""

    seed: int = 0
    max_examples: int = 100


defaults = Defaults()


def audit(
    forward: Any,
    backward: Any = None,
    *,
    seed: int | None = None,
    max_examples: int | None = None,
    **options: Any,
) -> Report:
    """Search for inputs at which the backward is at fault, and shrink the first one found.

    Takes a Spec, or the arguments of one. Raises GradientError unless the verdict is `pass`.
    """
    __tracebackhide__ = True
    budget = defaults.max_examples if max_examples is None else max_examples
    spec = _as_spec(forward, backward, options)
    return _passed(audit_spec(spec, seed=_or_default(seed), max_examples=budget))


def check(
    forward: Any,
    backward: Any = None,
    *,
    dy: Any = None,
    seed: int | None = None,
    screen: bool = True,
    **options: Any,
) -> Report:
    """Judge the backward at the concrete `inputs` given, for `dy` or else a random one.

    Takes a Spec, or the arguments of one. Raises GradientError unless the verdict is `pass`.
    With `screen=False`, mpmath judges even a large input that the fast screen would let through.
    """
    __tracebackhide__ = True
    spec = _as_spec(forward, backward, options)
    return _passed(check_spec(spec, dy=dy, seed=_or_default(seed), screen=screen))


def replay(spec: Spec, example: Example) -> Report:
    """Judge a counterexample again. Raises GradientError unless it now passes."""
    __tracebackhide__ = True
    return _passed(replay_spec(_as_spec(spec, None, {}), example))


def numeric_gradient(forward: Any, dy: Any, **options: Any) -> dict[str, Array]:
    """The gradient of `sum(dy * forward(**inputs))` by each float array, to the last bit.

    It takes two runs in mpmath for each input element. A forward that cannot run there gets
    Richardson differences, with a warning. At a kink the result is the mean of the two slopes.
    """
    return gradient_of(_as_spec(forward, None, options), dy)


def _as_spec(forward: Any, backward: Any, options: dict[str, Any]) -> Spec:
    known = [field.name for field in fields(Spec) if field.kw_only]
    for unknown in (name for name in options if name not in known):
        raise UsageError(
            f"There is no option {unknown!r}. Those of a Spec are: {', '.join(known)}."
        )
    if not isinstance(forward, Spec):
        return Spec(forward, backward, **options)
    return replace(forward, backward=backward or forward.backward, **options)


def _or_default(seed: int | None) -> int:
    return defaults.seed if seed is None else seed


def _passed(report: Report) -> Report:
    __tracebackhide__ = True
    if report.verdict != "pass":
        raise GradientError(report)
    return report
