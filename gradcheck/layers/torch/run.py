"""The tensors of one run of torch code, and the gradients that autograd finds for them."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.graph import GradientEdge, Node, get_gradient_edge

from gradcheck.layers.binding import Binding
from gradcheck.layers.torch import private
from gradcheck.layers.torch.collectives import without_collectives
from gradcheck.layers.torch.results import counting, filling
from gradcheck.layers.torch.state import full_precision, seeded
from gradcheck.layers.torch.tensors import strided_copy, to_array, to_tensor
from gradcheck.layers.torch.trace import Tracer
from gradcheck.model import dtypes
from gradcheck.model.dtypes import is_array
from gradcheck.model.layer import Inputs
from gradcheck.precise.array import is_precise


class Watched(NamedTuple):
    """A tensor whose gradient is wanted."""

    tensor: Tensor
    leaf: Tensor  # where `.backward()` leaves that gradient
    edge: GradientEdge  # from before any forward that works in place

    def take_accumulated(self) -> Tensor | None:
        """What has been added to `.grad`, which is cleared."""
        found = None
        for tensor in (self.leaf, self.tensor)[: 1 + (self.tensor is not self.leaf)]:
            found = added(found, tensor.grad)
            tensor.grad = None
        return found


class Run:
    """The tensors of one forward. In a precise run, a trace holds their values."""

    def __init__(
        self,
        binding: Binding,
        device: torch.device,
        devices: Mapping[str, torch.device],
        inputs: Inputs,
        parameters: Collection[str],
        frozen: Collection[str],
    ) -> None:
        self.trace = Tracer() if is_precise(inputs.values()) else None
        self.device = device
        self.watched: dict[str, Watched] = {}
        self.values = dict(inputs)
        for name, value in inputs.items():
            if is_array(value):
                is_constant = name in binding.constants or name in frozen
                wanted = None if is_constant or not dtypes.is_inexact(value) else name
                place = devices.get(name, device)
                self.values[name] = self.tensor(value, place, wanted, name in parameters)
            elif isinstance(value, torch.Generator):
                self.values[name] = value.clone_state()

    def tensor(
        self, array: Any, device: torch.device, name: str | None = None, is_parameter: bool = False
    ) -> Tensor:
        """Differentiated if it has a name. An input is no leaf, so it may change in place."""
        lifted = self.trace is not None and is_precise([array])
        with recording():
            leaf = Tracer.placeholder(array) if lifted else to_tensor(array)
            if is_parameter:
                leaf = torch.nn.Parameter(strided_copy(leaf, device), name is not None)
                tensor: Tensor = leaf
            else:
                tensor = strided_copy(leaf.requires_grad_(name is not None), device)
            if name is not None:
                self.watched[name] = Watched(tensor, leaf, get_gradient_edge(tensor))
        if self.trace and lifted:
            self.trace.shadows.write(tensor, array)
        return tensor

    def array(self, tensor: Tensor | None) -> Any:
        if tensor is None:
            return None
        if self.trace:
            return self.trace.result(tensor)
        return to_array(tensor.to_dense()).copy()

    @contextmanager
    def running(self) -> Iterator[None]:
        """The engine seeds NumPy for each example, and each pass draws its own seed from that."""
        watching = self.trace.active() if self.trace else filling()
        with (
            seeded(int(np.random.randint(2**31)), self.device),
            recording(),
            nullcontext() if self.trace else full_precision(),
            torch.autograd.set_multithreading_enabled(False),  # a trace, or coverage, follows one
            without_collectives(),
            watching,
            counting(),
        ):
            yield

    @contextmanager
    def showing_writes(self, arguments: list[tuple[Any, Any]]) -> Iterator[None]:
        """Copy back each tensor that the body changes. A kernel's writes bump no version."""
        native = [] if self.trace else [(a, t) for a, t in arguments if is_array(a)]
        before = [to_array(tensor).tobytes() for _, tensor in native]
        yield
        for (array, tensor), old in zip(native, before):
            if (now := to_array(tensor)).tobytes() != old:
                array[...] = now


class Autograd:
    """Asks for gradients in the way that one layer allows.

    `grad` touches no `.grad` of the user's. But a backward may call `.backward()` itself, or add to
    `.grad`, and reentrant checkpointing runs under nothing but `.backward()`.
    """

    def __init__(self) -> None:
        self.accumulates = False  # whether the layer has shown that it is of that kind

    def gradients(
        self,
        outputs: Sequence[Tensor],
        dy: Sequence[Tensor],
        watched: Sequence[Watched],
        **options: Any,
    ) -> list[Tensor | None]:
        pairs = [(y, part) for y, part in zip(outputs, dy) if y.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(watched)
        if not pairs:
            return list(found)
        tracked, upstream = zip(*pairs)
        if _needs_backward(tracked):
            self.accumulates = True
            torch.autograd.backward(tracked, upstream, **options)
        else:
            edges = [each.edge for each in watched]
            found = torch.autograd.grad(tracked, edges, upstream, allow_unused=True, **options)
        with warnings.catch_warnings(action="ignore"):  # of reading .grad where there is no leaf
            accumulated = [each.take_accumulated() for each in watched]
        self.accumulates |= any(gradient is not None for gradient in accumulated)
        return list(map(added, found, accumulated))


def _needs_backward(outputs: Sequence[Tensor]) -> bool:
    """Whether the graph holds a Function that refuses to run under `grad`."""
    return any(map(private.asks_for_backward, nodes_behind(outputs)))


def nodes_behind(outputs: Sequence[Tensor]) -> list[Node]:
    """The whole graph of these outputs."""
    nodes = {y.grad_fn: None for y in outputs if y.grad_fn}
    pending = list(nodes)
    for node in pending:
        for child, _ in node.next_functions:
            if child is not None and child not in nodes:
                nodes[child] = None
                pending.append(child)
    return pending


def sent_back(y: Tensor, dy: Tensor | None) -> tuple[Tensor, Tensor]:
    """Where a backward starts, and with what, for `y` to be sent `dy`, even an undefined one."""
    if dy is not None:
        return y, dy
    with recording():
        return _SendsNone.apply(y), torch.zeros_like(y)  # type: ignore[no-untyped-call]


class _SendsNone(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor) -> Tensor:
        return y.clone()

    @staticmethod
    def backward(ctx: Any, *dy: Tensor) -> None:
        return None


def added(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    if first is None or second is None:
        return second if first is None else first
    return first + second


def recording() -> AbstractContextManager[Any]:
    """Autograd on, whatever the caller has set. Leaving inference mode also enables gradients."""
    is_on = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return nullcontext() if is_on else torch.inference_mode(False)
