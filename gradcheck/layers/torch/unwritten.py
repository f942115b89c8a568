"""Filling the memory that torch code allocates, where a run asks for that.

torch's own deterministic fill knows only NaN, and it also swaps the kernels under test.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from gradcheck.layers.torch import private
from gradcheck.layers.torch.rules import ALLOCATIONS
from gradcheck.layers.torch.state import uncompiled
from gradcheck.layers.torch.tensors import is_inexact
from gradcheck.model.unwritten import FILL


def filling() -> AbstractContextManager[None]:
    value = FILL.get()
    return nullcontext() if value is None else _filled_with(value)


@contextmanager
def _filled_with(value: float) -> Iterator[None]:
    with uncompiled(), _Filler(value):
        yield


class _Filler(private.DispatchMode):
    def __init__(self, value: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.value = value

    def __torch_dispatch__(
        self, op: private.Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = op(*args, **(kwargs or {}))
        if op.overloadpacket.__name__ in ALLOCATIONS and is_inexact(result):
            result.fill_(self.value)
        return result
