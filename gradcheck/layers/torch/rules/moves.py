"""Operations that only move entries. Run on numbered entries, torch shows where each one goes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from gradcheck.layers.formulas import Rule, combine_at
from gradcheck.layers.torch.tensors import is_inexact

_MOVES = """
    _unsafe_index _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d
    as_strided_scatter cat channel_shuffle constant_pad_nd diag_embed diagonal_backward
    diagonal_scatter embedding flip gather im2col index index_copy index_select masked_scatter
    masked_select pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d
    repeat replication_pad1d replication_pad2d replication_pad3d roll rot90 select_backward
    select_scatter slice_backward slice_scatter stack take tril triu upsample_nearest1d
    upsample_nearest2d upsample_nearest3d
"""
MOVES = frozenset(_MOVES.split())
FIRST = 2.0**52 + 12345  # numbers that are exact in float64, and that no padding value will be


def move(op: Any, read: Callable[[Any], Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    sources: list[Any] = []

    def numbered(tensor: torch.Tensor) -> torch.Tensor:
        if not is_inexact(tensor):
            return tensor.cpu()
        start = FIRST + sum(source.size for source in sources)
        sources.append(read(tensor).reshape(-1))
        return torch.from_numpy(start + np.arange(tensor.numel())).reshape(tensor.shape)

    args, kwargs = pytree.tree_map_only(torch.Tensor, numbered, (args, kwargs))
    numbers = op(*args, **kwargs).numpy()
    entries = np.concatenate([*sources, np.zeros(1)])
    moved = (numbers >= FIRST) & (numbers < FIRST + len(entries))
    return np.where(moved, entries[np.where(moved, numbers - FIRST, -1).astype(int)], numbers)


def move_back(name: str, dy: Any, shape: Sequence[int], *settings: Any) -> Any:
    """The backward of a move that fills nothing in: each entry of dy returns to its source."""
    numbers = np.arange(math.prod(shape), dtype=float).reshape(shape)
    places = getattr(torch.ops.aten, name)(torch.from_numpy(numbers), *settings).numpy()
    return combine_at(np.zeros_like(dy, shape=shape), places.astype(int), dy, np.add)


def unpad(name: str) -> Rule:
    return lambda dy, x, padding: move_back(name, dy, x.shape, padding)


def downsample(name: str) -> Rule:
    return lambda dy, size, shape, *scales: move_back(name, dy, shape, size, *scales)


RULES: dict[str, Rule] = {
    **{f"{name}_backward": unpad(name) for name in MOVES if "tion_pad" in name},
    **{f"{name}_backward": downsample(name) for name in MOVES if "upsample" in name},
}
