"""A few examples at real sizes, each as long as the layer's work allows."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from gradcheck.judge.judge import Judge
from gradcheck.judge.native import Stopped
from gradcheck.model.example import Example, Upstream
from gradcheck.model.layer import Inputs
from gradcheck.precise import Leak
from gradcheck.search.building import Builder
from gradcheck.strategies.recipes import Recipe

LENGTHS = (65_539, 8195, 1031)  # each just past a power of two, and so past any block up to that
TRIAL = (101, 202)  # the lengths from which the growth of the work is found
MOST_NUMBERS = 4_000_000  # that one forward computes
MOST_RESULTS = 3000  # and the operations that it takes for them
MOST_INPUTS = 200_000


def long_examples(builder: Builder, judge: Judge, options: Inputs, seed: int) -> Iterator[Example]:
    """A long batch, a long sum of like-signed terms, and a long last axis."""
    axes, plain = builder.axes.free, Recipe(seed, {}, options=options)
    like_signed = replace(plain, regimes=["positive"], upstream=Upstream.POSITIVE)
    with suppress(Stopped):
        if not axes:
            yield builder.at_sizes(like_signed, _sizes(builder, plain, "", 0))
        for axis in dict.fromkeys(axes[:1] + axes[-1:]):
            if lengths := _affordable(builder, judge, plain, axis):
                yield builder.at_sizes(plain, _sizes(builder, plain, axis, lengths[0]))
            if lengths and axis == axes[0]:
                length = min(lengths[0], LENGTHS[1])
                yield builder.at_sizes(like_signed, _sizes(builder, plain, axis, length))


def _sizes(builder: Builder, recipe: Recipe, axis: str, length: int) -> dict[str, int]:
    wishes = dict.fromkeys(builder.axes.free, 2) | {axis: length}
    return builder.axes.resolve(wishes, {**builder.problem.inputs, **recipe.options}, exact=True)


def _affordable(builder: Builder, judge: Judge, recipe: Recipe, axis: str) -> list[int]:
    """The work is counted and not timed, so that every machine tries the same lengths."""
    most = _sizes(builder, recipe, axis, LENGTHS[0])[axis]
    trials = [_sizes(builder, recipe, axis, length) for length in TRIAL]
    if (
        most < LENGTHS[-1]
        or trials[0] == trials[1]
        or builder.axes.elements(trials[1]) > MOST_INPUTS / 16
    ):
        return []
    try:
        short, long = (judge.work(builder.at_sizes(recipe, sizes)) for sizes in trials)
    except (Leak, Stopped):  # then only slow methods could judge it
        return []
    power = max(math.log2((long.numbers + 1) / (short.numbers + 1)), 1)

    def fits(length: int) -> bool:
        results = long.results + (long.results - short.results) * length / TRIAL[0]
        numbers = long.numbers * (length / TRIAL[1]) ** power
        inputs = builder.axes.elements(_sizes(builder, recipe, axis, length))
        return results <= MOST_RESULTS and numbers <= MOST_NUMBERS and inputs <= MOST_INPUTS

    return list(filter(fits, (min(length, most) for length in LENGTHS)))
