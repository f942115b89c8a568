"""From a recipe to a concrete example, and from one example to its neighbours."""

import itertools
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from gradcheck.errors import UsageError
from gradcheck.judge.finding import Aside
from gradcheck.judge.native import Stopped
from gradcheck.model import running
from gradcheck.model.declarations import (
    UNBOUNDED,
    Derived,
    Floats,
    Indices,
    Mask,
    OneHot,
    Structured,
)
from gradcheck.model.dims import length
from gradcheck.model.dtypes import limits
from gradcheck.model.example import Example, upstream_for
from gradcheck.model.layer import Array, Inputs
from gradcheck.model.problem import Problem
from gradcheck.model.vectors import tiled
from gradcheck.search.axes import Axes
from gradcheck.search.drawing import sample
from gradcheck.search.limits import refuse_if_too_large
from gradcheck.search.literals import numbers_in
from gradcheck.search.sentinels import sentinels
from gradcheck.strategies.recipes import Recipe
from gradcheck.strategies.values import fill

SPECIAL_ELEMENTS = 600
BEYOND = "beyond"  # the regime of the code's own numbers that lie outside the usual range
PLAIN = {"generic", "ascending"}
PARAMETER = Floats((), -4, 4)  # the range that a layer's own parameters are drawn from


class Census(NamedTuple):
    """What one ordinary example shows of a layer."""

    arrays: int = 1  # float arrays that are generated, with the parameters
    outputs: int = 1
    sentinels: Mapping[str, Sequence[int]] = {}  # by the name of the labels


