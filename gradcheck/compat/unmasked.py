"""A sparse input whose unspecified entries are zeros that have a gradient, as by `masked=False`."""

from typing import Any

import torch
from torch import Tensor

from gradcheck.layers.torch.sparse import Pattern, stored_values


class Unmasked:
    """Makes the sparse tensor from a dense one: in the given pattern, if that can hold it."""

    def __init__(self, given: Tensor) -> None:
        stored, self.dense_dim = stored_values(given), given.dense_dim()
        is_blocked = given.layout in (torch.sparse_bsr, torch.sparse_bsc)
        end = stored.ndim - self.dense_dim
        self.block = tuple(stored.shape[end - 2 : end]) if is_blocked else None
        self.pattern = Pattern.of(given)
        numbers = torch.arange(1, stored.numel() + 1, device=given.device).reshape(stored.shape)
        self.numbers = self.pattern.filled(numbers).to_dense()  # zero where nothing is stored
        self.stored_shape = stored.shape

    def sparse(self, dense: Tensor) -> Tensor:
        return _Sparse.apply(self, dense)  # type: ignore[no-untyped-call,no-any-return]

    def converted(self, dense: Tensor) -> Tensor:
        is_stored = self.numbers > 0
        if not dense[~is_stored].any():
            values = dense[is_stored][self.numbers[is_stored].argsort()]
            return self.pattern.filled(values.reshape(self.stored_shape))
        places = torch.arange(1, dense.numel() + 1, device=dense.device).reshape(dense.shape)
        full = places.to_sparse(
            layout=self.pattern.layout, blocksize=self.block, dense_dim=self.dense_dim
        )
        return Pattern.of(full).filled(dense.flatten()[stored_values(full) - 1])


class _Sparse(torch.autograd.Function):
    """torch's own conversions would mask the gradient."""

    @staticmethod
    def forward(ctx: Any, unmasked: Unmasked, dense: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return unmasked.converted(dense.detach())

    @staticmethod
    def backward(ctx: Any, *dy: Tensor | None) -> tuple[None, Tensor | None]:
        return None, None if dy[0] is None else dy[0].to_dense()
