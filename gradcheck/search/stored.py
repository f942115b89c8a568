"""Judging an example that an earlier run stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.example import Example, Named, name_of
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.search.building import Builder
from gradcheck.search.drawing import sample
from gradcheck.search.limits import elements
from gradcheck.spec.declarations import Declaration, Derived, Floats

OUTDATED = "a stored example no longer fits the layer"
DRAWS = 200


def judge_stored(stored: Example, judge: Judge, builder: Builder) -> Judgement:
    """Constants come from the Spec as it is now, and everything generated from the example."""
    try:
        inputs = {name: _value(name, stored, builder) for name in builder.problem.inputs}
        inputs |= {name: stored.inputs[name] for name in stored.parameters}
        example = builder.with_values(replace(stored, inputs=inputs), {})
        if example is not None:
            return judge(example, screen=elements(example) > 5000)
    except (LookupError, UsageError):
        pass
    return Judgement("inconclusive", stored, OUTDATED)


def _value(name: str, stored: Example, builder: Builder) -> Any:
    declared = builder.problem.inputs[name]
    if name in builder.strategies and isinstance(value := stored.inputs[name], Named):
        drawn = sample(builder.strategies[name], DRAWS, seed=0)
        return {name_of(option): option for option in drawn}[value.text]
    if isinstance(declared, Floats):
        value = np.asarray(stored.inputs[name], declared.dtype)
        if value.ndim != len(declared.dims) or not declared.admits(value.astype(float)):
            raise LookupError(name)
        return value
    is_generated = name in builder.strategies or isinstance(declared, Declaration)
    return stored.inputs[name] if is_generated and not isinstance(declared, Derived) else declared
