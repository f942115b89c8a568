"""Second order and forward mode, asked of every layer and added to those that have them."""

import re
from dataclasses import dataclass, replace
from typing import Any

from gradcheck.errors import Unjudgeable, UsageError
from gradcheck.judge.native import Stopped, run_natively
from gradcheck.layers.detect import backward_of, library_for
from gradcheck.model.example import Example
from gradcheck.model.problem import Derivative, Problem
from gradcheck.model.running import preserved_state
from gradcheck.model.spec import Spec
from gradcheck.prepare import prepare
from gradcheck.search.ordinary import ordinary_run

# How torch and JAX say that there is no such derivative. Any other failure is the layer's fault.
ABSENCE = re.compile(
    r"NotImplementedError|not implemented|must implement the jvp|once_differentiable"
    r"|can't apply forward-mode autodiff|do not support JVP"
)
TITLES = {Derivative.FORWARD: "Forward mode", Derivative.SECOND_ORDER: "Second order"}
NUMPY_OPTIONS = {Derivative.FORWARD: "jvp=", Derivative.SECOND_ORDER: "double_backward="}


@dataclass(frozen=True)
class Further:
    """The derivatives to check beyond the first gradient."""

    order: int = 1
    jvp: bool = False

    @classmethod
    def of(cls, example: Example) -> "Further":
        """Those that a stored example was found in."""
        is_second = example.mode.endswith(Derivative.SECOND_ORDER)
        return cls(1 + is_second, example.mode.endswith(Derivative.FORWARD))

    def added_to(self, spec: Spec) -> tuple[Spec, tuple[str, ...]]:
        """The Spec with each that its layer has, and a note on each that it lacks."""
        wanted: dict[Derivative, dict[str, Any]] = {}
        if self.jvp and not spec.jvp:
            wanted[Derivative.FORWARD] = {"jvp": True}
        if self.order == 2 and spec.order == 1 and not spec.double_backward:
            wanted[Derivative.SECOND_ORDER] = {"order": 2}
        notes = []
        for derivative, option in wanted.items():
            if why := _absence(replace(spec, **option), derivative):
                notes.append(f"{TITLES[derivative]} was not checked: {why.rstrip('.')}.")
            else:
                spec = replace(spec, **option)
        return spec, tuple(notes)


def _absence(spec: Spec, derivative: Derivative) -> str:
    """Why the layer has no such derivative. Empty if it has."""
    if not library_for(spec.forward, spec.inputs, spec.framework).has_autodiff:
        return f"a NumPy layer needs a Spec with {NUMPY_OPTIONS[derivative]}"
    if derivative is Derivative.SECOND_ORDER and _is_once_differentiable(backward_of(spec.forward)):
        return "the backward is marked once_differentiable"
    with preserved_state():
        try:
            problems = prepare(spec)
        except (Unjudgeable, UsageError):  # the audit will say so
            return ""
        failures = (_failure(each) for each in problems if each.mode.derivative is derivative)
        return next(filter(ABSENCE.search, failures), "")


def _is_once_differentiable(backward: Any) -> bool:
    code = getattr(backward, "__code__", None)
    return code is not None and code.co_qualname.startswith("once_differentiable.")


def _failure(problem: Problem) -> str:
    """What one ordinary run raises, if anything."""
    from gradcheck.search.building import typical_example  # `check` has no need of Hypothesis

    try:
        example, _ = ordinary_run(problem) or (typical_example(problem, 3, seed=0), [])
        run_natively(problem.layer, example, (*problem.wrt, *example.parameters))
    except Stopped as stop:
        return stop.reason.removeprefix("the backward raised ")
    return ""
