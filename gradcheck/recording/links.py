"""What a NumPy backward was given: a part of its forward's call, dy, or a constant of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.conventions import may_take_upstream
from gradcheck.layers.numpy.instance import supplied_role
from gradcheck.model.flat import flat_outputs


class Link(NamedTuple):
    takes: dict[str, str]  # as a `Call` has it
    constants: dict[str, Any]


def link(
    code: Code, passed: Mapping[str, Any], inputs: Mapping[str, Any], result: Any, has_state: bool
) -> Link | None:
    """None if these arguments belong to another forward. What is in doubt is left to inference."""
    passed = {name: value for name, value in passed.items() if not supplied_role(name)}
    parts = _parts(inputs, result)
    arrays = [name for name, value in passed.items() if not _is_plain(value)]
    found = Link({}, {})
    for name, value in passed.items():
        same = [key for key, part in parts.items() if part is value and not _is_plain(value)]
        is_dy = _may_be_dy(code, name, value, result, is_alone=arrays == [name])
        if name in same:
            found.takes[name] = name
        elif is_dy and (not same or name in names.UPSTREAM or len(arrays) == 1):
            if not same or name not in names.OUTPUT:  # dy may be the output, for a loss of y**2 / 2
                found.takes[name] = "dy"
        elif same:
            found.takes[name] = same[0]
        elif not _is_plain(value) and _is_of_another_forward(name, value, parts):
            return None
        else:
            found.takes[name] = name
            found.constants.update({} if name in inputs else {name: value})
    is_linked = any(passed[name] is part for name in arrays for part in parts.values())
    has_cache = code.owner is None and any(map(supplied_role, code.forward.required))
    return (
        found
        if is_linked or has_state or has_cache or list(found.takes.values()) == ["dy"]
        else None
    )


def forward_inputs(code: Code, passed: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs of a backward whose forward was not seen: by name, or else in their order."""
    passed = {k: v for k, v in passed.items() if not (supplied_role(k) or k in names.CACHE)}
    passed = {
        k: v for k, v in passed.items() if k in code.forward.parameters or k not in names.UPSTREAM
    }
    missing = [name for name in code.forward.required if name not in passed]
    spare = [name for name in passed if name not in code.forward.parameters]
    if len(spare) < len(missing):
        return {}
    renamed = dict(zip(spare, missing))
    return {renamed.get(name, name): value for name, value in passed.items()}


def _parts(inputs: Mapping[str, Any], result: Any) -> dict[str, Any]:
    parts = {**inputs, "output": result}
    if isinstance(result, tuple) and result:
        parts |= {"cache": result[-1]} | {f"output[{i}]": part for i, part in enumerate(result)}
    return parts


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, int | float | str)


def _may_be_dy(code: Code, name: str, value: Any, result: Any, is_alone: bool) -> bool:
    shapes = [np.shape(part) for part in flat_outputs(result).values()]
    own = [np.shape(part) for part in flat_outputs(value).values()] if value is not None else []
    if not own or (result is not None and not set(own) <= set(shapes)):
        return False
    if name in names.UPSTREAM and name not in code.forward.parameters:
        return not _is_plain(value) or name in code.backward.required
    is_named_otherwise = name in names.TARGET or name in names.CACHE
    is_named_otherwise |= not is_alone and (name in names.DATA or name in code.forward.parameters)
    return may_take_upstream(code.backward.name) and not (is_named_otherwise or _is_plain(value))


def _is_of_another_forward(name: str, value: Any, parts: Mapping[str, Any]) -> bool:
    """Whether it stands in the place of an input, an output or a cache, and yet is none of ours."""
    if name in parts or name in names.CACHE or isinstance(value, tuple):
        return name in parts or not all(map(_is_plain, value))
    shapes = (part.shape[1:] for part in parts.values() if isinstance(part, np.ndarray))
    return name not in names.TARGET and isinstance(value, np.ndarray) and value.shape[1:] in shapes
