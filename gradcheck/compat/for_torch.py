"""torch's `gradcheck` and `gradgradcheck`: their arguments, results and exceptions."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.gradcheck import GradcheckError

from gradcheck.compat.torch_call import TorchCall, differentiable, is_wanted
from gradcheck.compat.verdict import failure_of, name_of, warn
from gradcheck.errors import UsageError
from gradcheck.model.problem import Derivative
from gradcheck.report import Report

__tracebackhide__ = True


class Failure(GradcheckError):
    """torch's exception, with the report."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def passes(
    func: Callable[..., Any],
    inputs: Any,
    derivatives: Collection[Derivative],
    masked: bool,
    raises: bool,
) -> bool:
    with TorchCall(func, _arguments(inputs), masked) as call:
        report = failure_of(call, call.inputs, derivatives, "torch", name_of(func))
        if report is None:
            return True
        if report.verdict == "error":
            _raise_own_exception(call, derivatives)
    if raises:
        raise Failure(report)
    if report.verdict == "inconclusive":
        warn(report)
    return False


def backward_of(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any, is_strided: bool
) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    """The backward as a function of the inputs and of dy, and its arguments."""
    given = _arguments(inputs)
    places = [index for index, x in enumerate(given) if is_wanted(x)]
    if grad_outputs is None:
        generator = torch.Generator().manual_seed(0)
        outputs = differentiable(func(*given))
        grad_outputs = [_upstream(y, generator, is_strided) for y in outputs]

    def backward(*values: Any) -> list[Tensor]:
        outputs, dy = differentiable(func(*values[: len(given)])), values[len(given) :]
        # The function may reach the given tensors on its own, and ignore its arguments.
        wanted = list({id(x): x for i in places for x in (values[i], given[i])}.values())
        found = torch.autograd.grad(outputs, wanted, dy, create_graph=True, allow_unused=True)
        # A gradient that is cut off from the graph claims to be constant, and is held to that.
        anchor = torch.zeros((), requires_grad=True)
        return [g if g.requires_grad else g + anchor for g in found if g is not None]

    backward.__name__ = f"the backward of {name_of(func)}"
    return backward, (*given, *_as_tuple(grad_outputs))


def _arguments(inputs: Any) -> tuple[Any, ...]:
    given = _as_tuple(inputs)
    if not any(map(is_wanted, given)):
        raise UsageError("No input requires grad. Call requires_grad_() on those to check.")
    return given


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _upstream(y: Tensor, generator: torch.Generator, is_strided: bool) -> Tensor:
    pairs = torch.randn((*y.shape, 2), generator=generator, dtype=y.dtype).to(y.device)
    return (pairs[..., 0] if is_strided else pairs[..., 0].contiguous()).requires_grad_()


def _raise_own_exception(call: TorchCall, derivatives: Collection[Derivative]) -> None:
    """torch lets through what a plain derivative raises, and suites test for those types."""

    def fresh() -> Sequence[Tensor]:
        return [x.detach().clone().requires_grad_() for x in call.inputs.values()]

    if Derivative.REVERSE in derivatives and (outputs := differentiable(call(*(x := fresh())))):
        torch.autograd.grad(outputs, x, [torch.ones_like(y) for y in outputs], allow_unused=True)
    if Derivative.FORWARD in derivatives:
        with forward_ad.dual_level():
            call(*(forward_ad.make_dual(x, torch.ones_like(x)) for x in fresh()))  # type: ignore[no-untyped-call]
