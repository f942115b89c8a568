"""A torch code as a layer: autograd is its backward."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.graph import GradientEdge, get_gradient_edge

from gradcheck.layers.binding import Binding
from gradcheck.layers.torch import private
from gradcheck.layers.torch.modules import Modules
from gradcheck.layers.torch.state import seeded
from gradcheck.layers.torch.tensors import (
    is_inexact,
    require_dense,
    strided_copy,
    to_array,
    to_tensor,
)
from gradcheck.layers.torch.trace import Tracer
from gradcheck.model import dtypes
from gradcheck.model.dtypes import is_array
from gradcheck.model.layer import (
    Array,
    BrokenContract,
    Inputs,
    Layer,
    Pullback,
    Refusal,
    split_upstream,
)
from gradcheck.model.running import remark
from gradcheck.model.trees import rebuild
from gradcheck.precise.array import is_precise

# How autograd says that a backward broke its contract.
BREACHES = ("returned an invalid gradient", "incorrect number of gradients", "different than None")
ABOUT_MODE = re.compile("train|eval|inference")


class TorchLayer(Layer):
    """Runs torch code on tensors made from the engine's arrays, and asks autograd for gradients."""

    takes_none = True

    def __init__(
        self, binding: Binding, device: torch.device, devices: Mapping[str, torch.device]
    ) -> None:
        self.binding, self.device = binding, device
        self.devices = devices  # of the inputs that were given as tensors
        self.is_gradient = False
        code = binding.code
        self.modules = Modules(binding, device) if code.has_modes else None
        if self.modules is None:
            self._arrange = code.forward.arrangement("forward", list(binding.tree), gapless=True)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        held = self.modules.parameters(_Tensors(self, inputs).values) if self.modules else {}
        return {name: to_array(tensor).copy() for name, tensor in held.items()}

    def gradient(self) -> Layer:
        twin = copy.copy(self)
        twin.is_gradient = True
        return twin

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        run = _Tensors(self, inputs)
        forward = self._bind(run.values, run.edges)
        with run.running():
            outputs = forward()

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            used = [(y, part) for y, part in zip(outputs, dy) if part is not None]
            upstream = [run.tensor(part, y.device) for y, part in used]
            arguments = [(inputs[name], tensor) for name, tensor in run.values.items()]
            arguments += [(part, tensor) for (_, part), tensor in zip(used, upstream)]
            with (
                _naming_failures(self.binding.training is False),
                run.showing_writes(arguments),
                run.running(),
            ):
                gradients = _gradients([y for y, _ in used], run.edges, upstream)
            return {name: run.array(gradient) for name, gradient in gradients.items()}

        return [run.array(y) for y in outputs], pullback

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        run = _Tensors(self, inputs)
        moves = {name: run.tensor(v, run.values[name].device) for name, v in tangents.items()}
        with forward_ad.dual_level():
            with run.running():
                duals = {k: forward_ad.make_dual(run.values[k], v) for k, v in moves.items()}  # type: ignore[no-untyped-call]
            forward = self._bind(run.values | duals, run.edges)
            with run.running():
                pairs = map(forward_ad.unpack_dual, forward())
                pushed = [torch.zeros_like(y) if dy is None else dy for y, dy in pairs]
            return [run.array(tangent) for tangent in pushed]

    def _bind(
        self, values: Inputs, edges: Mapping[str, GradientEdge]
    ) -> Callable[[], list[Tensor]]:
        values, upstream = split_upstream(values) if self.is_gradient else (values, [])
        if self.modules:
            call = self.modules.bind(values)
        else:
            args, kwargs = self._arrange(rebuild(self.binding.tree, "", values))
            call = partial(self.binding.code.original, *args, **kwargs)
        if not self.is_gradient:
            return lambda: self._outputs(call())

        def backward() -> list[Tensor]:
            wanted = {name: edge for name, edge in edges.items() if name in values}
            gradients = _gradients(self._outputs(call()), wanted, upstream, create_graph=True)
            return [torch.zeros_like(values[k]) if g is None else g for k, g in gradients.items()]

        return backward

    def _outputs(self, returned: Any) -> list[Tensor]:
        """Like torch's own checker, leave out statistics that are marked as not differentiable."""
        parts = [returned] if isinstance(returned, Tensor) else private.tree_leaves(returned)
        floats = {
            place: y
            for place, y in enumerate(parts, 1)
            if isinstance(y, Tensor) and is_inexact(require_dense(y, "The output"))
        }
        kept = {place: y for place, y in floats.items() if y.requires_grad} or floats
        for place in sorted(floats.keys() - kept.keys()):
            remark(f"Output {place} of {len(parts)} was not checked, as it does not require grad.")
        return list(kept.values())


class _Tensors:
    """The tensors of one run. In a precise run, a trace holds their values."""

    def __init__(self, layer: TorchLayer, inputs: Inputs) -> None:
        self.trace = Tracer() if is_precise(inputs.values()) else None
        self.device = layer.device
        self.seed = int(np.random.randint(2**31))  # the engine seeds NumPy for each example
        self.edges: dict[str, GradientEdge] = {}
        self.values = dict(inputs)
        for name, value in inputs.items():
            if is_array(value):
                wanted = name not in layer.binding.constants and dtypes.is_inexact(value)
                device = layer.devices.get(name, layer.device)
                self.values[name] = self.tensor(value, device, name if wanted else None)
            elif isinstance(value, torch.Generator):
                self.values[name] = value.clone_state()

    def tensor(self, array: Any, device: torch.device, name: str | None = None) -> Tensor:
        """Differentiated if it has a name. It is no leaf, so the forward may work in place."""
        lifted = self.trace is not None and is_precise([array])
        with _recording():
            source = Tracer.placeholder(array) if lifted else to_tensor(array)
            tensor = strided_copy(source.requires_grad_(name is not None), device)
        if name is not None:
            self.edges[name] = get_gradient_edge(tensor)
        if self.trace and lifted:
            self.trace.shadows.write(tensor, array)
        return tensor

    def array(self, tensor: Tensor | None) -> Any:
        if tensor is None:
            return None
        if self.trace:
            return self.trace.result(tensor)
        return to_array(tensor.to_dense() if tensor.is_sparse else tensor).copy()

    @contextmanager
    def running(self) -> Iterator[None]:
        self.seed += 1  # the backward should not meet the forward's random numbers again
        tracing = self.trace.active() if self.trace else nullcontext()
        with seeded(self.seed, self.device), _recording(), tracing:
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


def _recording() -> AbstractContextManager[Any]:
    """Autograd on, whatever the caller has set. Leaving inference mode also enables gradients."""
    is_on = torch.is_grad_enabled() and not torch.is_inference_mode_enabled()
    return nullcontext() if is_on else torch.inference_mode(False)


def _gradients(
    outputs: list[Tensor],
    edges: Mapping[str, GradientEdge],
    dy: list[Tensor],
    create_graph: bool = False,
) -> dict[str, Tensor | None]:
    pairs = [(y, part) for y, part in zip(outputs, dy) if y.requires_grad]
    if not pairs:
        return dict.fromkeys(edges)
    tracked, upstream = zip(*pairs)
    wanted = list(edges.values())
    found = torch.autograd.grad(
        tracked, wanted, upstream, create_graph=create_graph, allow_unused=True
    )
    return dict(zip(edges, found))


@contextmanager
def _naming_failures(is_eval: bool) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError) as failure:
        if any(breach in str(failure) for breach in BREACHES):
            raise BrokenContract(str(failure)) from None
        if is_eval and (type(failure) is not RuntimeError or ABOUT_MODE.search(str(failure))):
            raise Refusal from failure
        raise
