"""A call that was written for torch's checker, as a plain function of what it differentiates.

torch moves its inputs in place. So a function may ignore its arguments and reach the same tensors
in another way, as `lambda *_: model(x)` reaches the model's parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from gradcheck.compat.unmasked import Unmasked
from gradcheck.errors import UsageError
from gradcheck.layers.torch.run import nodes_behind, recording, sent_back
from gradcheck.layers.torch.sparse import is_sparse
from gradcheck.layers.torch.tensors import float_outputs


def is_wanted(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def differentiable(returned: Any) -> list[Tensor]:
    return [y for y in float_outputs(returned)[0].values() if y.requires_grad]


class TorchCall:
    """While it is open, each call writes its values into the given tensors too."""

    def __init__(self, func: Callable[..., Any], arguments: Sequence[Any], masked: bool) -> None:
        self.func, self.arguments = func, arguments
        first = {id(x): i for i, x in reversed(list(enumerate(arguments))) if is_wanted(x)}
        named = {f"inputs[{index}]": arguments[index] for index in sorted(first.values())}
        self.given: list[Tensor] = list(named.values())
        sparse = [] if masked else filter(is_sparse, self.given)
        self.unmasked = {id(x): Unmasked(x) for x in sparse}
        self.inputs = {name: self._start(name, x) for name, x in named.items()}
        self.reaches_given = False

    def __enter__(self) -> Self:
        """The first call is made in the open, so that its exception is the user's own."""
        with recording():
            copies = [x.detach().clone().requires_grad_().clone() for x in self.inputs.values()]
            outputs = differentiable(self._plain(copies))
        nodes = set(nodes_behind(outputs))
        leaves = {id(x) for x in (*outputs, *(getattr(node, "variable", None) for node in nodes))}
        reached = [x for x in self.given if id(x) in leaves or x.grad_fn in nodes]
        if not all(map(_is_dense, reached)):
            raise UsageError("func reaches a sparse input on its own. Make it use its argument.")
        self.reaches_given = bool(reached)
        return self

    def __exit__(self, *failure: object) -> None:
        self.write(list(self.inputs.values()))

    def __call__(self, *values: Tensor) -> Any:
        if self.reaches_given:
            return _ThroughGiven.apply(self, *values)  # type: ignore[no-untyped-call]
        self.write(values)
        return self._plain(values)

    def write(self, values: Sequence[Tensor]) -> None:
        """Through `.data`, so that no graph of the user's sees a change."""
        for given, value in zip(self.given, values):
            if _is_dense(given):
                given.data.copy_(value.detach())

    def _plain(self, values: Sequence[Tensor]) -> Any:
        passed = {id(x): value for x, value in zip(self.given, values)}
        passed |= {key: each.sparse(passed[key]) for key, each in self.unmasked.items()}
        return self.func(*(passed.get(id(x), x) for x in self.arguments))

    def _start(self, name: str, x: Tensor) -> Tensor:
        if id(x) in self.unmasked:
            return x.detach().to_dense().requires_grad_()
        if not _is_dense(x):
            return x
        if any(step == 0 and length > 1 for step, length in zip(x.stride(), x.shape)):
            raise RuntimeError(f"{name} has a stride of 0, so it overlaps. Call .contiguous().")
        start = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device)
        return start.copy_(x.detach()).requires_grad_()


class _ThroughGiven(torch.autograd.Function):
    """Calls the function on the given tensors, and hands on their gradients."""

    @staticmethod
    def forward(ctx: Any, call: TorchCall, *values: Tensor) -> tuple[Tensor, ...]:
        call.write(values)
        with torch.enable_grad():
            ctx.call, ctx.outputs = call, differentiable(call.func(*call.arguments))
        ctx.save_for_backward(*values)
        ctx.set_materialize_grads(False)
        return tuple(y.detach().clone() for y in ctx.outputs)

    @staticmethod
    def backward(ctx: Any, *dy: Tensor | None) -> tuple[Tensor | None, ...]:
        call = ctx.call
        call.write(ctx.saved_tensors)
        sent = [sent_back(y, part) for y, part in zip(ctx.outputs, dy)]
        outputs, upstream = zip(*sent)
        return None, *torch.autograd.grad(
            outputs, call.given, upstream, retain_graph=True, allow_unused=True
        )


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided
