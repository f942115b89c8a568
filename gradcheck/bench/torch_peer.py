"""The same work, done by PyTorch."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.nn import functional, grad

from gradcheck.bench import workloads
from gradcheck.bench.workloads import Pair, Work
from gradcheck.model.layer import Array

torch.set_num_threads(1)


def _residual(x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    return x + functional.linear(functional.linear(x, w1, b1).relu(), w2, b2)


LAYERS: dict[str, Callable[..., Any]] = {
    "dense": functional.linear,
    "convolution": lambda x, w, b: functional.conv2d(x, w, b, padding=1),
    "residual": _residual,
}


def _convolution_backward(dy: Any, x: Any, w: Any, b: Any) -> Any:
    dx = grad.conv2d_input(x.shape, w, dy, padding=1)  # type: ignore[no-untyped-call]
    dw = grad.conv2d_weight(x, w.shape, dy, padding=1)  # type: ignore[no-untyped-call]
    return dx, dw, dy.sum((0, 2, 3))


# The workloads whose NumPy code does not run on tensors.
REWRITTEN: dict[Any, Pair] = {
    workloads.convolution: (LAYERS["convolution"], _convolution_backward),
    workloads.attention: workloads.attention_with(lambda scores: scores.softmax(1)),
}
# Below float64 the peer fails right layers, and then builds the whole Jacobian for its message.
LENIENT = {"eps": 1e-2, "atol": float("inf")}


def array(values: Array, dtype: str = "float64") -> Any:
    return torch.from_numpy(values).to(getattr(torch, dtype))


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


def checks(
    function: Callable[..., Any],
    points: Sequence[Iterable[Array]],
    dtype: str = "float64",
    **options: Any,
) -> Work:
    arguments = [_leaves(point, dtype) for point in points]
    options |= {} if dtype == "float64" else LENIENT

    def check_each() -> None:
        with warnings.catch_warnings(action="ignore"):  # of the dtype
            for tensors in arguments:
                torch.autograd.gradcheck(function, tensors, **options)

    return check_each


def native(function: Callable[..., Any], tensors: Sequence[Any]) -> Work:
    """One forward and its backward."""
    leaves = [tensor.clone().requires_grad_() for tensor in tensors]
    dy = torch.ones_like(function(*tensors))
    return lambda: torch.autograd.grad(function(*leaves), leaves, dy)


def passes(layer: str, arrays: Sequence[Array], dy: Array) -> dict[str, Work]:
    tensors, upstream = _leaves(arrays), torch.from_numpy(dy)
    y = LAYERS[layer](*tensors)
    return {
        "forward": lambda: LAYERS[layer](*tensors),
        "backward": lambda: torch.autograd.grad(y, tensors, upstream, retain_graph=True),
    }


def backprop(weights: Sequence[Array], biases: Sequence[Array], x: Array, y: Array) -> Work:
    ws, bs, inputs, targets = _leaves(weights), _leaves(biases), torch.tensor(x), torch.tensor(y)

    def gradients() -> Any:
        a = inputs
        for w, b in zip(ws, bs):
            a = functional.linear(a, w, b).sigmoid()
        cost = functional.mse_loss(a, targets, reduction="sum") / (2 * len(a))
        return torch.autograd.grad(cost, ws + bs)

    return gradients


def _leaves(arrays: Iterable[Array], dtype: str = "float64") -> tuple[Any, ...]:
    return tuple(array(values, dtype).clone().requires_grad_() for values in arrays)
