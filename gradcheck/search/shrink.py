"""From the first failing example to one that a person can check by hand."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st

from gradcheck.judge.judge import Judge, Judgement
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.vectors import joined, split_like
from gradcheck.oracle.screen import Screen
from gradcheck.search.building import Builder
from gradcheck.search.drawing import simplest
from gradcheck.search.limits import elements

Place: TypeAlias = str | int  # the name of an input, or the index of a dy

BUDGET = 150  # small examples; a count and not a clock, so that every machine ends alike
LEGIBLE = 12  # entries of an array that are worth simplifying one by one


class Shrinker:
    """Makes a failing example smaller and plainer, for as long as it shows the same fault."""

    def __init__(self, judge: Judge, builder: Builder, failure: Judgement) -> None:
        self.judge, self.builder = judge, builder
        self.first = self.best = failure
        self.budget: float = BUDGET

    def shrink(self) -> Judgement:
        self._lengths()
        self._options()
        for name in self.best.example.layouts:
            layouts = {k: v for k, v in self.best.example.layouts.items() if k != name}
            self._accept(replace(self.best.example, layouts=layouts))
        while self._lengths():
            pass
        self._values()
        return self.best

    def _options(self) -> None:
        start = self.best.example

        def fails(options: dict[str, Any]) -> bool:
            return bool(self._failure(self.builder.altered(start, options=options)))

        strategies = self.builder.strategies
        if strategies and (found := simplest(st.fixed_dictionaries(strategies), fails, start.seed)):
            self.budget = max(self.budget, BUDGET / 2)
            self._accept(self.builder.altered(start, options=found))

    def _lengths(self) -> bool:
        before = self.best
        sizes = before.example.sizes
        for axis in sorted(self.builder.axes.free, key=lambda axis: -sizes[axis]):
            if self._cut(axis, 1, 0) or self._cut(axis, 2, 0):
                self._cut(axis, 1, 1)
                continue
            drop = self.best.example.sizes[axis] // 2
            while drop:
                length = self.best.example.sizes[axis] - drop
                if not (self._cut(axis, length, 0) or self._cut(axis, length, drop)):
                    drop //= 2
                drop = min(drop, self.best.example.sizes[axis] - 1)
        return self.best is not before

    def _cut(self, axis: str, length: int, skip: int) -> bool:
        example = self.best.example
        if length >= example.sizes[axis]:
            return False
        cut = self.builder.altered(example, {axis: length}, skip={axis: skip} if skip else None)
        return cut is not None and cut.sizes[axis] < example.sizes[axis] and self._accept(cut)

    def _values(self) -> None:
        """All inputs at once, which keeps the ties between them; then each; then each entry."""
        names = self.builder.editable(self.best.example)
        places: list[Place] = [*range(len(self.best.example.dy)), *names]
        for group in [names] * (len(names) > 1) + [[place] for place in places]:
            any(self._set(group, values) for values in _simpler(self._get(group)))
        for place in (place for place in places if 1 < self._get([place]).size <= LEGIBLE):
            for index in range(self._get([place]).size):
                values = self._get([place])
                for simple in _simpler(values[index : index + 1].copy()):
                    values[index : index + 1] = simple
                    if self._set([place], values):
                        break

    def _get(self, places: Sequence[Place]) -> Array:
        return joined([self._array(place) for place in places])

    def _set(self, places: Sequence[Place], values: Array) -> bool:
        example = self.best.example
        parts = dict(zip(places, split_like(values, [self._array(place) for place in places])))
        dy = tuple(parts.get(i, old).astype(old.dtype) for i, old in enumerate(example.dy))
        changes = {name: part for name, part in parts.items() if isinstance(name, str)}
        return self._accept(self.builder.with_values(replace(example, dy=dy), changes))

    def _array(self, place: Place) -> Array:
        example = self.best.example
        return example.dy[place] if isinstance(place, int) else example.inputs[place]

    def _accept(self, example: Example | None) -> bool:
        failure = self._failure(example)
        self.best = failure or self.best
        return failure is not None

    def _failure(self, example: Example | None) -> Judgement | None:
        """The example's judgement if it shows the same fault, at about the same size."""
        if example is None or self.budget <= 0:
            return None
        found = self.judge.again(example, self.first)
        is_quick = found is not None and found.method == Screen.name
        self.budget -= 1 + elements(example) / (50_000 if is_quick else 1000)
        return found if found and is_same_fault(self.first, found) else None


def is_same_fault(first: Judgement, found: Judgement) -> bool:
    """The size counts too: an epsilon guard must not shrink into a 100% error at zero."""
    if (found.verdict, found.culprit) != (first.verdict, first.culprit):
        return False
    if first.error is None or found.error is None:
        return first.error is found.error
    return first.error / 300 <= found.error <= first.error * 30


def _simpler(values: Array) -> Iterator[Array]:
    """Plainer values, the plainest first, up to these themselves."""
    ranks = np.unique(values, return_inverse=True)[1]
    candidates = itertools.chain(
        [np.ones_like(values), ranks + 1.0, np.sign(values), np.round(values)],
        (_with_digits(values, digits) for digits in (1, 2, 3, 5, 8, 11)),
    )
    tried: list[Array] = []
    for candidate in candidates:
        if (candidate == values).all():
            return
        if not any((candidate == earlier).all() for earlier in tried):
            tried.append(candidate)
            yield np.asarray(candidate + 0.0)  # no negative zero


def _with_digits(values: Array, digits: int) -> Array:
    """Rounded in decimal, so that they print as short as they are."""
    return np.array([float(f"{value:.{digits}g}") for value in values.tolist()])
