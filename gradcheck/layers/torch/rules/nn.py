"""Rules for convolution and pooling, and for the normalisations that are slow to decompose."""

import functools
import math
from typing import Any

import numpy as np
import torch

from gradcheck.layers import windows
from gradcheck.layers.formulas import Rule
from gradcheck.layers.windows import Window


def per_axis(value: Any, rank: int) -> list[int]:
    values = value if isinstance(value, list) else [value]
    return values * rank if len(values) == 1 else values


def sliding(kernel: Any, stride: Any, padding: Any, dilation: Any, rank: int) -> tuple[Window, ...]:
    settings = (per_axis(value, rank) for value in (kernel, stride or kernel, padding, dilation))
    return tuple(Window(size, step, pad, pad, gap) for size, step, pad, gap in zip(*settings))


def with_overhang(slides: tuple[Window, ...], space: tuple[int, ...]) -> tuple[Window, ...]:
    """`ceil_mode` keeps a last, partial window, if it starts before the padding at the end."""
    longer = []
    for length, w in zip(space, slides):
        reach = (w.size - 1) * w.dilation + 1
        last = math.ceil((length + 2 * w.before - reach) / w.stride)
        last -= last * w.stride >= length + w.before
        longer.append(w._replace(after=last * w.stride + reach - length - w.before))
    return tuple(longer)


def convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Any:
    rank = x.ndim - 2
    slides = sliding(list(weight.shape[2:]), stride, padding, dilation, rank)
    if transposed:
        space = tuple(
            (length - 1) * w.stride - 2 * w.before + w.dilation * (w.size - 1) + extra + 1
            for length, w, extra in zip(x.shape[2:], slides, per_axis(output_padding, rank))
        )
        y = windows.convolve_back(x, weight, space, slides, groups)
    else:
        y = windows.convolve(x, weight, slides, groups)
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def convolution_backward(dy: Any, x: Any, weight: Any, bias_shape: Any, *settings: Any) -> Any:
    stride, padding, dilation, transposed, _, groups, _ = settings
    slides = sliding(list(weight.shape[2:]), stride, padding, dilation, x.ndim - 2)
    dbias = dy.sum((0, *range(2, dy.ndim)))
    if transposed:
        dx = windows.convolve(dy, weight, slides, groups)
        return dx, windows.correlate(dy, x, slides, groups), dbias
    dx = windows.convolve_back(dy, weight, x.shape[2:], slides, groups)
    return dx, windows.correlate(x, dy, slides, groups), dbias


