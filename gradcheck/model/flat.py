"""A layer's nested inputs and outputs, as the flat mappings that the engine sees."""

import re
from typing import Any

import numpy as np

from gradcheck.model.declarations import Derived, Floats, is_generated
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.layer import Inputs
from gradcheck.model.trees import leaves


def flat_inputs(inputs: Inputs) -> dict[str, Any]:
    return {
        path: leaf
        for name, tree in inputs.items()
        for path, leaf in leaves(tree, name, _is_array_or_declared).items()
    }


def differentiable(flat: Inputs) -> list[str]:
    """The names of the real and complex arrays, given or declared."""
    return [name for name, value in flat.items() if is_differentiable(value)]


def flat_outputs(output: Any) -> dict[str, Any]:
    """The floating-point parts of what a forward returned, by their path below "y".

    Keys are sorted, so that a dy written in another order still lines up.
    """
    if is_inexact(output):
        return {"y": output}
    if isinstance(output, int):
        return {"y": float(output)}  # as from max(0, x)
    if type(output) is complex:
        return {"y": np.asarray(output)}
    parts = leaves(output, "y", lambda part: hasattr(part, "dtype") or isinstance(part, float))
    return {
        name: part
        for name, part in sorted(parts.items(), key=lambda item: _natural(item[0]))
        if is_inexact(part) or isinstance(part, float)
    }


def _natural(path: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(9), path)


def _is_array_or_declared(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_generated(value)


def is_differentiable(value: Any) -> bool:
    if isinstance(value, Derived):
        return value.differentiable
    return isinstance(value, Floats) or (isinstance(value, np.ndarray) and is_inexact(value))
