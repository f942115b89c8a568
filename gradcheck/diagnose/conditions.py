"""Conditions under which a faulty layer might pass, each with a way to impose it on an example."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gradcheck.model import running
from gradcheck.model.declarations import Indices
from gradcheck.model.example import Example, name_of, upstream_for
from gradcheck.model.layer import Array, Inputs
from gradcheck.model.vectors import joined, split_like
from gradcheck.search.building import Builder

Change: TypeAlias = Callable[[Example], Example | None]
Sizes: TypeAlias = Mapping[str, int]

THRESHOLDS = [float(f"{digit}e{decade}") for decade in range(-18, 3) for digit in range(1, 10)]


class Condition(NamedTuple):
    text: str
    impose: Change
    impose_otherwise: Change | None = None  # keeps more of what made the example fail


class Region(NamedTuple):
    text: str
    safe: float  # the threshold that leaves the least room for a fault
    extreme: Callable[[Array], float]  # the threshold that these values just meet
    clamp: Callable[[Array, float], Array]
    move: Callable[[Array, float], Array]  # into the region, keeping the values apart


REGIONS = (
    Region("{} <= {:g}", 1e-3, np.max, np.minimum, lambda x, t: x - max(x.max() - t, 0)),
    Region(
        "{} >= -{:g}",
        1e-3,
        lambda x: -x.min(),
        lambda x, t: np.maximum(x, -t),
        lambda x, t: x + max(-t - x.min(), 0),
    ),
    Region(
        "|{}| <= {:g}",
        1e-3,
        lambda x: np.abs(x).max(),
        lambda x, t: np.clip(x, -t, t),
        lambda x, t: x * (t / max(np.abs(x).max(), t)),
    ),
    Region(
        "|{}| >= {:g}",
        0.5,
        lambda x: np.abs(x).min(),
        lambda x, t: np.copysign(np.maximum(np.abs(x), t), x),
        lambda x, t: x + np.copysign(t, x),
    ),
)


@dataclass
class Conditions:
    """Proposes conditions that might make one failing example pass."""

    builder: Builder
    options: Sequence[Inputs]
    example: Example  # the smallest that fails
    error_at: Callable[[Example], float]  # zero where it does not fail

    def candidates(self, generic_passes: bool, is_gradual: bool) -> Iterator[Condition]:
        """The most telling first. A fault that shows in generic values lies in no region."""
        editable = self.builder.editable(self.example)
        if names := " and ".join(self.example.layouts):
            yield Condition(f"{names}: contiguous, in row order", lambda e: replace(e, layouts={}))
        yield from self._options()
        yield from self._indices()
        if generic_passes:
            yield from self._zeros_and_ties(editable)
            for name, region in itertools.product(editable, REGIONS):
                yield from self._bounds(name, region, is_gradual)
        # Another length has other values, and so may merely wipe out a trigger among them.
        yield from self._shorter(17 if generic_passes else 4, math.inf)
        if not generic_passes:
            yield from self._upstream()
            yield from self._other_lengths()
            yield from self._shorter(2, 3)
        for name in editable:
            yield Condition(f"{name} > 0", self._on_values([name], lambda x: _nonzero(abs(x))))
            yield Condition(f"{name} < 0", self._on_values([name], lambda x: -_nonzero(abs(x))))
        for name in () if generic_passes else editable:
            yield Condition(f"{name} is all ones", self._on_values([name], np.ones_like))

    def _upstream(self) -> Iterator[Condition]:
        outputs = range(len(self.example.dy))
        for index in outputs if len(outputs) > 1 else ():
            yield Condition(f"dy[{index}] is zero", partial(self._on_dy, np.zeros_like, [index]))
        yield Condition("dy is positive", partial(self._on_dy, np.abs, outputs))
        yield Condition("dy is all ones", partial(self._on_dy, np.ones_like, outputs))

    def _options(self) -> Iterator[Condition]:
        for name in self.builder.strategies:
            others = {name_of(options[name]): options[name] for options in self.options}
            others.pop(name_of(self.example.inputs[name]), None)
            for text, value in itertools.islice(others.items(), 4):
                impose = partial(self.builder.altered, options={name: value})
                yield Condition(f"{name} = {text}", impose)

    def _zeros_and_ties(self, editable: list[str]) -> Iterator[Condition]:
        for name in (name for name in editable if not self.example.inputs[name].all()):
            impose = self._on_values([name], _nonzero)
            yield Condition(f"no entry of {name} is 0", impose)
        for names in ([name] for name in editable):
            yield Condition(f"{names[0]} holds no ties", self._on_values(names, _without_ties))
        if len(editable) > 1:
            text = f"no two entries of {' and '.join(editable)} are equal"
            yield Condition(text, self._on_values(editable, _without_ties))

    def _indices(self) -> Iterator[Condition]:
        def distinct(name: str, below: str, example: Example) -> Example | None:
            count = example.inputs[name].size
            roomy = self._resized(lambda s: {below: max(s.get(below, 0), count)}, example)
            return roomy and self._on_values([name], lambda x: np.arange(x.size))(roomy)

        for name, declared in self.builder.problem.inputs.items():
            if isinstance(declared, Indices):
                impose = partial(distinct, name, declared.below)
                yield Condition(f"no index repeats in {name}", impose)

    def _bounds(self, name: str, region: Region, is_gradual: bool) -> Iterator[Condition]:
        """Bisect for the edge of the region in which the example passes."""

        def bounded(threshold: float) -> Condition:
            return Condition(
                region.text.format(name, threshold),
                self._on_values([name], lambda x: region.clamp(x, threshold)),
                self._on_values([name], lambda x: region.move(x, threshold)),
            )

        def error(threshold: float) -> float:
            changed = bounded(threshold).impose(self.example)
            return 1.0 if changed is None else self.error_at(changed)

        failing = float(region.extreme(np.asarray(self.example.inputs[name], float)))
        low, high = sorted((region.safe, failing))
        marks = {mark for mark in (*THRESHOLDS, *self.builder.literals) if low < mark < high}
        ordered = sorted(marks, reverse=failing < region.safe)
        edge = bisect.bisect(ordered, False, key=lambda threshold: error(threshold) > 0)
        if is_gradual:  # lost digits begin earlier for other examples
            steps_back = [10, 19] if failing < region.safe else [1, 3, 10]
        else:  # a wrong formula that only fades below rounding has no edge
            steps_back = [1] if error([*ordered, failing][edge]) > 1e-8 else []
        yield from (bounded(ordered[edge - back]) for back in steps_back if back <= edge)

    def _shorter(self, least: int, most: float) -> Iterator[Condition]:
        """The example is minimal, so one less along an axis is the limit, if there is one."""

        def capped(axis: str, cap: int) -> Condition:
            text = f"{axis} = 1" if cap == 1 else f"{axis} <= {cap}"
            return self._on_sizes(text, lambda s: {axis: min(s[axis], cap)})

        lengths = ((axis, self.example.sizes[axis]) for axis in self.builder.axes.free)
        return (capped(axis, length - 1) for axis, length in lengths if least <= length <= most)

    def _other_lengths(self) -> Iterator[Condition]:
        sizes = {axis: self.example.sizes[axis] for axis in self.builder.axes.free}

        def longer(axis: str) -> Condition:
            return self._on_sizes(f"{axis} > 1", lambda s: {axis: max(s[axis], 2)})

        def other_parity(axis: str) -> Condition:
            text = f"{axis} is {'even' if sizes[axis] % 2 else 'odd'}"
            return self._on_sizes(text, lambda s: {axis: s[axis] + (s[axis] + sizes[axis] + 1) % 2})

        def equal(both: tuple[str, ...]) -> Condition:
            return self._on_sizes(
                " = ".join(both), lambda s: dict.fromkeys(both, min(s[a] for a in both) + 1)
            )

        yield from (longer(axis) for axis in sizes if sizes[axis] == 1)
        yield from map(other_parity, sizes)
        pairs = itertools.combinations(sizes, 2)
        yield from (equal(pair) for pair in pairs if sizes[pair[0]] != sizes[pair[1]])

    def _on_sizes(self, text: str, rule: Callable[[Sizes], Sizes]) -> Condition:
        return Condition(text, partial(self._resized, rule))

    def _resized(self, rule: Callable[[Sizes], Sizes], example: Example) -> Example | None:
        lengths = rule(example.sizes)
        resized = self.builder.altered(example, lengths)
        return resized if resized and lengths.items() <= resized.sizes.items() else None

    def _on_values(self, names: Sequence[str], change: Callable[[Array], Array]) -> Change:
        """`change` sees the entries of all these arrays as one vector."""

        def impose(example: Example) -> Example | None:
            if not all(name in example.inputs for name in names):
                return None
            arrays = [example.inputs[name] for name in names]
            changed = split_like(change(joined(arrays)), arrays)
            return self.builder.with_values(example, dict(zip(names, changed)))

        return impose

    def _on_dy(
        self, change: Callable[[Array], Array], which: Sequence[int], example: Example
    ) -> Example | None:
        outputs = running.try_forward(self.builder.problem.layer, example)
        if outputs is None:
            return None
        dy = example.dy or upstream_for(outputs, example)
        return replace(
            example,
            dy=tuple(np.asarray(change(part)) if i in which else part for i, part in enumerate(dy)),
        )


def _nonzero(values: Array) -> Array:
    return np.where(values == 0, 0.125, values)


def _without_ties(values: Array) -> Array:
    """Each repeat of a value moves a little further towards zero, or past it."""
    order = np.argsort(values, kind="stable")
    repeats = np.empty(values.size)
    repeats[order] = np.arange(values.size) - np.searchsorted(values[order], values[order])
    return np.asarray(values - np.where(values == 0, -1, values) * repeats / (repeats.max() + 7))
