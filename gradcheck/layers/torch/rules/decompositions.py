"""Operations rewritten in torch itself, where a rule would not know the result's shape or mask."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    scale, mask = torch.native_dropout(torch.ones_like(x), p, train)
    return x * scale, mask


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "nonzero": lambda x: torch.nonzero(x != 0),
    "native_dropout": native_dropout,
}
