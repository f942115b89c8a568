"""A control experiment: whether gradcheck can run a layer that is known to be right.

A traceback cannot tell whose failure it shows, since a framework raises on behalf of both.
"""

from typing import Any

import numpy as np

from gradcheck.judge.native import Stopped, run_natively
from gradcheck.layers.detect import library_for
from gradcheck.layers.versions import own_failure
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.model.spec import Spec
from gradcheck.prepare import prepare
from gradcheck.report import Report


def require_sound(spec: Spec, problems: list[Problem], report: Report) -> None:
    """Raise if a layer could not be run, and the simplest one cannot either."""
    if report.verdict not in ("error", "inconclusive"):
        return
    given = spec.calls[0].inputs if spec.calls else spec.inputs
    library = library_for(spec.forward, given, spec.framework)
    dtypes = (x.dtype for each in problems for x in each.inputs.values() if is_float_array(x))
    control = Spec(
        _double,
        None if library.has_autodiff else _double_backward,
        inputs={"x": np.ones(2, next(dtypes, np.dtype("float32")))},
        framework=library.name,
        device=spec.device,
    )
    (problem,) = prepare(control)
    try:
        run_natively(problem.layer, Example(problem.inputs), problem.wrt)
    except Stopped as stop:
        raise own_failure(f"even for x + x, {stop.reason}") from None


def _double(x: Any) -> Any:
    return x + x


def _double_backward(dy: Any, x: Any) -> Any:
    return dy + dy
