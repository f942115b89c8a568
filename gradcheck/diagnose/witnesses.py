"""Other examples of a layer that has failed, to test explanations on."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from gradcheck.diagnose.conditions import Condition, Conditions
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import Stopped
from gradcheck.model.example import Example
from gradcheck.model.layer import Inputs
from gradcheck.search.building import Builder
from gradcheck.search.limits import elements
from gradcheck.strategies.recipes import Recipe

WITNESSES = 48  # examples that a condition is tried on
RELATIVES = 3  # further failing examples that a slip must account for


class Witnesses:
    """Further examples of a failing problem, on which a slip or a condition must hold too."""

    def __init__(
        self,
        judge: Judge,
        builder: Builder,
        options: Sequence[Inputs],
        examples: Iterable[Example],
        failure: Judgement,
    ) -> None:
        self.judge, self.builder, self.options, self.failure = judge, builder, options, failure
        self._examples = examples

    def relatives(self) -> list[Judgement]:
        """More examples with the same fault, of other sizes and values."""
        first = self.failure
        candidates = filter(None, itertools.chain(map(self._grown, (1, 2)), self.small[:8]))
        judged = filter(None, (self.judge.again(example, first) for example in candidates))
        alike = (j for j in judged if (j.verdict, j.culprit) == (first.verdict, first.culprit))
        return list(itertools.islice(alike, RELATIVES))

    def passes_when(self, failing: Sequence[Example]) -> tuple[str, Example | None]:
        """The first condition that holds, and the smallest failing example made to meet it."""
        conditions = Conditions(self.builder, self.options, failing[0], self._error)
        generic_passes = not any(map(self._error, filter(None, map(self._generic, (1, 2, 3)))))
        for condition in conditions.candidates(generic_passes, self.failure.verdict == "unstable"):
            nearest = condition.impose(failing[0])
            judgement = nearest and self.judge.again(nearest)
            if judgement and judgement.verdict == "pass" and self._holds(condition, failing):
                return condition.text, judgement.example
        return "", None

    def _holds(self, condition: Condition, failing: Sequence[Example]) -> bool:
        """No example that meets it may fail, and many must pass with a gradient to be seen."""
        examples = itertools.chain(
            map(condition.impose_otherwise or condition.impose, failing),
            map(condition.impose, (*failing[1:], *self.small)),
        )
        tried = telling = 0
        for judgement in filter(None, map(self.judge.again, filter(None, examples))):
            if judgement.is_fault:
                return False
            tried += 1
            seen = judgement.sensitivity
            telling += seen.get(self.failure.culprit, min(seen.values(), default=1)) < 1
        return telling >= max(3, tried / 4)

    def _error(self, example: Example) -> float:
        judgement = self.judge.again(example)
        return (judgement.error or 1.0) if judgement and judgement.is_fault else 0.0

    def _generic(self, step: int) -> Example | None:
        """The first failure's sizes, options and layouts, with ordinary values."""
        example = self.failure.example
        recipe = Recipe(step, {}, options=self.builder.options(example))
        with suppress(Stopped):
            return replace(self.builder.at_sizes(recipe, example.sizes), layouts=example.layouts)
        return None

    def _grown(self, step: int) -> Example | None:
        example, axes = self.failure.example, self.builder.axes.free
        lengths = {axis: example.sizes[axis] + (step + i) % 3 for i, axis in enumerate(axes)}
        return self.builder.altered(replace(example, seed=example.seed + step, dy=()), lengths)

    @cached_property
    def small(self) -> list[Example]:
        affordable = max(2000, elements(self.failure.example))
        small = (example for example in self._examples if elements(example) <= affordable)
        return list(itertools.islice(small, WITNESSES))
