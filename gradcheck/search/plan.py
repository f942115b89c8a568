"""Which examples to try. Known triggers are covered on purpose, and Hypothesis draws the rest."""

import itertools
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias, TypeVar

from hypothesis import strategies as st

from gradcheck.example import Layout
from gradcheck.judge.directions import same_sign_seed
from gradcheck.judge.trial import Stopped
from gradcheck.search.axes import SHORT
from gradcheck.search.building import Builder, Recipe
from gradcheck.search.drawing import sample
from gradcheck.spec.declarations import Floats
from gradcheck.strategies.shapes import axis_lengths
from gradcheck.strategies.values import REGIMES

T = TypeVar("T")
Lengths: TypeAlias = dict[str, int]
Theme: TypeAlias = tuple[Lengths, Sequence[str]]

GENERIC = ("generic",)
SPECIAL = [regime for regime in REGIMES if regime not in ("generic", "ascending", "late spike")]
BROAD = ("landmarks", "near landmarks", "all scales")  # these need many values to cover
LAYOUTS: tuple[Layout | None, ...] = (None, "transposed", "strided")
MOST_OPTIONS = 200
LONGEST = 300  # past any block of 128 or 256, and past what a byte can index


class Plan:
    """An endless, seeded stream of recipes. Any start of it holds some of each kind."""

    def __init__(self, builder: Builder, budget: int, seed: int) -> None:
        self.builder, self.budget, self.seed = builder, budget, seed
        self.axes = builder.axes.free
        self.options = builder.draw_options(min(budget, MOST_OPTIONS), seed)
        self.random = random.Random(seed)
        self.short = (3, 4, 5, 2, 6) if len(self.axes) < 3 else (2, 3, 4, 5)

    def __iter__(self) -> Iterator[Recipe]:
        if not self.options:  # the strategies are unsatisfiable
            return
        arrays = self._count_arrays()
        shape, together, alone = self._shapes(), self._together(), self._alone(arrays)
        drawn = self._drawn(arrays)
        kinds = [shape, together, alone] * 2 + [
            drawn,
            shape,
            together,
            alone,
            self._across_blocks(),
            drawn,
        ]
        themes = map(next, itertools.chain([shape], itertools.cycle(kinds)))
        options = itertools.chain(self.options[:1], self._shuffled_forever(self.options))
        pool = list(itertools.islice(self._lengths(), self.builder.problem.max_shapes or 0))
        for index, ((lengths, regimes), chosen) in enumerate(zip(themes, options)):
            if pool and lengths not in pool:
                lengths = pool[index % 5 == 0 and len(pool) > 1]
            layouts = self.random.choices(LAYOUTS, k=arrays + 1) if index % 4 == 3 else [None]
            seed = self.random.getrandbits(31)
            if LONGEST in lengths.values():  # a long sum stagnates only if its terms share a sign
                seed = same_sign_seed(seed)
            yield Recipe(seed, lengths, regimes, chosen, layouts, echo=index % 11 == 8)

    def _shapes(self) -> Iterator[Theme]:
        for lengths in self._lengths():  # on the longest axes, the extremes lie at the very ends
            yield lengths, ("ascending",) if LONGEST in lengths.values() else GENERIC
        while True:
            yield self._short_lengths(1), (self.random.choice(list(REGIMES)), "generic")

    def _lengths(self) -> Iterator[Lengths]:
        """Unequal axes first, then each axis long, of length 1, and at the edge of a block."""
        unequal = dict(zip(self.axes, itertools.cycle(self.short)))
        yield unequal
        yield dict(zip(reversed(self.axes), itertools.cycle(self.short)))
        blocks = [int(n) for n in self.builder.landmarks if n == int(n) and n > 64][:3]
        for length in (67, 1):
            yield from ({**unequal, axis: length} for axis in self.axes)
        yield from (dict.fromkeys(self.axes, length) for length in (1, 3))
        for pair in itertools.islice(itertools.combinations(self.axes, 2), 3):  # tiles in two axes
            yield dict.fromkeys(self.axes, 2) | dict(zip(pair, (35, 34)))
        for length in (*(block + 3 for block in blocks), 32, LONGEST, 17, 2):
            yield from (self._short_lengths(2) | {axis: length} for axis in self.axes)
        yield from (dict.fromkeys(self.axes, length) for length in (SHORT, SHORT + 1))

    def _together(self) -> Iterator[Theme]:
        """Every array in the same regime."""
        for regime in itertools.cycle(SPECIAL):
            broad = dict.fromkeys(self.axes[:1], 33) if regime in BROAD else {}
            yield self._short_lengths(2) | broad, (regime,)

    def _alone(self, arrays: int) -> Iterator[Theme]:
        """One array in a special regime, among generic ones."""
        for regime, index in itertools.cycle(itertools.product(SPECIAL, range(min(arrays, 3)))):
            chosen = index if index < 2 else self.random.randrange(2, arrays)
            regimes = [regime if i == chosen else "generic" for i in range(arrays)]
            yield self._short_lengths(2), regimes

    def _across_blocks(self) -> Iterator[Theme]:
        """Ties and extremes that lie in different blocks of a long axis."""
        regimes = ("two values", "late spike", "zeros", "huge")
        for regime, axis in itertools.cycle(itertools.product(regimes, self.axes[::-1] or [""])):
            yield dict.fromkeys(self.axes, 2) | {axis: 67}, (regime,)

    def _drawn(self, arrays: int) -> Iterator[Theme]:
        lengths = st.fixed_dictionaries(dict.fromkeys(self.axes, axis_lengths()))
        regimes = st.tuples(*[st.sampled_from([*GENERIC * 8, *SPECIAL])] * min(arrays, 8))
        drawn = sample(st.tuples(lengths, regimes), self.budget // 6 + 1, self.seed)
        yield from itertools.cycle(drawn)

    def _short_lengths(self, least: int) -> Lengths:
        most = max(self.short) - (len(self.axes) > 3)
        return {axis: self.random.randint(least, most) for axis in self.axes}

    def _shuffled_forever(self, items: Sequence[T]) -> Iterator[T]:
        while True:
            yield from self.random.sample(items, len(items))

    def _count_arrays(self) -> int:
        count = sum(isinstance(d, Floats) for d in self.builder.problem.inputs.values())
        with suppress(Stopped):
            first = Recipe(self.seed, next(self._lengths()), options=self.options[0])
            count += len(self.builder.build(first).parameters)
        return max(count, 1)
