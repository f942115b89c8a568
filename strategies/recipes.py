"""The strategy that an audit searches with. It draws the structure of an example, and a seed."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from hypothesis import strategies as st

from gradcheck.model.example import Layout, Upstream
from gradcheck.strategies.shapes import likely_lengths
from gradcheck.strategies.values import REGIMES

T = TypeVar("T")

# The alternatives for each choice: the simplest first, and each as often as it should come up.
LAYOUTS: list[Layout | None] = [*[None] * 10, "transposed", "strided"]
UPSTREAMS = [Upstream.ORDINARY] * 3 + list(Upstream)
SECOND_REGIMES = ["generic"] * 8 + ["zeros", "huge", "tied", "tiny"]
SHARING = [False] * 7 + [True]
MOST_LAYOUTS = 4  # any further arrays repeat these


@dataclass(frozen=True)
class Recipe:
    """The structure of an example. Its seed fills in the values."""

    seed: int
    lengths: Mapping[str, int]  # as wished, before their bounds apply
    regimes: Sequence[str] = ("generic",)  # of each float array in turn, cyclically
    options: Mapping[str, Any] = field(default_factory=dict)  # the hyperparameters
    layouts: Sequence[Layout | None] = (None,)  # of dy and then of each float array, cyclically
    upstream: Upstream = Upstream.ORDINARY
    only_output: int | None = None  # the one that gets a dy, so that it is judged at its own scale
    shares_values: bool = False  # whether the arrays repeat some values of the first
    hides_a_row: bool = False  # whether the first row of each mask is all zeros


def recipes(
    axes: Sequence[str],
    arrays: int = 1,
    options: st.SearchStrategy[Mapping[str, Any]] | None = None,
    shapes: Sequence[Mapping[str, int]] = (),
) -> st.SearchStrategy[Recipe]:
    """Recipes for a layer with these axes, so many float arrays and these hyperparameters.

    They shrink to short axes and generic values. With `shapes`, the lengths are among those.
    """
    lengths, regimes = likely_lengths(), list(REGIMES)

    def recipe(drawn: bytes, chosen: Mapping[str, Any] | None = None) -> Recipe:
        choices = iter(drawn)

        def among(alternatives: Sequence[T]) -> T:
            return alternatives[next(choices) * len(alternatives) // 256]

        sizes = among(shapes) if shapes else {axis: among(lengths) for axis in axes}
        # Most arrays stay generic, since special values can also hide a fault.
        values = ["generic"] * arrays
        values[among(range(arrays))] = among(SECOND_REGIMES)
        values[among(range(arrays))] = among(regimes)
        layouts = [among(LAYOUTS) for _ in range(MOST_LAYOUTS)]
        seed = zlib.crc32(drawn) // 2
        return Recipe(
            seed, sizes, values, chosen or {}, layouts, among(UPSTREAMS), None, among(SHARING)
        )

    # One byte makes each choice. Separate draws would cost more than running a small layer does,
    # and Hypothesis would spend most of the budget on copying one over another.
    size = max(len(axes), 1) + MOST_LAYOUTS + 6
    choices = st.binary(min_size=size, max_size=size)
    return choices.map(recipe) if options is None else st.builds(recipe, choices, options)
