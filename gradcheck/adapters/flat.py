"""What every adapter needs: flat inputs, the names to differentiate, and flat outputs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.layer import Inputs
from gradcheck.spec.declarations import Derived, Floats, is_generated
from gradcheck.spec.dtypes import is_real
from gradcheck.spec.trees import leaves


def flat_inputs(inputs: Inputs) -> dict[str, Any]:
    return {
        path: leaf
        for name, tree in inputs.items()
        for path, leaf in leaves(tree, name, _is_array_or_declared).items()
    }


def is_float_array(value: Any) -> bool:
    dtype = getattr(value, "dtype", None)
    return isinstance(dtype, np.dtype) and is_real(dtype)


def differentiated(flat: Inputs, wrt: Sequence[str] | None) -> tuple[str, ...]:
    """The float arrays, narrowed to `wrt`, which may name a whole container."""
    names = [name for name, value in flat.items() if is_differentiable(value)]
    for wanted in wrt or ():
        if not any(_is_within(name, wanted) for name in names):
            raise UsageError(
                f"wrt names {wanted!r}, which is not a float array among the inputs. "
                f"Choose from: {', '.join(names) or 'none, as there is no float array'}."
            )
    return tuple(name for name in names if wrt is None or any(_is_within(name, w) for w in wrt))


def flat_outputs(output: Any) -> dict[str, Any]:
    """The floating-point parts of what a forward returned, by their path below "y".

    Keys are sorted, so that a dy written in another order still lines up.
    """
    parts = leaves(output, "y", lambda part: hasattr(part, "dtype") or isinstance(part, float))
    if not isinstance(output, Mapping | list | tuple) and isinstance(output, int):
        return {"y": float(output)}  # as from max(0, x)
    return {
        name: part
        for name, part in sorted(parts.items(), key=lambda item: _natural(item[0]))
        if is_float_array(part) or isinstance(part, float)
    }


def _natural(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), path)


def _is_array_or_declared(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_generated(value)


def is_differentiable(value: Any) -> bool:
    if isinstance(value, Derived):
        return value.differentiable
    return isinstance(value, Floats) or (isinstance(value, np.ndarray) and is_real(value.dtype))


def _is_within(name: str, container: str) -> bool:
    return name == container or name.startswith((f"{container}.", f"{container}["))
