"""A few examples at real sizes, each as long as the layer's work allows."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

from gradcheck.judge.judge import Judge
from gradcheck.judge.native import Stopped, try_gradients
from gradcheck.model.example import Example, Upstream
from gradcheck.model.footprint import footprint
from gradcheck.model.layer import Inputs
from gradcheck.precise import Leak
from gradcheck.search.building import Builder
from gradcheck.strategies.recipes import Recipe

# Each is just past a power of two, and so past any block up to that.
BATCH, SUM, ROW = 1031, 4099, 65_539
TRIAL = (101, 202)  # the lengths from which the growth of the work is found
MOST_NUMBERS = 4_000_000  # that one forward computes
MOST_RESULTS = 3000  # and the operations that it takes for them
MOST_INPUTS = 400_000
MOST_BYTES = 10**8  # of a forward and a backward, if they grew with the square of the length
RUNGS = (129, BATCH, 8209)  # the lengths at which that is counted, each before the next is risked


def long_examples(builder: Builder, judge: Judge, options: Inputs, seed: int) -> Iterator[Example]:
    """A long batch, a long sum of like-signed terms, and one long row."""
    axes, plain = builder.axes.free, Recipe(seed, {}, options=options)
    like_signed = replace(plain, regimes=["positive"], upstream=Upstream.POSITIVE)
    with suppress(Stopped):
        if not axes:
            yield builder.at_sizes(like_signed, _sizes(builder, plain, "", 0, 0))
            return
        fits = _affordable(builder, judge, plain, axes[0], others=3)
        for recipe, lengths in ((plain, [BATCH]), (like_signed, [SUM, BATCH])):
            for length in itertools.islice(filter(fits, lengths), 1):
                yield builder.at_sizes(recipe, _sizes(builder, plain, axes[0], length, 3))
        fits = _affordable(builder, judge, plain, axes[-1], others=1)
        for length in itertools.islice(filter(fits, (ROW, SUM, BATCH)), 1):
            yield builder.at_sizes(plain, _sizes(builder, plain, axes[-1], length, 1))


def _sizes(builder: Builder, recipe: Recipe, axis: str, length: int, others: int) -> dict[str, int]:
    wishes = dict.fromkeys(builder.axes.free, others) | {axis: length}
    return builder.axes.resolve(wishes, {**builder.problem.inputs, **recipe.options}, exact=True)


def _affordable(
    builder: Builder, judge: Judge, recipe: Recipe, axis: str, others: int
) -> Callable[[int], bool]:
    """A test of lengths. The work is counted and not timed, so that every machine agrees."""
    sizes = partial(_sizes, builder, recipe, axis, others=others)
    is_long = sizes(BATCH)[axis] == BATCH and sizes(TRIAL[0])[axis] == TRIAL[0]
    if not is_long or builder.axes.elements(sizes(BATCH)) > MOST_INPUTS:
        return lambda length: False
    try:
        short, long = (judge.work(builder.at_sizes(recipe, sizes(length))) for length in TRIAL)
    except (Leak, Stopped):  # then only slow methods could judge it
        return lambda length: False
    power = max(math.log2((long.numbers + 1) / (short.numbers + 1)), 1)

    @cache
    def memory(length: int) -> int:
        """A backward may take far more than its forward, as one that builds a Jacobian does."""
        example = builder.at_sizes(recipe, sizes(length))
        return footprint(lambda: try_gradients(judge.problem.layer, example, judge.names(example)))

    def fits(length: int) -> bool:
        results = long.results + (long.results - short.results) * length / TRIAL[0]
        numbers = long.numbers * (length / TRIAL[1]) ** power
        inputs = builder.axes.elements(sizes(length))
        is_quick = results <= MOST_RESULTS and numbers <= MOST_NUMBERS and inputs <= MOST_INPUTS
        rungs = [*(rung for rung in RUNGS if rung < length), length]
        return is_quick and all(
            memory(rung) * (longer / rung) ** 2 <= MOST_BYTES
            for rung, longer in itertools.pairwise(rungs)
        )

    return fits
