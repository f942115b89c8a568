"""One ordinary run of a layer, for what only running it can tell."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gradcheck.frameworks.complex import as_real, merge
from gradcheck.layer import Inputs, Problem, Pullback
from gradcheck.oracle import native
from gradcheck.spec.declarations import is_generated

LENGTHS = (3, 8)  # of the axes; the second is for layers with windows or blocks


def sample_run(problem: Problem) -> tuple[list[Any], Pullback] | None:
    """None if the forward raises, which the engine will report."""
    for length in LENGTHS:
        with suppress(Exception):
            return native.run(problem.layer, _inputs(problem, length), 0)
    return None


def _inputs(problem: Problem, length: int) -> Inputs:
    if not any(map(is_generated, problem.inputs.values())):
        return {**problem.inputs, **problem.layer.parameters(problem.inputs)}
    from gradcheck.search.building import Builder, Recipe  # `check` has no need of Hypothesis

    builder = Builder(as_real(problem, 1))
    lengths: Mapping[str, int] = dict.fromkeys(builder.axes.free, length)
    return merge(builder.build(Recipe(0, lengths, options=builder.draw_options(1, 0)[0])).inputs)
