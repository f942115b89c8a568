"""Mapping how far a fault extends. An audit stops at a wrong formula; a survey goes on past it."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from gradcheck.engine.auditing import MOST_OPTIONS, UNSCREENED_ELEMENTS
from gradcheck.engine.stored import judge_stored
from gradcheck.judge.finding import Aside
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import Stopped
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.report import FAULTS, Verdict
from gradcheck.search.building import Builder
from gradcheck.search.drawing import sample
from gradcheck.search.explicit import explicit_recipes, shape_pool
from gradcheck.search.limits import elements
from gradcheck.strategies.recipes import Recipe, recipes

MOST_ELEMENTS = 200_000  # in all the new examples of one problem, whose axes may be fixed and long


class Mark(NamedTuple):
    """How one gradient fared at one example."""

    verdict: Verdict
    error: float
    # Of the outputs and of the gradient. They tell a change in the layer from one in our measure.
    checksums: tuple[float, ...] = ()


@dataclass(frozen=True)
class Probe:
    """An example, with a mark for each gradient that was judged there."""

    example: Example
    marks: Mapping[str, Mark]

    @property
    def faults(self) -> set[tuple[str, str, Verdict]]:
        """The mode, the gradient and the verdict of each."""
        marks = self.marks.items()
        return {(self.example.mode, k, mark.verdict) for k, mark in marks if mark.verdict in FAULTS}


class Surveyor:
    """Makes the probes of one problem."""

    def __init__(self, problem: Problem) -> None:
        self.judge, self.builder = Judge(problem), Builder(problem)
        self.builder.elements = UNSCREENED_ELEMENTS

    def revisit(self, stored: Example) -> Probe | None:
        """None if the example no longer fits the layer."""
        judgement = judge_stored(stored, self.judge, self.builder)
        return None if judgement.aside is Aside.OUTDATED else self._probe(judgement)

    def explore(self, seed: int, budget: int) -> Iterator[Probe]:
        """Probes at the examples that an audit would try, in its order."""
        room = MOST_ELEMENTS
        for recipe in itertools.islice(self._recipes(seed, budget), budget):
            with suppress(Stopped):
                example = self.builder.build(recipe)
                yield self._probe(self.judge(example))
                if (room := room - elements(example)) < 0:
                    return

    def _recipes(self, seed: int, budget: int) -> Iterator[Recipe]:
        builder = self.builder
        if options := builder.draw_options(min(budget, MOST_OPTIONS), seed):
            yield from explicit_recipes(builder, options, seed)
            settings = st.sampled_from(options) if builder.strategies else None
            arrays = max(len(builder.problem.wrt), 1)
            strategy = recipes(builder.axes.free, arrays, settings, shape_pool(builder))
            yield from sample(strategy, budget, seed)

    def _probe(self, whole: Judgement) -> Probe:
        """A judgement ends at its first faulty gradient, so then each is judged alone."""
        example, names = whole.example, self.judge.names(whole.example)
        if not whole.is_fault:
            return Probe(example, {name: _mark(whole, name) for name in whole.sensitivity})
        is_alone = len(names) == 1 or whole.native is None
        each = {name: whole if is_alone else self.judge(example, only=[name]) for name in names}
        if not any(judgement.is_fault for judgement in each.values()):  # as at a tie across inputs
            each[whole.culprit or names[0]] = whole
        marks = {name: _mark(j, name) for name, j in each.items() if j.verdict != "inconclusive"}
        return Probe(replace(example, mode=self.builder.mode), marks)


def _mark(judgement: Judgement, name: str) -> Mark:
    native = judgement.native if judgement.verdict == "wrong" else None
    sums = (_checksum(native.outputs), _checksum([native.gradients[name]])) if native else ()
    return Mark(judgement.verdict, judgement.error or 0.0, sums)


def _checksum(arrays: Sequence[Array]) -> float:
    """Baselines hold these, so the weights must never change. They vary, to notice a shuffle."""
    values = np.concatenate([np.asarray(array, float).ravel() for array in arrays])
    total = float(
        np.nan_to_num(values, nan=0, posinf=0, neginf=0) @ (2 + np.cos(range(values.size)))
    )
    return total if math.isfinite(total) else 0.0
