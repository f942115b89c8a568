"""What a trace needs to know of each torch operation, worked out once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from gradcheck.layers.torch import private
from gradcheck.layers.torch.rules import LOOKS_AT_SHAPE
from gradcheck.layers.torch.tensors import is_inexact


class Operation(NamedTuple):
    op: private.Op
    name: str  # of its functional form
    in_place: bool
    outs: tuple[str, ...]  # the names of its `out` arguments
    keeps_values: bool  # a true view, or one that reads only a shape
    is_custom: bool

    def natively(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if "linalg" in self.name:  # LAPACK refuses NaN
            args = [torch.nan_to_num(x, 1.0) if is_inexact(x) else x for x in args]
        return self.op(*args, **kwargs)

    def expansions(self) -> Iterator[Callable[..., Any]]:
        """The ways in which torch builds it from simpler ones. Each may give NotImplemented."""
        if self.in_place and (functional := getattr(torch.ops.aten, self.name, None)):
            yield lambda x, *args, **kwargs: x.copy_(functional(x, *args, **kwargs))
        yield from private.decompositions(self.op)


@functools.cache
def describe(op: private.Op) -> Operation:
    name = op.overloadpacket.__name__ if op.namespace == "aten" else str(op)
    in_place = name.endswith("_") and not name.endswith("__")
    name = name.removesuffix("_") if in_place else name
    outs = private.out_arguments(op)
    is_view = op.is_view or torch.Tag.inplace_view in op.tags
    may_copy = private.can_decompose(op)  # as `reshape` does
    keeps_values = (is_view and not may_copy) or name in LOOKS_AT_SHAPE
    return Operation(op, name, in_place, outs, keeps_values, op.namespace not in ("aten", "prims"))
