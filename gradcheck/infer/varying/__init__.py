"""From the real calls of a layer to problems that start at them, and then vary them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gradcheck.infer.varying.generalising import generalised
from gradcheck.model.problem import Problem
from gradcheck.model.spec import Call


def of_calls(
    calls: Sequence[Call], prepared: Callable[[Call], list[Problem]], varies: bool
) -> list[Problem]:
    """The problems of each call. They share the budget of one audit."""
    problems = []
    for number, call in enumerate(calls, 1):
        for problem in prepared(call):
            setting = ", ".join(
                filter(None, [f"call {number}" * (len(calls) > 1), problem.mode.setting])
            )
            mode = replace(problem.mode, setting=setting)
            problem = replace(problem, mode=mode, path=call.path, share=1 / len(calls))
            problems.append(generalised(problem, call) if varies else problem)
    return problems
