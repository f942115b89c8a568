"""Run unmodified torch code in a precise arithmetic.

torch still runs each operation, to settle shapes, strides, dtypes and the autograd graph. But the
values live in `Shadows`, and the tensors themselves hold NaN. So compiled code that reads a
tensor behind the dispatcher's back cannot pass its result off as a constant.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradcheck.layers.torch import private
from gradcheck.layers.torch.operations import Operation, describe
from gradcheck.layers.torch.rules import ALLOCATIONS, DECOMPOSITIONS, MOVES, RULES, move
from gradcheck.layers.torch.shadows import Shadows
from gradcheck.layers.torch.state import uncompiled
from gradcheck.layers.torch.stops import stopper
from gradcheck.layers.torch.tensors import is_inexact, numpy_dtype, to_tensor
from gradcheck.precise.array import stopped
from gradcheck.precise.watch import leak, unsupported

DETACHING = (Tensor.detach, torch.detach, Tensor.data.__get__)  # type: ignore[attr-defined]
ESCAPES = {"numpy", "tolist", "data_ptr", "__array__", "__dlpack__"}
cuda = torch.backends.cuda
FUSED: list[tuple[Callable[[], bool], Callable[[bool], None]]] = [
    *private.FUSING_BACK_ENDS,
    (cuda.flash_sdp_enabled, cuda.enable_flash_sdp),  # which the CPU obeys too
    (cuda.mem_efficient_sdp_enabled, cuda.enable_mem_efficient_sdp),
    (cuda.cudnn_sdp_enabled, cuda.enable_cudnn_sdp),
]


class Tracer(private.DispatchMode):
    """Sees each torch operation of a precise run, and computes its values by our rules."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.shadows = Shadows()
        self.expanding: list[private.Op] = []

    @staticmethod
    def placeholder(array: Any) -> Tensor:
        """In the same memory order, since a random mask depends on that."""
        return to_tensor(np.full_like(array.data, np.nan, array.dtype))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Fused back ends are turned off, and the backward stays on this thread."""
        with (
            _without_fusion(),
            uncompiled(),
            _EscapeWatch(self.shadows),
            self,
        ):
            yield

    def result(self, tensor: Tensor) -> Any:
        self._require_traced(tensor, "compiled code")
        return self.shadows.read(tensor).astype(numpy_dtype(tensor.dtype))

    def __torch_dispatch__(
        self, op: private.Op, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with private.without_function_modes():
            return self._dispatch(describe(op), args, kwargs or {})

    def _dispatch(self, operation: Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        op, name = operation.op, operation.name
        if name in ALLOCATIONS:  # the memory may once have held NaN, which would look like a leak
            return op(*args, **kwargs).zero_()
        if operation.keeps_values or not self._holds_any((*args, *kwargs.values())):
            return op(*args, **kwargs)
        if operation.is_custom:
            return self._step_into(op, args, kwargs)
        if operation.outs:
            return self._into(op, operation.outs, args, kwargs)
        if name == "bernoulli" and not operation.in_place:  # only its kernel draws the same mask
            chances = self.shadows.read(args[0]).rounded().astype(numpy_dtype(args[0].dtype))
            return op(torch.empty_like(args[0]).copy_(to_tensor(chances)), *args[1:], **kwargs)
        if name in DECOMPOSITIONS:
            with self:
                return DECOMPOSITIONS[name](*args, **kwargs)
        if name in RULES or name in MOVES:
            return self._apply(operation, args, kwargs)
        return self._expand(op, args, kwargs)

    def _apply(self, operation: Operation, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if rule := RULES.get(operation.name):
            options = {key: self._read(value) for key, value in kwargs.items()}
            values = rule(*map(self._read, args), **options)
        else:
            values = move(operation.op, self.shadows.read, args, kwargs)
        if operation.name == "embedding":
            values = _with_padding_stopped(values, self.shadows.read(args[1]), *args[2:3])
        elif not torch.is_grad_enabled() and (who := stopper(is_explicit=False)) is not None:
            values = (
                [stopped(v, who) for v in values]
                if isinstance(values, tuple | list)
                else stopped(values, who)
            )
        if operation.in_place:  # the tensor is left alone, as it may be a buffer of the user's
            self.shadows.write(args[0], values)
            return args[0]
        result = operation.natively(args, kwargs)
        if isinstance(result, Tensor):
            self._store(result, values)
        elif isinstance(result, tuple | list):
            for tensor, value in zip(result, values):
                self._store(tensor, value)
        else:
            return values
        return result

    def _expand(self, op: private.Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Run an operation that has no rule as the simpler ones that torch builds it from."""
        if op in self.expanding:
            raise unsupported(str(op.overloadpacket))
        private.load_for(op)
        self.expanding.append(op)
        try:
            with self:
                results = (way(*args, **kwargs) for way in describe(op).expansions())
                result = next((r for r in results if r is not NotImplemented), NotImplemented)
        finally:
            self.expanding.pop()
        if result is NotImplemented:
            raise unsupported(str(op.overloadpacket))
        return result

    def _step_into(self, op: private.Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """The kernel of a custom operator is the user's code, so it is watched as such."""
        kernel = private.kernel_of(op, next(_tensors(*args, *kwargs.values())).device)
        with private.with_function_modes(), _EscapeWatch(self.shadows), self:
            result = kernel(*args, **kwargs)
        for tensor in _tensors(result):
            self._require_traced(tensor, str(op.overloadpacket))
        return result

    def _into(self, op: private.Op, outs: Sequence[str], args: Any, kwargs: dict[str, Any]) -> Any:
        targets = [kwargs[name] for name in outs]
        with self:
            results = op.overloadpacket(*args, **{k: v for k, v in kwargs.items() if k not in outs})
            for target, result in zip(targets, _tensors(results)):
                target.resize_(result.shape).copy_(result)
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _holds_any(self, values: Sequence[Any]) -> bool:
        for value in values:
            if isinstance(value, Tensor):
                if value in self.shadows:
                    return True
            elif isinstance(value, list | tuple) and self._holds_any(value):
                return True
        return False

    def _read(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.shadows.read(value)
        return [self._read(part) for part in value] if isinstance(value, list | tuple) else value

    def _store(self, tensor: Tensor | None, value: Any) -> None:
        if tensor is not None and value is not None:
            same = getattr(value, "shape", ()) == tensor.shape or np.size(value) != tensor.numel()
            self.shadows.write(tensor, value if same else np.reshape(value, tensor.shape))

    def _require_traced(self, tensor: Tensor, maker: str) -> None:
        if is_inexact(tensor) and tensor not in self.shadows and tensor.isnan().any():
            raise unsupported(maker)


class _EscapeWatch(TorchFunctionMode):
    """Sees the ways out of torch that the dispatcher does not, so that the line can be named."""

    def __init__(self, shadows: Shadows) -> None:
        self.shadows = shadows

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function is torch.autograd.grad:  # keep watching, inside the backward
            with self:
                return private.undispatched(function, types, args, kwargs)
        if getattr(function, "__name__", "") in ESCAPES and args[0] in self.shadows:
            raise leak(f"a tensor left torch through .{function.__name__}()")
        result = function(*args, **(kwargs or {}))
        detaches = function in DETACHING and args[0].requires_grad and args[0] in self.shadows
        if detaches and (who := stopper(is_explicit=True)) is not None:
            values = self.shadows.read(result)
            if (held := stopped(values, who)) is not values:
                result = result.clone()  # a view would share its values with the original
                self.shadows.write(result, held)
        return result


@contextmanager
def _without_fusion() -> Iterator[None]:
    """torch's own context managers do the same, but cost as much as a short forward."""
    enabled = [get() for get, _ in FUSED]
    try:
        for _, set_ in FUSED:
            set_(False)
        yield
    finally:
        for (_, set_), was in zip(FUSED, enabled):
            set_(was)


def _with_padding_stopped(rows: Any, indices: Any, padding: int = -1) -> Any:
    if padding < 0:
        return rows
    return np.where((indices == padding)[..., None], stopped(rows, "the row at padding_idx"), rows)


def _tensors(*values: Any) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(*value)
