"""Judging an example that an earlier run stored."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.engine.tally import Tally
from gradcheck.errors import UsageError
from gradcheck.judge.finding import Aside
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import Stopped
from gradcheck.judge.uses import judgement_of, use_fault
from gradcheck.model.declarations import Declaration, Derived, Indices
from gradcheck.model.dims import length
from gradcheck.model.example import Example, Named, name_of
from gradcheck.model.problem import Problem
from gradcheck.model.training import CALLS, use_of
from gradcheck.report import Report
from gradcheck.search.building import Builder
from gradcheck.search.drawing import sample
from gradcheck.search.limits import AFFORDABLE, elements
from gradcheck.strategies.recipes import Recipe

DRAWS = 200


def replay_problem(problem: Problem, stored: Example) -> Report:
    tally = Tally(judge := Judge(problem))
    tally.add(judge_stored(stored, judge, Builder(problem)))
    return tally.explained()


def judge_stored(stored: Example, judge: Judge, builder: Builder) -> Judgement:
    """Constants come from the Spec as it is now, and everything that varies from the example."""
    try:
        if example := _restored(stored, builder):
            judgement = judge(example, screen=elements(example) > AFFORDABLE)
            if CALLS not in stored.inputs:
                return judgement
            if use := use_of(stored)[0].mapped(lambda each: _restored(each, builder)):
                fault = use_fault(judge.problem, use)
                return judgement_of(judge.problem, fault) if fault else judgement
    except (LookupError, Stopped, UsageError):
        pass
    return Judgement("inconclusive", stored, aside=Aside.OUTDATED)


def _restored(stored: Example, builder: Builder) -> Example | None:
    """Lay the stored arrays over a new example of the same sizes, which they must fit."""
    declared = builder.problem.inputs
    options = {name: _option(stored, builder, name) for name in builder.strategies}
    lengths = dict(stored.sizes)
    for name, declaration in declared.items():
        if isinstance(declaration, Declaration) and not isinstance(declaration, Derived):
            lengths |= dict(zip(declaration.dims, np.shape(stored.inputs[name])))
    sizes = builder.axes.resolve(lengths, {**declared, **options}, exact=True)
    builder.take_census(Recipe(stored.seed, dict.fromkeys(builder.axes.free, 3), options=options))
    blank = builder.at_sizes(Recipe(stored.seed, sizes, options=options), sizes)
    names = [
        k for k, d in declared.items() if isinstance(d, Declaration) or k in builder.problem.wrt
    ]
    arrays = {
        name: np.asarray(stored.inputs[name])
        for name in (*names, *blank.parameters)
        if not isinstance(declared.get(name), Derived)
    }
    for name, array in arrays.items():
        array = np.where(np.isin(array, builder.census.sentinels.get(name, ())), 0, array)
        below = d.below if isinstance(d := declared.get(name), Indices) else None
        if array.shape != blank.inputs[name].shape or (
            below and (array >= length(below, sizes)).any()
        ):
            return None
    return builder.with_values(replace(blank, dy=stored.dy, layouts=stored.layouts), arrays)


def _option(stored: Example, builder: Builder, name: str) -> Any:
    """The stored value of a hyperparameter, or the simplest if it was not varied then.

    Raises KeyError if the strategy is known not to draw the value any more.
    """
    drawn = sample(builder.strategies[name], DRAWS, seed=0)
    value = stored.inputs.get(name, drawn[0])
    by_name = {name_of(option): option for option in drawn}
    is_one_of_many = len(drawn) == DRAWS and not isinstance(value, Named)
    return value if is_one_of_many else by_name[name_of(value)]
