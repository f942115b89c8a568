"""The same work, done by PyTorch."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.nn import functional

from gradcheck.bench.stopwatch import Call
from gradcheck.model.layer import Array

torch.set_num_threads(1)


def _residual(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return x + functional.linear(functional.linear(x, w1, b1).relu(), w2, b2)


LAYERS: dict[str, Callable[..., Any]] = {
    "dense": functional.linear,
    "convolution": lambda x, w, b: functional.conv2d(x, w, b, padding=1),
    "residual": _residual,
}


def custom(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """An autograd function from a pair that works on tensors."""

    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *tensors: Any) -> Any:
            ctx.save_for_backward(*tensors)
            return forward(*tensors)

        @staticmethod
        def backward(ctx: Any, *dy: Any) -> Any:
            return backward(*dy, *ctx.saved_tensors)

    return Custom.apply


def wrap(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """An autograd function from a NumPy pair. No array is copied."""

    def on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*tensors: Any) -> Any:
            result = function(*(tensor.detach().numpy() for tensor in tensors))
            if isinstance(result, tuple):
                return tuple(map(torch.from_numpy, result))
            return torch.from_numpy(result)

        return call

    return custom(on_tensors(forward), on_tensors(backward))


def checks(function: Callable[..., Any], points: Sequence[Iterable[Array]], **options: Any) -> Call:
    arguments = [_leaves(point) for point in points]
    return Call(lambda: [torch.autograd.gradcheck(function, a, **options) for a in arguments])


def passes(layer: str, arrays: Sequence[Array], dy: Array) -> dict[str, Call]:
    tensors, upstream = _leaves(arrays), torch.from_numpy(dy)
    return {
        "forward": Call(lambda: LAYERS[layer](*tensors)),
        "backward": Call(
            lambda y: torch.autograd.grad(y, tensors, upstream),
            setup=lambda: (LAYERS[layer](*tensors),),
        ),
    }


def backprop(weights: Sequence[Array], biases: Sequence[Array], x: Array, y: Array) -> Call:
    ws, bs, inputs, targets = _leaves(weights), _leaves(biases), torch.tensor(x), torch.tensor(y)

    def gradients() -> Any:
        a = inputs
        for w, b in zip(ws, bs):
            a = functional.linear(a, w, b).sigmoid()
        cost = functional.mse_loss(a, targets, reduction="sum") / (2 * len(a))
        return torch.autograd.grad(cost, ws + bs)

    return Call(gradients)


def _leaves(arrays: Iterable[Array]) -> tuple[Any, ...]:
    return tuple(torch.tensor(array, requires_grad=True) for array in arrays)
