"""The one example of a problem whose inputs are all concrete."""

from collections.abc import Sequence

from gradcheck.errors import UsageError
from gradcheck.model import running
from gradcheck.model.declarations import is_generated
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.search.axes import Axes
from gradcheck.search.limits import elements, refuse_if_too_large


def given_example(problem: Problem, dy: Sequence[Array], seed: int) -> Example:
    for name, value in problem.inputs.items():
        if is_generated(value):
            raise UsageError(
                f"The input {name} is declared or inferred, not given. Pass a concrete value for "
                "it in inputs, or call audit, which generates inputs."
            )
    if problem.sizes:
        Axes(problem)  # refuses them, as given arrays have no named axes
    refuse_if_too_large(elements(Example(problem.inputs)))
    running.seed_generators(seed)
    parameters = {
        k: v for k, v in problem.layer.parameters(problem.inputs).items() if k not in problem.inputs
    }
    arrays = {name: problem.inputs[name] for name in problem.wrt} | dict(zip(["dy"], dy))
    layouts = {name: running.layout_of(array) for name, array in arrays.items()}
    return Example(
        {**problem.inputs, **parameters},
        tuple(dy),
        tuple(parameters),
        {name: layout for name, layout in layouts.items() if layout},
        mode=str(problem.mode),
        seed=seed,
    )
