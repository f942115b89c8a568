"""Declarations of arrays that are like real ones. Equally long axes share a name."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.infer.inputs.guess import Lengths
from gradcheck.infer.varying.structure import structure_of
from gradcheck.model.declarations import UNBOUNDED, Derived, Floats, OneHot
from gradcheck.model.dims import axes_in, length
from gradcheck.model.dtypes import is_real
from gradcheck.model.layer import Array
from gradcheck.model.structures import AlongAxis, Probabilities
from gradcheck.model.vectors import tiled

HEADROOM = 8  # values go this many times as far as the real ones, and at least as far as this
EDGES = (-1.0, 0.0, 1.0)  # where the domains of the usual functions end
SHORTEST_OPTION = 4  # a smaller number beside the arrays is more likely an axis or a flag
Terms = Callable[[int], str]  # the term of a shape that stands for each real length


def like(array: Array, reach: float, responds: Callable[[Array], bool]) -> Floats:
    """For an array that has a gradient, and as yet with no axes. `reach` is the code's own.

    Where the real values keep to one side of an edge, they stay there only if the forward is
    undefined or flat beyond it, which `responds` tells.
    """
    if structure := structure_of(array):
        return replace(structure, dtype=array.dtype)
    finite = array.astype(float)[np.isfinite(array)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    reach = max(HEADROOM * max(1, -low, high), reach)
    reach = max(min(2.0 ** math.ceil(math.log2(reach)), UNBOUNDED), -low, high)

    def ends_at(edges: list[float], side: int) -> bool:
        spread = np.linspace(0.2, 0.8, array.size).reshape(array.shape)
        return low < high and not all(responds(edge + side * spread) for edge in edges)

    least = low if ends_at([edge for edge in EDGES if edge <= low], -1) else -reach
    most = high if ends_at([edge for edge in EDGES if edge >= high], 1) else reach
    return Floats((), least, most, array.dtype)


def constant_like(array: Array, term: Terms, lengths: Collection[int]) -> OneHot | Derived:
    """A corner of an array that has no gradient. Indices wrap round as their axis shrinks."""
    dims = tuple(map(term, array.shape))
    if _is_one_hot(array):
        return OneHot(dims, array.dtype)
    indexed = [term(n) for n in _indexed(array, lengths)]

    def corner(**sizes: int) -> Array:
        part = tiled(array, [length(each, sizes) for each in dims])
        for limit in (length(each, sizes) for each in indexed):
            part = np.where(part < 0, part, part % min(limit, np.iinfo(part.dtype).max))
        return part

    return Derived(corner, tuple(axes_in([*dims, *indexed])), differentiable=False)


def rigid_lengths(array: Array, lengths: Collection[int]) -> Iterator[int]:
    """The lengths at which alone a constant keeps its meaning, as offsets and permutations do."""
    if is_real(array.dtype):
        structure = None if _is_one_hot(array) else structure_of(array)
        yield from [array.shape[structure.axis]] if isinstance(structure, AlongAxis) else []
    elif array.dtype.kind in "iu" and array.size > 1:
        is_permutation = (np.sort(array) == np.arange(array.shape[-1])).all()
        is_offsets = array.max() in lengths and (np.diff(array) >= 0).all()
        if is_permutation or is_offsets:
            yield from (array.shape[-1], int(array.max()))


def option_like(value: Any, term: Terms, tied: Collection[int]) -> Any:
    """A shape beside the arrays follows their lengths. A lone number follows only those `tied`."""
    numbers = list(value) if isinstance(value, tuple | list) else [value]
    is_shape = isinstance(value, tuple | list)
    follows = [type(n) is int and (is_shape or n in tied) and n >= SHORTEST_OPTION for n in numbers]
    if not (any(follows) and all(type(n) is int and n >= 0 for n in numbers)):
        return value
    terms = (term(n) if is_tied else str(n) for n, is_tied in zip(numbers, follows))
    like = Lengths.of(" ".join(terms), type(value))
    return like if like.needs else value


def _is_one_hot(array: Array) -> bool:
    structure = structure_of(array) if array.dtype.kind != "c" and array.dtype != object else None
    is_by_rows = isinstance(structure, Probabilities) and structure.axis == array.ndim - 1
    return is_by_rows and bool(((array == 0) | (array == 1)).all())


def _indexed(array: Array, lengths: Collection[int]) -> list[int]:
    """The lengths that its values may be indices into."""
    is_whole = array.dtype.kind in "iu" and array.size
    longer = sorted(n for n in lengths if is_whole and n > array.max())
    return [n for n in longer if n not in array.shape][:1] or longer[:1]
