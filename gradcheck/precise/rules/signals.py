"""Operations on sampled signals: differences, convolution, interpolation and binning."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradcheck.precise.array import lifted, operand, unpack
from gradcheck.precise.table import rule, rules
from gradcheck.precise.watch import unsupported

BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


@rule("diff")
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = operand(a)
    edge = list(a.shape)
    edge[axis] = 1
    parts = [operand(part) for part in (prepend, a, append) if part is not None]
    a = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    return a.like(np.diff(a.data, n, axis))


@rule("gradient")
def gradient(f: Any, *spacing: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = operand(f)
    if any(np.ndim(step) for step in spacing):
        raise unsupported("np.gradient on an uneven grid")
    slopes = []
    for i, along in enumerate(range(f.ndim) if axis is None else np.atleast_1d(axis)):
        y = f.swapaxes(0, along)
        first, last = _edge_slope(y, edge_order), -_edge_slope(y[::-1], edge_order)
        unit = np.concatenate([first, (y[2:] - y[:-2]) / 2, last]).swapaxes(0, along)
        slopes.append(unit / spacing[i % len(spacing)] if spacing else unit)
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _edge_slope(y: Any, order: int) -> Any:
    return y[1:2] - y[:1] if order == 1 else 2 * y[1:2] - 1.5 * y[:1] - 0.5 * y[2:3]


@rule("trapezoid")
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.moveaxis(operand(y), axis, -1)
    if x is not None:
        x = operand(x)
        dx = np.diff(x if x.ndim == 1 else np.moveaxis(x, axis, -1))
    return (dx * (y[..., 1:] + y[..., :-1])).sum(-1) / 2


def _convolve(a: Any, v: Any, mode: str, boundary: str = "fill", late: bool = False) -> Any:
    """In any number of dimensions. "same" has the shape of `a`, and `late` breaks its tie."""
    a, v = operand(a), operand(v)
    if mode == "valid" and a.size < v.size:
        a, v = v, a
    margins = {
        "full": [(n - 1, n - 1) for n in v.shape],
        "same": [((n - 1) // 2, n // 2) if late else (n // 2, (n - 1) // 2) for n in v.shape],
        "valid": [(0, 0)] * v.ndim,
    }[mode]
    padded = np.pad(a, margins, BOUNDARIES[boundary])  # type: ignore[call-overload]
    return np.tensordot(sliding_window_view(padded, v.shape), np.flip(v), v.ndim)


def _reversed(v: Any) -> Any:
    return np.flip(operand(v)).conj()


rules(
    "scipy.signal",
    convolve=lambda in1, in2, mode="full", method=None: _convolve(in1, in2, mode),
    fftconvolve=lambda in1, in2, mode="full": _convolve(in1, in2, mode),
    correlate=lambda in1, in2, mode="full", method=None: _convolve(in1, _reversed(in2), mode),
    convolve2d=lambda in1, in2, mode="full", boundary="fill": _convolve(in1, in2, mode, boundary),
    correlate2d=lambda in1, in2, mode="full", boundary="fill": _convolve(
        in1, _reversed(in2), mode, boundary, late=True
    ),
)


@rule("interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    model, _ = unpack(x, xp, fp)
    x, xp, fp = (lifted(v, model).astype(float) for v in (x, xp, fp))
    place = np.searchsorted(xp, x, "right")
    low, high = np.maximum(place - 1, 0), np.minimum(place, len(xp) - 1)
    width = np.where(low == high, 1, xp[high] - xp[low])
    y = fp[low] + (fp[high] - fp[low]) / width * np.where(low == high, 0, x - xp[low])
    y = y if left is None else np.where(place == 0, left, y)
    return (y if right is None else np.where(x > xp[-1], right, y))[()]


@rule("bincount")
def bincount(x: Any, weights: Any, minlength: int = 0) -> Any:
    totals = np.zeros_like(lifted(weights), float, shape=np.bincount(x, minlength=minlength).shape)
    np.add.at(totals, x, weights)
    return totals
