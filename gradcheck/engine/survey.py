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
from gradcheck.model.vectors import joined, norm
from gradcheck.oracle.slope import claim_of
from gradcheck.report import FAULTS, Verdict
from gradcheck.search.building import Builder
from gradcheck.search.drawing import sample
from gradcheck.search.explicit import explicit_recipes, shape_pool
from gradcheck.search.limits import elements
from gradcheck.strategies.recipes import Recipe, recipes
from gradcheck.strategies.values import REGIMES

MOST_ELEMENTS = 200_000  # in all the new examples of one problem, whose axes may be fixed and long
ACROSS = (1 - 1e-6, 1, 1 + 1e-6)  # times a number: to either side of it, and on it
JUMP = 1.1  # no smooth error grows this many times over so short a step
LONGEST = 4096  # of the numbers that are tried as lengths


class Mark(NamedTuple):
    """How one gradient fared at one example."""

    verdict: Verdict
    error: float  # absolute where it is `wrong`, and else relative
    # Of the outputs and of the gradient. They tell a change in the layer from one in our measure.
    checksums: tuple[float, ...] = ()


@dataclass(frozen=True)
class StoredProbe:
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

    def revisit(self, stored: Example) -> StoredProbe | None:
        """None if the example no longer fits the layer."""
        judgement = judge_stored(stored, self.judge, self.builder)
        return None if judgement.aside is Aside.OUTDATED else self._probe(judgement)

    def explore(self, seed: int, budget: int) -> Iterator[StoredProbe]:
        """Probes at the examples that an audit would try, in its order."""
        room = MOST_ELEMENTS
        for recipe in itertools.islice(self._recipes(seed, budget), budget):
            with suppress(Stopped):
                example = self.builder.build(recipe)
                yield self._probe(self.judge(example))
                if (room := room - elements(example)) < 0:
                    return

    def has_edge(self, example: Example, number: float) -> bool:
        """Whether a fault begins, ends or jumps at this number, as a value or as a length."""
        builder = self.builder
        crossings = [
            [self._planted(example, name, sign * number * step) for step in ACROSS]
            for name in builder.editable(example)
            for sign in (1, -1)
        ]
        if number == int(number) and 1 < number <= LONGEST:
            lengths = range(int(number) - 1, int(number) + 2)
            crossings += [
                [builder.tiled(example, axis, n) for n in lengths] for axis in builder.axes.free
            ]
        return any(self._jumps(crossing) for crossing in crossings)

    def _planted(self, example: Example, name: str, value: float) -> Example | None:
        values = example.inputs[name].copy()
        values.flat[0] = value
        return self.builder.with_values(example, {name: values})

    def _jumps(self, crossing: Sequence[Example | None]) -> bool:
        probes = [self._probe(self.judge(example)) for example in crossing if example]
        is_one_size = len({elements(probe.example) for probe in probes}) == 1
        for name in {name for probe in probes for name in probe.marks}:
            marks = [probe.marks[name] for probe in probes if name in probe.marks]
            if errors := [mark.error for mark in marks if mark.verdict in ("wrong", "error")]:
                has_pass = any(mark.verdict == "pass" for mark in marks)
                if has_pass or (is_one_size and max(errors) > JUMP * min(errors)):
                    return True
        return False

    def _recipes(self, seed: int, budget: int) -> Iterator[Recipe]:
        builder = self.builder
        if options := builder.draw_options(min(budget, MOST_OPTIONS), seed):
            explicit = explicit_recipes(builder, options, seed)
            # Only at the usual values does every kind of fault count.
            yield from (recipe for recipe in explicit if set(recipe.regimes) <= set(REGIMES))
            settings = st.sampled_from(options) if builder.strategies else None
            arrays = max(len(builder.problem.wrt), 1)
            strategy = recipes(builder.axes.free, arrays, settings, shape_pool(builder))
            yield from sample(strategy, budget, seed)

    def _probe(self, whole: Judgement) -> StoredProbe:
        """A judgement ends at its first faulty gradient, so then each is judged alone."""
        example, names = whole.example, self.judge.names(whole.example)
        if not whole.is_fault:
            return StoredProbe(example, {name: _mark(whole, name) for name in whole.sensitivity})
        is_alone = len(names) == 1 or whole.native is None
        each = {name: whole if is_alone else self.judge(example, only=[name]) for name in names}
        if not any(judgement.is_fault for judgement in each.values()):  # as at a tie across inputs
            each[whole.culprit or names[0]] = whole
        marks = {name: _mark(j, name) for name, j in each.items() if j.verdict != "inconclusive"}
        return StoredProbe(replace(example, mode=self.builder.mode), marks)


def _mark(judgement: Judgement, name: str) -> Mark:
    native = judgement.native
    if judgement.verdict != "wrong" or native is None:
        return Mark(judgement.verdict, judgement.error or 0.0)
    checksums = _checksum(native.outputs), _checksum([native.gradients[name]])
    return Mark("wrong", _miss(judgement), checksums)


def _miss(judgement: Judgement) -> float:
    """How far the slope is off. A relative error saturates, and so cannot show growth."""
    oracle, direction = judgement.oracle, judgement.direction
    if not (oracle and direction):  # as for a gradient of another shape
        return math.inf
    claim = claim_of(oracle.point.gradients, direction)
    if not math.isfinite(claim.value):
        return math.inf
    miss = oracle.slope(direction, claim).miss(claim.value) / norm(joined([*direction.values()]))
    return miss if math.isfinite(miss) else math.inf


def _checksum(arrays: Sequence[Array]) -> float:
    """Baselines hold these, so the weights must never change. They vary, to notice a shuffle."""
    values = joined(arrays)
    total = float(
        np.nan_to_num(values, nan=0, posinf=0, neginf=0) @ (2 + np.cos(range(values.size)))
    )
    return total if math.isfinite(total) else 0.0
