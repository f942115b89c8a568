"""JSON as gradcheck stores it. An Example is exact to the bit, and read without pickle or eval."""

import json
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, get_args

import numpy as np

from gradcheck.model.dtypes import COMPLEX, REAL, float_dtype
from gradcheck.model.example import Example, Layout, Named, name_of
from gradcheck.model.layer import Array

T = TypeVar("T")

INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = (*REAL, *COMPLEX, *INTEGERS, "bool")
NOT_FINITE = ("nan", "inf", "-inf")  # JSON has no such numbers


def encode_example(example: Example) -> dict[str, Any]:
    data = {
        "inputs": {name: encode_value(value) for name, value in example.inputs.items()},
        "dy": [encode_value(np.asarray(dy)) for dy in example.dy],
        "parameters": list(example.parameters),
        "layouts": dict(example.layouts),
        "sizes": {axis: int(length) for axis, length in example.sizes.items()},
        "mode": example.mode,
        "seed": int(example.seed),
    }
    return {key: value for key, value in data.items() if value or key in ("inputs", "seed")}


def decode_example(data: Any) -> Example:
    """The inverse of `encode_example`. Anything else raises a ValueError that says why."""
    optional = ("dy", "parameters", "layouts", "sizes", "mode")
    get = record(data, "an example", ("inputs", "seed"), optional).get
    inputs = expect(get("inputs"), dict, "inputs")
    layouts = expect(get("layouts", {}), dict, "layouts")
    sizes = expect(get("sizes", {}), dict, "sizes")
    return Example(
        {name: decode_value(value) for name, value in inputs.items()},
        tuple(map(_decode_array, expect(get("dy", []), list, "dy"))),
        tuple(
            one_of(name, (*inputs,)) for name in expect(get("parameters", []), list, "parameters")
        ),
        {name: one_of(layout, get_args(Layout)) for name, layout in layouts.items()},
        {axis: _natural(length, "a size") for axis, length in sizes.items()},
        expect(get("mode", ""), str, "mode"),
        _natural(get("seed"), "seed"),
    )


def encode_value(value: Any) -> Any:
    kind = type(value)  # not isinstance: an IntEnum must not come back as an int
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else {"float": str(value)}
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.name in DTYPES:
        return _encode_array(value) if kind is np.ndarray else {"scalar": _encode_array(value)}
    if kind is list:
        return [encode_value(item) for item in value]
    if kind is tuple:
        return {"tuple": encode_value(list(value))}
    if kind is dict:
        return {"dict": [encode_value(list(pair)) for pair in value.items()]}
    return {"named": name_of(value)}


def decode_value(data: Any) -> Any:
    if isinstance(data, list):
        return [decode_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    if len(data) != 1:
        return _decode_array(data)
    ((tag, content),) = data.items()
    try:
        return TAGS[one_of(tag, (*TAGS,))](content)
    except TypeError:
        raise ValueError(f"{_brief(data)} is malformed") from None


def expect(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind:
        names = {dict: "an object", list: "a list", str: "a string", int: "a whole number"}
        raise ValueError(f"{what} is {_brief(value)}, not {names[kind]}")
    return value


def one_of(value: Any, choices: tuple[T, ...]) -> T:
    if value not in choices:
        raise ValueError(f"{_brief(value)} is not one of {', '.join(map(str, choices))}")
    return choices[choices.index(value)]


def record(
    data: Any, what: str, required: tuple[str, ...], optional: tuple[str, ...] = ()
) -> Mapping[str, Any]:
    """`data`, if it is an object with these keys and no others."""
    fields = expect(data, dict, what)
    if unknown := [key for key in fields if key not in required + optional]:
        raise ValueError(f"{what} has the unknown key {_brief(unknown[0])}")
    if missing := [key for key in required if key not in fields]:
        raise ValueError(f"{what} lacks the key {missing[0]!r}")
    return fields


def _encode_array(array: Any) -> dict[str, Any]:
    flat = np.ascontiguousarray(array).ravel()
    if flat.dtype.name in COMPLEX:
        flat = flat.astype(complex).view(float)  # real and imaginary parts in turn
    elif flat.dtype.name in REAL:
        flat = flat.astype(float)
    values = [value if math.isfinite(value) else str(value) for value in flat.tolist()]
    return {"dtype": array.dtype.name, "shape": list(array.shape), "values": values}


def _decode_array(data: Any) -> Array:
    fields = record(data, "an array", ("dtype", "shape", "values"))
    name = one_of(fields["dtype"], DTYPES)
    shape = [_natural(length, "an axis") for length in expect(fields["shape"], list, "shape")]
    values = expect(fields["values"], list, "values")
    if len(values) != math.prod(shape) * (2 if name in COMPLEX else 1):
        raise ValueError(f"an array of shape {_brief(shape)} has {len(values)} values")
    is_float = name in REAL + COMPLEX
    kinds = (int, float) if is_float else (bool,) if name == "bool" else (int,)
    for value in values:
        if type(value) not in kinds and not (is_float and value in NOT_FINITE):
            raise ValueError(f"an array of {name} holds {_brief(value)}")
    try:
        if not is_float:
            return np.array(values, name).reshape(shape)
        flat = np.array([float(value) for value in values])
    except OverflowError:
        raise ValueError(f"an array of {name} holds a number out of its range") from None
    return flat.view(complex if name in COMPLEX else float).astype(float_dtype(name)).reshape(shape)


def _natural(value: Any, what: str) -> int:
    if expect(value, int, what) < 0:
        raise ValueError(f"{what} is {value}, below zero")
    return int(value)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 40 else f"{text[:40]}..."


TAGS: dict[str, Callable[[Any], Any]] = {
    "float": lambda text: float(one_of(text, NOT_FINITE)),
    "scalar": lambda array: _decode_array(array)[()],
    "tuple": lambda items: tuple(decode_value(expect(items, list, "a tuple"))),
    "dict": lambda pairs: dict(decode_value(expect(pairs, list, "a dict"))),
    "named": lambda text: Named(expect(text, str, "a name")),
}


def dumps(data: Any, indent: str = "") -> str:
    """Strict JSON with one key a line, but a list of plain values kept on one."""
    inner = indent + "  "
    if isinstance(data, dict) and data:
        lines = [f"{inner}{json.dumps(key)}: {dumps(item, inner)}" for key, item in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(data, list) and any(isinstance(item, dict) for item in data):
        return "[\n" + ",\n".join(inner + dumps(item, inner) for item in data) + f"\n{indent}]"
    return json.dumps(data, allow_nan=False)


def finite(figure: float | None) -> float | None:
    """JSON has no infinity, so the largest double stands for it, and still compares as a number."""
    if figure is None:
        return None
    return float(figure) if math.isfinite(figure) else sys.float_info.max
