"""Counting the memory that torch code takes, where a run asks for that."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor

from gradcheck.layers.torch import private
from gradcheck.layers.torch.state import uncompiled
from gradcheck.model.footprint import ALLOCATIONS


def counting() -> AbstractContextManager[None]:
    sizes = ALLOCATIONS.get()
    return nullcontext() if sizes is None else _counted_in(sizes)


@contextmanager
def _counted_in(sizes: list[int]) -> Iterator[None]:
    with uncompiled(), _Counter(sizes):
        yield


class _Counter(private.DispatchMode):
    def __init__(self, sizes: list[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.sizes = sizes

    def __torch_dispatch__(
        self, op: private.Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        tensors = (each for each in private.tree_leaves(result) if isinstance(each, Tensor))
        self.sizes += (each.numel() * each.element_size() for each in tensors)
        return result
