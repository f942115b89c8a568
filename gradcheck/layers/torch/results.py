"""Seeing the result of each operation of a native run, where the run asks for that.

torch's own deterministic fill knows only NaN, and it also swaps the kernels under test.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any, TypeAlias

from torch import Tensor

from gradcheck.layers.torch import private
from gradcheck.layers.torch.rules import ALLOCATIONS
from gradcheck.layers.torch.state import uncompiled
from gradcheck.layers.torch.tensors import is_inexact
from gradcheck.model.footprint import BLOCKS
from gradcheck.model.unwritten import FILL

Hook: TypeAlias = Callable[[private.Op, Any], None]


def filling() -> AbstractContextManager[None]:
    """Fill the memory that is allocated and not written."""
    value = FILL.get()
    return nullcontext() if value is None else _after_each(partial(_fill, value))


def counting() -> AbstractContextManager[None]:
    """Count the memory that is taken."""
    sizes = BLOCKS.get()
    return nullcontext() if sizes is None else _after_each(partial(_count, sizes))


def _fill(value: float, op: private.Op, result: Any) -> None:
    if op.overloadpacket.__name__ in ALLOCATIONS and is_inexact(result):
        result.fill_(value)


def _count(sizes: list[int], op: private.Op, result: Any) -> None:
    tensors = (each for each in private.tree_leaves(result) if isinstance(each, Tensor))
    sizes += (each.numel() * each.element_size() for each in tensors)


@contextmanager
def _after_each(hook: Hook) -> Iterator[None]:
    with uncompiled(), _Hooked(hook):
        yield


class _Hooked(private.DispatchMode):
    def __init__(self, hook: Hook) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.hook = hook

    def __torch_dispatch__(
        self, op: private.Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        self.hook(op, result)
        return result
