"""Collectives are refused before they are called. Ranks would search apart, and wait for ever."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from gradcheck.errors import Unjudgeable
from gradcheck.layers.torch import private

COLLECTIVES = "torch.distributed.distributed_c10d"


@contextmanager
def without_collectives() -> Iterator[None]:
    has_group = torch.distributed.is_available() and torch.distributed.is_initialized()
    guard: AbstractContextManager[Any] = _Guard() if has_group else nullcontext()  # type: ignore[no-untyped-call]
    try:
        with guard:
            yield
    except (ValueError, RuntimeError) as failure:  # as it raises without a process group
        for frame, _ in traceback.walk_tb(failure.__traceback__):
            if frame.f_globals.get("__name__") == COLLECTIVES and not has_group:
                raise _refusal(frame.f_code.co_name) from None
        raise


class _Guard(private.DispatchMode):  # type: ignore[no-untyped-call]
    def __torch_dispatch__(
        self, op: private.Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if "c10d" in op.namespace:
            raise _refusal(op.overloadpacket.__name__.strip("_"))
        return op(*args, **(kwargs or {}))


def _refusal(name: str) -> Unjudgeable:
    return Unjudgeable(
        f"it calls torch.distributed's {name}, and collectives are not supported. "
        "Audit the part that runs on one rank"
    )
