"""What was found and inferred, in words."""

from collections.abc import Iterator

from gradcheck.adapters import adapt
from gradcheck.adapters.wired import Wired
from gradcheck.discover.finding import Found
from gradcheck.layer import Problem, Unjudgeable


def describe(found: Found) -> str:
    """A few lines for `audit --list`. This runs the layer, to infer what its Spec leaves out."""
    try:
        problems = adapt(found.spec)
    except Unjudgeable as failure:
        return f"cannot be judged: {failure}\n{failure.guess}".strip()
    return "\n".join(dict.fromkeys(_lines(problems)))


def _lines(problems: list[Problem]) -> Iterator[str]:
    first = problems[0]
    checked = list(first.wrt)
    if isinstance(first.layer, Wired):
        subject, checked = first.layer.recipe.subject, list(first.layer.gradients)
        yield f"calls {' and '.join(dict.fromkeys([subject.forward.name, subject.backward.name]))}"
    yield first.guess or f"inputs: {', '.join(first.inputs)}"
    yield f"checks the gradient of {', '.join(checked) or 'its parameters'}"
    if len(problems) > 1:
        yield f"modes: {', '.join(problem.mode for problem in problems)}"
    for problem in problems:
        yield from problem.unchecked
        if problem.doubt:
            yield f"cannot pass: {problem.doubt}"
