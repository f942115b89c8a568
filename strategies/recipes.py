"""The strategy that an audit searches with. It draws the structure of an example, and a seed."""

import functools
import itertools
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hypothesis import strategies as st

from gradcheck.model.example import Layout, Upstream
from gradcheck.strategies.shapes import axis_lengths
from gradcheck.strategies.values import REGIMES

LAYOUTS: tuple[Layout | None, ...] = (None, "transposed", "strided")
MOST_ARRAYS = 8  # any further arrays repeat the choices for these


@dataclass(frozen=True)
class Recipe:
    """The structure of an example. Its seed fills in the values."""

    seed: int
    lengths: Mapping[str, int]  # as wished, before their bounds apply
    regimes: Sequence[str] = ("generic",)  # of each float array in turn, cyclically
    options: Mapping[str, Any] = field(default_factory=dict)  # the hyperparameters
    layouts: Sequence[Layout | None] = (None,)  # of dy and then of each float array, cyclically
    upstream: Upstream = Upstream.ORDINARY
    shares_values: bool = False  # whether the arrays repeat some values of the first


def recipes(
    axes: Sequence[str],
    arrays: int = 1,
    options: Mapping[str, st.SearchStrategy[Any]] | None = None,
    shapes: Sequence[Mapping[str, int]] = (),
) -> st.SearchStrategy[Recipe]:
    """Recipes for a layer with these axes, so many float arrays and these hyperparameters.

    They shrink to short axes, generic values and the simplest options. With `shapes`, the lengths
    are drawn among those.
    """
    arrays = min(arrays, MOST_ARRAYS)
    lengths = st.sampled_from(shapes) if shapes else _lengths(axes)
    hyperparameters = st.fixed_dictionaries(dict(options or {}))

    def recipe(*drawn: Any) -> Recipe:
        sizes, regimes, chosen, (layout, upstream, shares_values), seed = drawn
        layouts = [LAYOUTS[layout // 3**array % 3] for array in range(3)]
        # Hypothesis often changes one choice of an earlier draw. The values should change too.
        seed = zlib.crc32(repr((sizes, regimes, layout, upstream, seed)).encode()) // 2
        return Recipe(seed, sizes, regimes, chosen, layouts, upstream, shares_values)

    return st.builds(recipe, lengths, _regimes(arrays), hyperparameters, _MEMORY_AND_DY, _SEEDS)


def _lengths(axes: Sequence[str]) -> st.SearchStrategy[Mapping[str, int]]:
    return st.fixed_dictionaries(dict.fromkeys(axes, axis_lengths()))


@functools.cache
def _regimes(arrays: int) -> st.SearchStrategy[tuple[str, ...]]:
    """Mostly one special array among generic ones, since special values can hide a fault too."""
    alone = [
        tuple(regime if array == special else "generic" for array in range(arrays))
        for regime, special in itertools.product(REGIMES, range(arrays))
    ]
    return st.sampled_from(alone + [(regime, other) for regime, other in _PAIRS])


_PAIRS = list(itertools.product(("zeros", "huge", "tied", "tiny"), repeat=2))
_SEEDS = st.sampled_from(range(2**16))
# One draw serves all three, since each draw costs about as much as running a small layer.
_MEMORY_AND_DY = st.sampled_from(
    list(
        itertools.product(
            [0] * 54 + list(range(1, 27)),
            [Upstream.ORDINARY] * 3 + list(Upstream),
            [False] * 7 + [True],
        )
    )
)
