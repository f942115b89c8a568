"""The recipes that every audit starts with, so that known triggers do not hang on the seed."""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from gradcheck.model.declarations import UNBOUNDED, Mask
from gradcheck.model.example import Layout, Upstream
from gradcheck.model.layer import Inputs
from gradcheck.search.building import BEYOND, Builder
from gradcheck.strategies.recipes import Recipe
from gradcheck.strategies.values import REGIMES

Shape: TypeAlias = dict[str, int]

SPECIAL = [regime for regime in REGIMES if regime not in ("generic", "ascending", "late spike")]
BROAD = ("literals", "near literals", "all scales")  # these need many values to cover
PAST_A_BLOCK = 67
LONGEST = 300  # past any block of 128 or 256, and past what a byte can index
LONG_BLOCKS = range(5 * 1024, 2**16 + 1, 1024)  # other large numbers are seldom block sizes

# The memory layouts and the kinds of dy take turns among the recipes with generic values.
LAYOUT_TURNS: tuple[Sequence[Layout | None], ...] = (
    [None],
    [None],
    ["transposed"],
    [None],
    ["strided"],
)
UPSTREAM_TURNS = (
    Upstream.ORDINARY,
    Upstream.ORDINARY,
    Upstream.PARTLY_ZERO,
    Upstream.LARGE,
    Upstream.ORDINARY,
    Upstream.SMALL,
)


def explicit_recipes(builder: Builder, options: Sequence[Inputs], seed: int) -> list[Recipe]:
    """Shapes and values in turn, so that a small budget gets some of each."""
    rng, axes = random.Random(seed), builder.axes.free
    pool = shape_pool(builder)
    builder.take_census(Recipe(seed, shapes(builder)[0], options=options[0]))
    of_shapes = [*_of_shapes(pool or shapes(builder))]
    of_shapes[2:2] = _of_this_layer(builder)
    pairs = itertools.zip_longest(of_shapes, _of_values(axes, rng))
    shuffled = (each for _ in itertools.count() for each in rng.sample(options, len(options)))
    return [
        replace(
            recipe,
            seed=rng.getrandbits(31),
            options=chosen,
            lengths=pool[0] if pool and recipe.lengths not in pool else recipe.lengths,
        )
        for recipe, chosen in zip(
            filter(None, itertools.chain(*pairs)), itertools.chain(options[:1], shuffled)
        )
    ]


def shapes(builder: Builder) -> list[Shape]:
    """Unequal axes first, then each axis long, of length 1, and at the edge of a block."""
    axes = builder.axes.free
    unequal, backwards = (dict(zip(order, _short(axes))) for order in (axes, axes[::-1]))
    whole = [int(n) for n in builder.literals if n == int(n) and n > 64]
    blocks = [n for n in whole if n <= 4096][:3] + [n for n in whole if n in LONG_BLOCKS][:1]
    return [
        unequal,
        backwards,
        *({**unequal, axis: length} for length in (PAST_A_BLOCK, 1) for axis in axes),
        *(dict.fromkeys(axes, length) for length in (1, 3)),
        *(  # tiles in two axes
            dict.fromkeys(axes, 2) | dict(zip(pair, (35, 34)))
            for pair in itertools.islice(itertools.combinations(axes, 2), 3)
        ),
        *(
            {**backwards, axis: length}
            for length in (*(block + 3 for block in blocks), 32, LONGEST)
            for axis in axes
        ),
    ]


def shape_pool(builder: Builder) -> list[Shape]:
    """The only shapes to use, for a library that compiles anew for each. Else empty."""
    return shapes(builder)[: builder.problem.max_shapes or 0]


def _of_shapes(all_lengths: Sequence[Shape]) -> Iterator[Recipe]:
    turns = zip(all_lengths, itertools.cycle(LAYOUT_TURNS), itertools.cycle(UPSTREAM_TURNS))
    for lengths, layouts, upstream in turns:
        if LONGEST in lengths.values():
            # The extremes lie at the very ends, and a sum stagnates only if its terms share a sign.
            yield Recipe(0, lengths, ["ascending"], upstream=Upstream.POSITIVE)
        else:
            yield Recipe(0, lengths, layouts=layouts, upstream=upstream)


def _of_this_layer(builder: Builder) -> Iterator[Recipe]:
    """A row that is masked out, each output alone, and each array at the code's large numbers."""
    shape, census = shapes(builder)[0], builder.census
    if any(isinstance(declared, Mask) for declared in builder.problem.inputs.values()):
        yield Recipe(0, shape, hides_a_row=True)
    for output in range(min(census.outputs, 6)) if census.outputs > 1 else ():
        yield Recipe(0, shape, only_output=output)
    for array in (
        range(min(census.arrays, 4)) if max(builder.literals, default=0) > UNBOUNDED else ()
    ):
        regimes = [BEYOND if i == array else "generic" for i in range(census.arrays)]
        yield Recipe(0, shape | dict.fromkeys(builder.axes.free[:1], 17), regimes)


def _of_values(axes: Sequence[str], rng: random.Random) -> Iterator[Recipe]:
    """Every array in each special regime; shared values; then ties and spikes across blocks."""

    def short() -> Shape:
        return {axis: rng.randint(2, 6 - (len(axes) > 2) - (len(axes) > 3)) for axis in axes}

    for regime in SPECIAL:
        yield Recipe(0, short() | dict.fromkeys(axes[:1] if regime in BROAD else (), 33), [regime])
    yield Recipe(0, short(), shares_values=True)
    for regime, axis in itertools.product(("two values", "late spike"), axes[:-3:-1]):
        yield Recipe(0, dict.fromkeys(axes, 2) | {axis: PAST_A_BLOCK}, [regime])


def _short(axes: Sequence[str]) -> Iterator[int]:
    return itertools.cycle((3, 4, 5, 2, 6) if len(axes) < 3 else (2, 3, 4, 5))
