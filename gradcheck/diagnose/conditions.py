"""Conditions under which a faulty layer passes. Each is tried on many examples before it is told."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gradcheck.example import Example, name_of
from gradcheck.judge.trial import Stopped, run_forward
from gradcheck.oracle.native import fresh_inputs
from gradcheck.spec.dims import length
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.layer import Array, Inputs
from gradcheck.search.building import Builder
from gradcheck.search.limits import elements
from gradcheck.spec.declarations import Indices

WITNESSES = 48  # examples that a condition is tried on
RELATIVES = 3  # further failing examples that a slip must account for


class Condition(NamedTuple):
    text: str
    impose: Callable[[Example], Example | None]


class Survey:
    """Other examples of a layer that has failed."""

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

    @cached_property
    def witnesses(self) -> list[Example]:
        affordable = max(2000, elements(self.failure.example))
        small = (example for example in self._examples if elements(example) <= affordable)
        return list(itertools.islice(small, WITNESSES))

    def relatives(self) -> list[Judgement]:
        """More examples with the same fault: the first one resized, with other values."""
        first = self.failure
        grown = [
            self.builder.altered(
                replace(first.example, seed=first.example.seed + step),
                {axis: first.example.sizes[axis] + (step + i) % 3 for i, axis in enumerate(self.builder.axes.free)},
            )
            for step in (1, 2)
        ]
        judged = (self.judge.again(e, first) for e in (*filter(None, grown), *self.witnesses[:8]))
        alike = (j for j in judged if j and (j.verdict, j.culprit) == (first.verdict, first.culprit))
        return list(itertools.islice(alike, RELATIVES))

    def passes_when(self, failing: Sequence[Example]) -> tuple[str, Example | None]:
        """The first condition that holds, and the smallest failing example made to meet it."""
        for text, impose in self._conditions(failing[0]):
            nearest = impose(failing[0])
            if nearest is None or not (passing := self._passing(nearest)):
                continue
            verdicts = []
            for example in filter(None, map(impose, (*failing[1:], *self.witnesses))):
                verdicts.append(self._verdict(example))
                if verdicts[-1] not in ("pass", "inconclusive"):
                    break
            else:
                if verdicts.count("pass") >= max(3, len(verdicts) / 4):
                    return text, passing
        return "", None

    def _conditions(self, example: Example) -> Iterator[Condition]:
        if example.layouts:
            names = " and ".join(example.layouts)
            yield Condition(f"{names} is contiguous, in row order", lambda e: replace(e, layouts={}))
        yield from self._options(example)
        editable = self.builder.editable(example)
        for name in editable:
            yield from self._regions(example, name)
        for name in editable:
            if (example.inputs[name] == 0).any():
                yield self._on_values(f"no entry of {name} is 0", [name], _without_zeros)
        for names in (*([name] for name in editable), editable):
            values = np.concatenate([np.zeros(0), *(example.inputs[name].ravel() for name in names)])
            if len(np.unique(values)) < len(values):
                yield self._on_values(f"{' and '.join(names)} hold{'s' * (len(names) == 1)} no ties", names, _without_ties)
        for name, declared in self.builder.problem.inputs.items():
            if isinstance(declared, Indices):
                yield self._on_values(f"no index repeats in {name}", [name], _distinct, declared)
        yield Condition("dy is all ones", partial(self._with_dy, np.ones_like))
        yield Condition("dy is positive", partial(self._with_dy, np.abs))
        yield from self._lengths(example)
        for name in editable:
            yield self._on_values(f"{name} is all ones", [name], lambda x, _: np.ones_like(x))

    def _options(self, example: Example) -> Iterator[Condition]:
        for name in self.builder.strategies:
            others = {name_of(options[name]): options[name] for options in self.options}
            others.pop(name_of(example.inputs[name]), None)
            for text, value in itertools.islice(others.items(), 4):
                yield Condition(f"{name} = {text}", partial(self.builder.altered, options={name: value}))

    def _lengths(self, example: Example) -> Iterator[Condition]:
        axes, sizes = self.builder.axes.free, example.sizes

        def resized(text: str, rule: Callable[[Sizes], Sizes]) -> Condition:
            def impose(example: Example) -> Example | None:
                lengths = rule(example.sizes)
                result = self.builder.altered(example, lengths)
                return result if result and lengths.items() <= result.sizes.items() else None

            return Condition(text, impose)

        for axis in (axis for axis in axes if sizes[axis] > 3):
            most = sizes[axis] - 1
            yield resized(f"{axis} <= {most}", lambda s, a=axis, n=most: {a: min(s[a], n)})
        for axis in (axis for axis in axes if sizes[axis] == 1):
            yield resized(f"{axis} > 1", lambda s, a=axis: {a: max(s[a], 2)})
        for axis in (axis for axis in axes if sizes[axis] % 2):
            yield resized(f"{axis} is even", lambda s, a=axis: {a: s[a] + s[a] % 2})
        for first, second in itertools.combinations(axes, 2):
            yield resized(
                f"{first} = {second}", lambda s, a=first, b=second: dict.fromkeys((a, b), min(max(s[a], s[b]), 9))
            )
        for axis in (axis for axis in axes if 1 < sizes[axis] <= 3):
            most = sizes[axis] - 1
            text = f"{axis} {'=' if most == 1 else '<='} {most}"
            yield resized(text, lambda s, a=axis, n=most: {a: min(s[a], n)})

    def _regions(self, example: Example, name: str) -> Iterator[Condition]:
        """Bounds on an input, found by bisection. A generic example must pass for them to matter."""
        values = np.asarray(example.inputs[name], float)
        if not self._generic_passes:
            return
        largest, smallest = float(np.abs(values).max()), float(np.abs(values).min())
        shapes: list[tuple[str, Clamp, float, float]] = [
            ("{x} <= {t}", lambda t, x: np.minimum(x, t), 1e-3, float(values.max())),
            ("{x} >= -{t}", lambda t, x: np.maximum(x, -t), 1e-3, -float(values.min())),
            ("|{x}| <= {t}", lambda t, x: np.clip(x, -t, t), 1e-3, largest),
            ("|{x}| >= {t}", lambda t, x: np.copysign(np.maximum(np.abs(x), t), x), 0.1, smallest),
        ]
        for text, clamp, good, bad in shapes:
            if bad <= 0 or (bad < good) != text.startswith("|{x}| >="):
                continue

            def bounded(t: float, text: str = text, clamp: Clamp = clamp) -> Condition:
                wording = text.format(x=name, t=f"{t:g}")
                return self._on_values(wording, [name], lambda x, _: clamp(t, x))

            def passes(t: float) -> bool:
                changed = bounded(t).impose(example)
                return changed is not None and self._verdict(changed) in ("pass", "inconclusive")

            if passes(good):
                marks = [m for m in _MARKS if min(good, bad) < m < max(good, bad)]
                marks = sorted({*marks, *(m for m in self.builder.landmarks if min(good, bad) < m < max(good, bad))}, reverse=bad < good)
                edge = bisect.bisect(marks, False, key=lambda t: not passes(t))
                # A fault that fades in gradually begins earlier for other examples.
                for back in (1, 3, 8):
                    if edge >= back:
                        yield bounded(marks[edge - back])

    @cached_property
    def _generic_passes(self) -> bool:
        return any(self._verdict(example) == "pass" for example in self.witnesses[:2])

    def _on_values(
        self, text: str, names: Sequence[str], change: Callable[[Array, int], Array], indices: Indices | None = None
    ) -> Condition:
        def impose(example: Example) -> Example | None:
            if not all(name in example.inputs for name in names):
                return None
            if indices and example.inputs[names[0]].size > length(indices.below, example.sizes):
                room = {indices.below: example.inputs[names[0]].size}
                roomy = self.builder.altered(example, room)
                if roomy is None or not room.items() <= roomy.sizes.items():
                    return None
                example = roomy
            changes = {name: change(np.asarray(example.inputs[name], float), i) for i, name in enumerate(names)}
            return self.builder.with_values(example, changes)

        return Condition(text, impose)

    def _with_dy(self, change: Callable[[Array], Array], example: Example) -> Example | None:
        try:
            filled = run_forward(self.judge.problem.layer, fresh_inputs(example), example)[2]
        except Stopped:
            return None
        return replace(filled, dy=tuple(np.asarray(change(dy)) for dy in filled.dy))

    def _passing(self, example: Example) -> Example | None:
        judgement = self.judge.again(example, None)
        return judgement.example if judgement and judgement.verdict == "pass" else None

    def _verdict(self, example: Example) -> str:
        judgement = self.judge.again(example, None)
        return judgement.verdict if judgement else "inconclusive"


def _without_zeros(values: Array, _: int) -> Array:
    return np.where(values == 0, 0.125, values)


def _without_ties(values: Array, index: int) -> Array:
    ranks = np.arange(values.size).reshape(values.shape) + index / 8
    return np.asarray(values - ranks * np.where(values > 0, 1, -1) / 8 / values.size * np.maximum(np.abs(values), 0.125))


def _distinct(values: Array, _: int) -> Array:
    return np.arange(values.size).reshape(values.shape)


Sizes = Mapping[str, int]
Clamp = Callable[[float, Array], Array]
_MARKS = [float(f"{digit}e{decade}") for decade in range(-18, 3) for digit in range(1, 10)]