class Builder:
    """Makes the concrete examples of one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.axes, self.mode = Axes(problem), str(problem.mode)
        self.literals = numbers_in(*problem.sources)
        self.census = Census()
        self.elements = 6000  # long axes are shortened to keep an example about this small
        self.strategies = {
            k: v for k, v in problem.inputs.items() if isinstance(v, st.SearchStrategy)
        }

    def take_census(self, recipe: Recipe) -> None:
        with suppress(Stopped):
            example, layer = self.build(recipe), self.problem.layer
            declared = self.problem.inputs
            options = [v for v in example.inputs.values() if type(v) is int]
            literals = sorted({*self.literals, *map(abs, options)})
            self.census = Census(
                max(
                    sum(isinstance(d, Floats) for d in declared.values()) + len(example.parameters),
                    1,
                ),
                len(running.try_forward(layer, example) or [None]),
                {
                    name: sentinels(layer, example, name, length(d.below, example.sizes), literals)
                    for name, d in declared.items()
                    if isinstance(d, Indices)
                },
            )

    def build(self, recipe: Recipe) -> Example:
        """Raises `Stopped` if the layer cannot be built at these sizes and options."""
        values = {**self.problem.inputs, **recipe.options}
        # Special values often need mpmath, where size is costly.
        limit = (
            self.elements
            if PLAIN.issuperset(recipe.regimes)
            else min(self.elements, SPECIAL_ELEMENTS)
        )
        if (
            self.elements > SPECIAL_ELEMENTS
            and (longest := max(recipe.lengths.values(), default=0)) > 1000
        ):
            limit = 8 * longest  # it is past a block that the code names
        return self.at_sizes(recipe, self.axes.fit(recipe.lengths, values, limit))

    def at_sizes(self, recipe: Recipe, sizes: Mapping[str, int]) -> Example:
        refuse_if_too_large(self.axes.elements(sizes))
        inputs = {**self.problem.inputs, **recipe.options}
        numbers = [v for v in inputs.values() if isinstance(v, int | float) and 0 < abs(v) <= 1e3]
        filler = _Filler(recipe, sorted({*self.literals, *map(abs, numbers)}))
        example = partial(
            Example,
            inputs,
            sizes=sizes,
            mode=self.mode,
            seed=recipe.seed,
            upstream=recipe.upstream,
            only_output=recipe.only_output,
        )
        try:
            for name, declared in self.problem.inputs.items():
                if isinstance(declared, Floats | Indices | OneHot):
                    inputs[name] = filler.array(
                        declared, sizes, self.census.sentinels.get(name, ())
                    )
            self._derive(inputs, sizes, recipe.seed)
            held = self.problem.layer.parameters(inputs)
        except UsageError:
            raise
        except Exception as failure:
            raise Stopped(
                example(), Aside.FORWARD_RAISED, reason=running.describe(failure)
            ) from None
        parameters = tuple(name for name in held if name not in inputs)
        for name in parameters:
            inputs[name] = filler.floats(
                replace(PARAMETER, dtype=held[name].dtype), held[name].shape
            )
        arrays = ("dy", *(k for k in self.problem.wrt if self._is_generated(k)), *parameters)
        layouts = {k: v for k, v in zip(arrays, itertools.cycle(recipe.layouts)) if v}
        return example(parameters=parameters, layouts=layouts)

    def draw_options(self, count: int, seed: int) -> list[dict[str, Any]]:
        """Distinct settings of the hyperparameters, the simplest first: all, if there are few."""
        return (
            sample(st.fixed_dictionaries(self.strategies), count, seed) if self.strategies else [{}]
        )

    def options(self, example: Example) -> dict[str, Any]:
        return {name: example.inputs[name] for name in self.strategies}

    def editable(self, example: Example) -> list[str]:
        """The float arrays whose entries may be changed one by one."""
        free = [
            name
            for name, declared in self.problem.inputs.items()
            if isinstance(declared, Floats) and not isinstance(declared, Structured)
        ]
        return [name for name in (*free, *example.parameters) if example.inputs[name].size]

    def with_values(self, example: Example, changes: Mapping[str, Array]) -> Example | None:
        """None if the new values break a bound."""
        inputs = dict(example.inputs)
        for name, values in changes.items():
            inputs[name] = np.asarray(values).astype(inputs[name].dtype)
            declared = self.problem.inputs.get(name)
            if isinstance(declared, Floats) and not declared.admits(inputs[name].astype(float)):
                return None
        try:
            self._derive(inputs, example.sizes, example.seed)
        except Exception:
            return None
        return replace(example, inputs=inputs)

    def altered(
        self,
        example: Example,
        lengths: Mapping[str, int] | None = None,
        options: Inputs | None = None,
        skip: Mapping[str, int] | None = None,
    ) -> Example | None:
        """The example at other lengths or options, keeping the values that still have a place.

        `skip` drops that many entries from the start of an axis, in place of its end.
        """
        chosen = {**self.options(example), **(options or {})}
        wishes = {**example.sizes, **(lengths or {})}
        sizes = self.axes.resolve(wishes, {**self.problem.inputs, **chosen}, exact=True)
        try:
            blank = self.at_sizes(
                Recipe(
                    example.seed,
                    sizes,
                    options=chosen,
                    upstream=example.upstream,
                    only_output=example.only_output,
                ),
                sizes,
            )
        except Stopped:
            return None
        blank = self._legible(blank)
        indices = {k: d for k, d in self.problem.inputs.items() if isinstance(d, Indices)}
        kept = {}
        for name in (*self.editable(blank), *indices):
            dims = getattr(self.problem.inputs.get(name), "dims", ())
            offsets = [(skip or {}).get(term, 0) for term in dims]
            kept[name] = _overlaid(blank.inputs[name], example.inputs.get(name), offsets)
            if name in indices:
                is_special = np.isin(kept[name], self.census.sentinels.get(name, ()))
                in_range = kept[name] % length(indices[name].below, sizes)
                kept[name] = np.where(is_special, kept[name], in_range)
        altered = self.with_values(replace(blank, layouts=example.layouts), kept)
        if altered and example.dy and (outputs := running.try_forward(self.problem.layer, altered)):
            dy = (
                _overlaid(
                    new, old, [max(m - n, 0) * bool(skip) for m, n in zip(old.shape, new.shape)]
                )
                for new, old in zip(upstream_for(outputs, example), example.dy)
            )
            return replace(altered, dy=tuple(dy)) if len(outputs) == len(example.dy) else altered
        return altered

    def tiled(self, example: Example, axis: str, length: int) -> Example | None:
        """At another length, but with no new values."""
        if (other := self.altered(replace(example, dy=()), {axis: length})) is None:
            return None
        names = set(self.editable(other)).intersection(self.editable(example))
        tiles = {k: tiled(example.inputs[k], other.inputs[k].shape) for k in names}
        return self.with_values(other, tiles)

    def _legible(self, example: Example) -> Example:
        """With two decimals, where bounds allow, since a report may show these values."""
        arrays = {name: example.inputs[name] for name in self.editable(example)}
        short = {k: np.where(abs(x) > 0.01, np.round(x, 2), x) for k, x in arrays.items()}
        return self.with_values(example, short) or example

    def _derive(self, inputs: dict[str, Any], sizes: Mapping[str, int], seed: int) -> None:
        for name, declared in self.problem.inputs.items():
            if isinstance(declared, Derived):
                running.seed_generators(
                    seed + zlib.crc32(name.encode())
                )  # it may draw random numbers
                known = {**inputs, **sizes}
                value = declared.function(**{need: known[need] for need in declared.needs})
                inputs[name] = np.asarray(value) if declared.differentiable else value

    def _is_generated(self, name: str) -> bool:
        return isinstance(self.problem.inputs[name], Floats)


class _Filler:
    """Fills the arrays of one example, each in the next regime of its recipe."""

    def __init__(self, recipe: Recipe, literals: Sequence[float]) -> None:
        self.rng = np.random.default_rng(recipe.seed)
        self.regimes = itertools.cycle(recipe.regimes)
        self.shares_values, self.hides_a_row = recipe.shares_values, recipe.hides_a_row
        self.literals = literals
        self.first: Array | None = None

    def array(
        self,
        declared: Floats | Indices | OneHot,
        sizes: Mapping[str, int],
        sentinels: Sequence[int],
    ) -> Array:
        shape = tuple(length(term, sizes) for term in declared.dims)
        if isinstance(declared, Floats):
            return self.floats(declared, shape)
        if isinstance(declared, OneHot):
            drawn = declared.drawn(shape, self.rng)
            if self.hides_a_row and isinstance(declared, Mask):
                drawn.flat[: shape[-1]] = 0
            return drawn
        values = np.asarray(self.rng.integers(length(declared.below, sizes), size=shape))
        if values.size and self.rng.random() < 0.3:
            values.flat[-1] = values.flat[0]
        if values.size > 1 and sentinels and self.rng.random() < 0.5:
            values.flat[self.rng.integers(values.size)] = self.rng.choice(sentinels)
        return values

    def floats(self, declared: Floats, shape: tuple[int, ...]) -> Array:
        regime, literals = next(self.regimes), [n for n in self.literals if n <= UNBOUNDED]
        if regime == BEYOND:
            regime, literals = "near literals", [n for n in self.literals if n > UNBOUNDED]
            reach = 2 * max(literals, default=UNBOUNDED)
            ends = (
                -reach if declared.min is None else declared.min,
                reach if declared.max is None else declared.max,
            )
            declared = replace(declared, min=ends[0], max=ends[1])
        low, high = _representable_span(declared)
        values = fill(regime, shape, self.rng, low, high, literals)
        if self.first is None:
            self.first = values
        elif self.shares_values and self.first.size:
            repeated = np.resize(self.first, shape)
            in_first_row = np.arange(values.size).reshape(shape) < (shape or (1,))[-1]
            shared = in_first_row | (self.rng.random(shape) < 0.3)
            values = np.where(shared & (low <= repeated) & (repeated <= high), repeated, values)
        return np.asarray(declared.constrain(values)).astype(declared.dtype, copy=False)


def _representable_span(declared: Floats) -> tuple[float, float]:
    """Bounds that rounding to the dtype cannot cross."""
    if declared.dtype == np.float64:
        return declared.span
    largest = float(limits(declared.dtype).max)
    exact = np.clip(declared.span, -largest, largest)
    ends = exact.astype(declared.dtype)
    outside = (ends.astype(float) - exact) * [-1, 1] > 0
    low, high = np.where(outside, np.nextafter(ends, ends[::-1]), ends).astype(float)
    return low, high


def _overlaid(blank: Array, old: Array | None, offsets: Sequence[int]) -> Array:
    if old is None or old.ndim != blank.ndim:
        return blank
    start: tuple[Any, ...] = (*(slice(offset, None) for offset in offsets), ...)
    old = old[start]
    overlap: tuple[Any, ...] = (*map(slice, map(min, blank.shape, old.shape)), ...)
    result = blank.copy()
    result[overlap] = old[overlap]
    return result


def typical_example(problem: Problem, length: int, seed: int) -> Example:
    """Generic values and the simplest options, with every free axis about this long."""
    builder = Builder(problem)
    recipe = Recipe(seed, {}, options=builder.draw_options(1, seed)[0])
    wishes = dict.fromkeys(builder.axes.free, length)
    values = {**problem.inputs, **recipe.options}
    return builder.at_sizes(recipe, builder.axes.resolve(wishes, values, exact=True))
