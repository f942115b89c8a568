"""Numbers, arrays and names as short text."""

import math
from typing import Any

import numpy as np

from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.report.calls import with_all_values

MOST_ENTRIES = 16  # an array with more is summarised
LONGEST_VALUE = 150


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot steer a terminal or a parser."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def told_apart(first: float, second: float) -> tuple[str, str]:
    """Both numbers, with enough digits to show where they differ."""
    digits = next((n for n in range(2, 16) if f"{first:.{n}g}" != f"{second:.{n}g}"), 15) + 2
    return f"{first:.{digits}g}", f"{second:.{digits}g}"


def assignments(example: Example) -> dict[str, str]:
    """Each value of an example as "x = [0., 1.]", by name."""
    example = with_all_values(example)
    single = len(example.dy) == 1
    upstream = {"dy" if single else f"dy[{i}]": dy for i, dy in enumerate(example.dy)}
    shown = {}
    for name, value in {**example.inputs, **upstream}.items():
        layout = example.layouts.get("dy" if name in upstream else name)
        shown[name] = f"{name} = {_value(value)}" + (f" ({layout})" if layout else "")
    return shown | ({"<mode>": f"in {example.mode} mode"} if example.mode else {})


def _value(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        text = " ".join(repr(value).split())
        return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
    if 0 < value.size <= MOST_ENTRIES and len(text := _entries(value)) <= LONGEST_VALUE:
        is_plain = value.dtype == np.float64 or value.dtype.kind in "biu"
        return text if is_plain else f"{text} ({value.dtype})"
    return _outline(value)


def _entries(array: Array) -> str:
    if array.ndim:
        return f"[{', '.join(map(_entries, array))}]"
    text = str(array)
    return text[:-1] if text.endswith(".0") else text


def _outline(array: Array) -> str:
    outline = f"{array.dtype} {array.shape}"
    if not array.size or array.dtype.kind not in "biuf":
        return outline
    low, high = float(array.min()), float(array.max())
    return f"{outline}, all {low:g}" if low == high else f"{outline}, from {low:.3g} to {high:.3g}"


def relative(error: float | None) -> str:
    """A relative error, so that 1e-07 and 41% are told apart at a glance."""
    if error is None:
        return ""
    if not math.isfinite(error) or error == 0:
        return f"{error:g}"
    return f"{error:.0%}" if 0.01 <= error < 100 else f"{error:.0e}"
