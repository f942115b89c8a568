"""The functions that users call."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from types import TracebackType
from typing import Any

from gradcheck.blame import with_culprits
from gradcheck.engine.checking import Screening
from gradcheck.errors import UsageError
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.spec import Spec
from gradcheck.pipeline import audit_spec, check_spec, gradient_of_spec, replay_spec
from gradcheck.report import GradientError, Report

__tracebackhide__ = True  # pytest shows the user's call, and none of these frames


@dataclass
class Defaults:
    """What a call uses for the options that it leaves out. The plugin and `bench` set these."""

    seed: int = 0
    max_examples: int = 100

    @contextmanager
    def set_to(self, seed: int | None, max_examples: int | None) -> Iterator[None]:
        """Use these for a while. None leaves one as it is."""
        before = self.seed, self.max_examples
        self.seed = _whole(seed, self.seed)
        self.max_examples = _whole(max_examples, self.max_examples)
        try:
            yield
        finally:
            self.seed, self.max_examples = before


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
    seed, budget = _whole(seed, defaults.seed), _whole(max_examples, defaults.max_examples)
    with _Boundary():
        spec = _as_spec(forward, backward, options)
        return _passed(audit_spec(spec, seed=seed, max_examples=budget, blame=with_culprits))


def check(
    forward: Any,
    backward: Any = None,
    *,
    dy: Any = None,
    seed: int | None = None,
    screen: Screening = True,
    **options: Any,
) -> Report:
    """Judge the backward at the concrete `inputs` given, for `dy` or else a random one.

    Takes a Spec, or the arguments of one. Raises GradientError unless the verdict is `pass`.
    With `screen=False`, mpmath judges even a large input that the fast screen would let through.
    With `screen="always"`, the screen may clear a small one too.
    """
    with _Boundary():
        spec = _as_spec(forward, backward, options)
        report = check_spec(spec, dy=dy, seed=_whole(seed, defaults.seed), screen=screen)
        return _passed(report)


def replay(spec: Spec, example: Example) -> Report:
    """Judge a counterexample again. Raises GradientError unless it now passes."""
    if not isinstance(example, Example):
        raise UsageError(
            f"A {type(example).__name__} cannot be replayed. "
            "Pass the `counterexample` of a failing report, or give your own inputs to check."
        )
    with _Boundary():
        return _passed(replay_spec(_as_spec(spec, None, {}), example))


def numeric_gradient(forward: Any, dy: Any, **options: Any) -> dict[str, Array]:
    """The gradient of `sum(dy * forward(**inputs))` by each float array, to the last bit.

    It takes two runs in mpmath for each input element. A forward that cannot run there gets
    Richardson differences, with a warning. At a kink the result is the mean of the two slopes.
    """
    with _Boundary():
        return gradient_of_spec(_as_spec(forward, None, options), dy)


class _Boundary:
    """A UsageError is about the user's call, so the frames beneath that call are dropped."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, frames: TracebackType | None) -> None:
        if frames and isinstance(error, UsageError):
            frames.tb_next = None


def _as_spec(forward: Any, backward: Any, options: dict[str, Any]) -> Spec:
    known = [field.name for field in fields(Spec) if field.kw_only]
    for unknown in (name for name in options if name not in known):
        raise UsageError(
            f"There is no option {unknown!r}. Those of a Spec are: {', '.join(known)}."
        )
    if not isinstance(forward, Spec):
        return Spec(forward, backward, **options)
    return replace(forward, backward=backward or forward.backward, **options)


def _whole(value: int | None, default: int) -> int:
    """NumPy's integers count too. The engine refuses whatever is no whole number."""
    if value is None:
        return default
    return int(value) if isinstance(value, Integral) else value


def _passed(report: Report) -> Report:
    if report.verdict != "pass":
        raise GradientError(report)
    return report