def max_pool(
    rank: int,
    x: Any,
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> tuple[Any, Any]:
    slides, space = sliding(kernel, stride, padding, dilation, rank), x.shape[-rank:]
    slides = with_overhang(slides, space) if ceil_mode else slides
    parts = windows.patches(x, slides, -np.inf)
    winner = np.argmax(parts, axis=-1, keepdims=True)
    places = np.broadcast_to(windows.places(space, slides), parts.shape)
    return np.take_along_axis(parts, winner, -1), np.take_along_axis(places, winner, -1)


def max_pool_backward(rank: int, dy: Any, x: Any, *settings: Any) -> Any:
    planes = math.prod(x.shape[:-rank])
    dx = np.zeros_like(x, shape=(planes, x.size // planes), order="C")
    winners = settings[-1].reshape(planes, -1)
    np.add.at(dx, (np.arange(planes)[:, None], winners), dy.reshape(planes, -1))
    return dx


def fractional_max_pool(x: Any, kernel: list[int], size: list[int], samples: Any) -> Any:
    """Run on numbered entries, torch shows the last entry of each of its random windows."""
    rank, space = len(kernel), x.shape[-len(kernel) :]
    numbers = torch.arange(x.size, dtype=torch.float64).reshape(x.shape)
    pool = getattr(torch.ops.aten, f"fractional_max_pool{rank}d")
    _, last = pool(numbers, kernel, size, torch.from_numpy(samples.rounded()))
    offsets = np.ravel_multi_index(tuple(np.indices(kernel).reshape(rank, -1)), space)
    places = last.numpy()[..., None] - np.flip(offsets)
    planes = x.reshape(*x.shape[:-rank], *[1] * rank, -1)
    winner = np.argmax(np.take_along_axis(planes, places, -1), axis=-1, keepdims=True)
    chosen = np.take_along_axis(places, winner, -1)
    return np.take_along_axis(planes, chosen, -1), chosen


def averaging(
    space: tuple[int, ...],
    kernel: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[tuple[Window, ...], Any]:
    """The windows of an average pool, and what each one's sum is divided by."""
    slides = sliding(kernel, stride, padding, 1, len(space))
    slides = with_overhang(slides, space) if ceil_mode else slides
    counted, counting = space, slides
    if count_include_pad:
        counted = tuple(length + 2 * w.before for length, w in zip(space, slides))
        counting = tuple(w._replace(before=0, after=w.after - w.before) for w in slides)
    return slides, divisor_override or windows.patches(np.ones(counted), counting).sum(-1)


def avg_pool(rank: int, x: Any, *settings: Any) -> Any:
    slides, counts = averaging(x.shape[-rank:], *settings)
    return windows.patches(x, slides).sum(-1) / counts


def avg_pool_backward(rank: int, dy: Any, x: Any, *settings: Any) -> Any:
    slides, counts = averaging(x.shape[-rank:], *settings)
    taps = math.prod(w.size for w in slides)
    parts = np.broadcast_to((dy / counts)[..., None], (*dy.shape, taps))
    return windows.overlap_add(parts, x.shape[-rank:], slides)


def adaptive_members(length: int, count: int) -> Any:
    """Which entries of an axis each of `count` adaptive windows holds."""
    window, entry = np.arange(count)[:, None], np.arange(length)
    return (entry >= window * length // count) & (entry * count < (window + 1) * length)


def adaptive_avg_pool(x: Any, size: list[int]) -> Any:
    for count in reversed(size):
        members = adaptive_members(x.shape[-1], count)
        x = np.moveaxis(x @ members.T / members.sum(1), -1, -len(size))
    return x


def adaptive_avg_pool_backward(rank: int, dy: Any, x: Any) -> Any:
    for length in reversed(x.shape[-rank:]):
        members = adaptive_members(length, dy.shape[-1])
        dy = np.moveaxis(dy / members.sum(1) @ members, -1, -rank)
    return dy


def adaptive_max_pool(x: Any, size: list[int]) -> tuple[Any, Any]:
    space = x.shape[-len(size) :]
    members = functools.reduce(np.kron, map(adaptive_members, space, size))
    flat = x.reshape(*x.shape[: -len(size)], -1)
    winner = np.argmax(np.where(members, flat[..., None, :], -np.inf), axis=-1)
    return np.take_along_axis(flat, winner, -1), winner


def normalised(x: Any, axes: tuple[int, ...], eps: float) -> tuple[Any, Any, Any]:
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    rstd = 1 / np.sqrt((centred * centred).mean(axes, keepdims=True) + eps)
    return centred * rstd, mean, rstd


def affine(x: Any, weight: Any, bias: Any, trailing: int = 0) -> Any:
    index = (..., *[None] * trailing)
    x = x if weight is None else x * weight[index]
    return x if bias is None else x + bias[index]


def layer_norm(x: Any, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    unit, mean, rstd = normalised(x, tuple(range(-len(shape), 0)), eps)
    return affine(unit, weight, bias), mean, rstd


def group_norm(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    *_, groups, eps = settings
    unit, mean, rstd = normalised(x.reshape(len(x), groups, -1), (2,), eps)
    return affine(unit.reshape(x.shape), weight, bias, x.ndim - 2), mean, rstd


RULES: dict[str, Rule] = {
    "convolution": convolution,
    "convolution_backward": convolution_backward,
    "native_layer_norm": layer_norm,
    "native_group_norm": group_norm,
}
for _rank in (2, 3):
    RULES |= {
        f"max_pool{_rank}d_with_indices": functools.partial(max_pool, _rank),
        f"max_pool{_rank}d_with_indices_backward": functools.partial(max_pool_backward, _rank),
        f"fractional_max_pool{_rank}d": fractional_max_pool,
        f"fractional_max_pool{_rank}d_backward": functools.partial(max_pool_backward, _rank),
        f"avg_pool{_rank}d": functools.partial(avg_pool, _rank),
        f"avg_pool{_rank}d_backward": functools.partial(avg_pool_backward, _rank),
        f"_adaptive_avg_pool{_rank}d": adaptive_avg_pool,
        f"_adaptive_avg_pool{_rank}d_backward": functools.partial(
            adaptive_avg_pool_backward, _rank
        ),
        f"adaptive_max_pool{_rank}d": adaptive_max_pool,
        f"adaptive_max_pool{_rank}d_backward": functools.partial(max_pool_backward, _rank),
    }
