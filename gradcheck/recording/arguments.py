"""The arguments of a real call, as the inputs of a `Call`."""

import math
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any

from gradcheck.layers.signature import Method
from gradcheck.model.trees import leaves, rebuild
from gradcheck.search.limits import MAX_ELEMENTS

ROOMY = 2_000_000  # numbers; of a larger call, only the start of the batch is kept


def by_name(method: Method, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """With the defaults. Those of `*rest` are named `rest_0` and so on, and keep their order."""
    if method.signature is None:
        return {f"x{place}": value for place, value in enumerate(args)} | dict(kwargs)
    bound = method.signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named = {}
    for name, value in bound.arguments.items():
        kind = method.signature.parameters[name].kind
        if kind is Parameter.VAR_KEYWORD:
            named.update(value)
        elif kind is Parameter.VAR_POSITIONAL and name != method.starred:
            named.update({f"{name}_{place}": item for place, item in enumerate(value)})
        else:
            named[name] = list(value) if name == method.starred else value
    return named


def copied(inputs: Mapping[str, Any], kind: type, copy: Callable[[Any], Any]) -> dict[str, Any]:
    """With a copy of each array of this kind. Any other object stays the program's own."""
    flat = leaves(inputs, "", lambda value: isinstance(value, kind))
    arrays: dict[str, Any] = {name: x for name, x in flat.items() if isinstance(x, kind)}
    if (size := _numbers(arrays)) > ROOMY:
        batch = next(x.shape[0] for x in arrays.values() if x.shape)
        rows = max(batch * ROOMY // size, min(batch, 2))
        arrays = {name: x[:rows] if x.shape[:1] == (batch,) else x for name, x in arrays.items()}
    if (size := _numbers(arrays)) > MAX_ELEMENTS:
        raise MemoryError(f"it holds {size:,} numbers, past the limit of {MAX_ELEMENTS:,}")
    return dict(rebuild(inputs, "", flat | {name: copy(x) for name, x in arrays.items()}))


def _numbers(arrays: Mapping[str, Any]) -> int:
    return sum(math.prod(x.shape) for x in arrays.values())
