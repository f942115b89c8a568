"""What was found and inferred, in words."""

from collections.abc import Iterator

from gradcheck.discover.config import Config
from gradcheck.discover.finding import Found
from gradcheck.errors import Unjudgeable
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.model.running import preserved_state
from gradcheck.prepare import prepare
from gradcheck.search.ordinary import ordinary_run


def describe(found: Found, config: Config | None = None) -> str:
    """A few lines for `audit --list`. This runs the layer, to infer what its Spec leaves out."""
    spec, notes = (config or Config()).complete(found.spec)
    with preserved_state():
        try:
            return "\n".join(dict.fromkeys([*_lines(prepare(spec)), *notes]))
        except Unjudgeable as failure:
            return f"cannot be judged: {failure}\n{failure.remedy}".strip()


def _lines(problems: list[Problem]) -> Iterator[str]:
    first = problems[0]
    example, _ = ordinary_run(first) or (Example({}), [])
    yield first.gaps.remedy or f"inputs: {', '.join(first.inputs)}"
    yield f"checks the gradient of {', '.join(first.wrt + example.parameters) or 'nothing'}"
    if len(problems) > 1:
        yield f"modes: {', '.join(str(problem.mode) for problem in problems)}"
    for problem in problems:
        yield from problem.gaps.notes
        yield from (f"cannot pass: {doubt}" for doubt in problem.gaps.doubts)
