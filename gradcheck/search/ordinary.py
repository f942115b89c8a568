"""One ordinary example of a problem, for what only running its layer can tell."""

from contextlib import suppress
from typing import Any

from gradcheck.model import running
from gradcheck.model.declarations import is_generated
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem

LENGTHS = (3, 8)  # of the axes; the second is for layers with windows or blocks


def ordinary_run(problem: Problem) -> tuple[Example, list[Any]] | None:
    """The example and its outputs. None if the forward raises, which the engine will report."""
    for length in LENGTHS:
        with suppress(Exception):
            example = _example(problem, length)
            return example, running.outputs(problem.layer, running.fresh_inputs(example), 0)
    return None


def _example(problem: Problem, length: int) -> Example:
    if not any(map(is_generated, problem.inputs.values())):
        held = problem.layer.parameters(problem.inputs)
        return Example({**problem.inputs, **held}, parameters=tuple(held))
    from gradcheck.search.building import typical_example  # `check` has no need of Hypothesis

    return typical_example(problem, length, seed=0)
