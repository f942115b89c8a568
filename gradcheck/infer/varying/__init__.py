"""From the real calls of a layer to problems that vary them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gradcheck.model.problem import Problem
from gradcheck.model.spec import Call


def of_calls(
    calls: Sequence[Call], prepared: Callable[[Call], list[Problem]], varies: bool
) -> list[Problem]:
    return [
        replace(problem, mode=replace(problem.mode, setting=f"call {number}"))
        for number, call in enumerate(calls, 1)
        for problem in prepared(call)
    ]
