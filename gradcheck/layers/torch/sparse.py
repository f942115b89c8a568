"""A sparse tensor as its stored values, which vary, and its pattern, which does not."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gradcheck.precise.watch import active, unsupported

BY_ROWS = (torch.sparse_csr, torch.sparse_bsr)
BY_COLUMNS = (torch.sparse_csc, torch.sparse_bsc)


def is_sparse(tensor: Tensor) -> bool:
    return tensor.layout in (torch.sparse_coo, *BY_ROWS, *BY_COLUMNS)


def stored_values(tensor: Tensor) -> Tensor:
    """A dense tensor stores all its values."""
    if not is_sparse(tensor):
        return tensor
    return _canonical(tensor).values().detach().requires_grad_(tensor.requires_grad)


@dataclass(frozen=True)
class Pattern:
    """Where a sparse tensor keeps its values."""

    layout: torch.layout
    shape: torch.Size
    indices: tuple[Tensor, ...]

    @classmethod
    def of(cls, tensor: Tensor) -> "Pattern":
        x = _canonical(tensor)
        if x.layout in BY_ROWS:
            return cls(x.layout, x.shape, (x.crow_indices(), x.col_indices()))
        if x.layout in BY_COLUMNS:
            return cls(x.layout, x.shape, (x.ccol_indices(), x.row_indices()))
        return cls(x.layout, x.shape, (x.indices(),))

    def filled(self, values: Tensor) -> Tensor:
        """A sparse tensor, whose gradient flows back to these values."""
        if active():
            raise unsupported("sparse tensors")
        first, *others = (index.to(values.device, copy=True) for index in self.indices)
        with torch.enable_grad():
            if self.layout is torch.sparse_coo:
                make = _Coordinates.apply if values.requires_grad else _coordinates
                return make(first, values, self.shape)
            return torch.sparse_compressed_tensor(
                first, others[0], values, self.shape, layout=self.layout, check_invariants=False
            )


class _Coordinates(torch.autograd.Function):
    """The backward of torch's own constructor drops the graph, which would spoil second order."""

    @staticmethod
    def forward(ctx: Any, indices: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.mask = _coordinates(indices, torch.ones_like(values), shape)
        return _coordinates(indices, values.clone(), shape)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[None, Tensor | None, None]:
        (dy,) = upstream
        return None, None if dy is None else dy.sparse_mask(ctx.mask).values(), None


def _coordinates(indices: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    return torch.sparse_coo_tensor(
        indices, values, shape, check_invariants=False, is_coalesced=True
    )


def _canonical(tensor: Tensor) -> Tensor:
    """With duplicate entries added up."""
    return tensor.detach().coalesce() if tensor.is_sparse else tensor.detach()
