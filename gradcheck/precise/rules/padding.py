"""`np.pad`, in every mode that has a name."""

from typing import Any

import numpy as np

from gradcheck.precise.array import lifted, operand
from gradcheck.precise.table import Rule, rule
from gradcheck.precise.watch import unsupported

COPYING = ("edge", "reflect", "symmetric", "wrap")
STATISTICS: dict[str, Rule] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@rule("pad")
def pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
    end_values: Any = 0,
    stat_length: Any = None,
    **options: Any,
) -> Any:
    a = lifted(array, operand(constant_values))
    if callable(mode) or isinstance(pad_width, dict):
        raise unsupported("this kind of padding")
    if mode in COPYING:
        return a.like(np.pad(a.data, pad_width, mode, **options))
    widths = np.full((a.ndim, 2), pad_width).tolist()
    inside = tuple(slice(before, before + n) for (before, _), n in zip(widths, a.shape))
    padded = np.zeros_like(a, order="C", shape=[n + sum(w) for w, n in zip(widths, a.shape)])
    padded[inside] = a
    if mode == "empty" or (mode == "constant" and _zero(constant_values)):
        return padded
    setting = {"constant": constant_values, "linear_ramp": end_values}.get(mode, stat_length)
    settings = np.broadcast_to(operand(setting), (a.ndim, 2))
    for axis, (span, (before, after)) in enumerate(zip(inside, widths)):
        lines = padded.swapaxes(0, axis)
        body = lines[span]
        lines[:before] = _margin(body, before, mode, settings[axis, 0])
        lines[span.stop :][::-1] = _margin(body[::-1], after, mode, settings[axis, 1])
    return padded


def _zero(value: Any) -> bool:
    return type(value) in (int, float) and value == 0


def _margin(body: Any, width: int, mode: str, setting: Any) -> Any:
    """What goes before the first line of `body`."""
    if mode == "constant":
        return setting
    if mode == "linear_ramp":
        return np.linspace(setting, body[0], width, endpoint=False)
    return STATISTICS[mode](body[:setting], axis=0)
