"""NumPy's ways to call the user's own function on each element or line."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradcheck.precise.array import lifted, operand
from gradcheck.precise.table import Rule, rule, rules


def gather(results: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """One array from a result for each place in `shape`; several if the results are tuples."""
    if isinstance(results[0], tuple):
        parts = [gather(part, shape) for part in zip(*results)]
        return getattr(results[0], "_make", tuple)(parts)
    stacked = operand(list(results))
    return stacked.reshape(shape + stacked.shape[1:])


def vectorized(function: Rule, otypes: Any, /, *args: Any, **options: Any) -> Any:
    """As in NumPy, the first result decides the dtype of all, unless `otypes` does."""
    arrays = np.broadcast_arrays(*map(operand, (*args, *options.values())))
    results = [
        function(*row[: len(args)], **dict(zip(options, row[len(args) :])))
        for row in zip(*(array.flat for array in arrays))
    ]
    whole = gather(results, arrays[0].shape)
    firsts, parts = ((x if isinstance(x, tuple) else (x,)) for x in (results[0], whole))
    cast = [part.astype(t) for part, t in zip(parts, otypes or (operand(x).dtype for x in firsts))]
    return tuple(cast) if isinstance(whole, tuple) else cast[0]


@rule("apply_along_axis")
def apply_along_axis(func1d: Rule, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    lines = np.moveaxis(lifted(arr), axis, -1)
    outer = lines.shape[:-1]
    result = gather([func1d(lines[i], *args, **options) for i in np.ndindex(outer)], outer)
    new = np.arange(len(outer), result.ndim)
    return np.moveaxis(result, list(new), list(new - len(outer) + axis % lines.ndim))


rules(
    fromiter=lambda items, dtype, count=-1: operand(items if count < 0 else items[:count]).astype(
        dtype
    ),
    ndenumerate=lambda arr: zip(np.ndindex(arr.shape), arr.flat),
)
