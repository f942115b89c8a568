"""torch code through several steps, on one module and one set of parameters."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from gradcheck.layers.torch.run import Run, Watched, added, recording, sent_back
from gradcheck.layers.torch.tensors import float_outputs, to_array
from gradcheck.model.layer import Array, Forwarded, Inputs, Refusal, Trainer, Upstreams
from gradcheck.model.running import remark

if TYPE_CHECKING:
    from gradcheck.layers.torch.layer import TorchLayer


class TorchTrainer(Trainer):
    """Makes the calls of a training loop, with autograd as their backward."""

    def __init__(self, layer: "TorchLayer") -> None:
        self.layer = layer
        self.module: nn.Module | None = None
        self.options: Hashable = None  # that the module was built from
        self.parameters: dict[str, Watched] = {}
        self.arguments: dict[str, Watched] = {}  # of the last forward
        self.forwards: list[tuple[Run, list[Tensor]]] = []  # of this step
        self.frozen: Collection[str] = ()
        self.updates = False

    def begin_step(self, updates: bool, frozen: Collection[str]) -> None:
        self.forwards, self.updates, self.frozen = [], updates, frozen

    def forward(self, inputs: Inputs) -> Forwarded:
        layer, is_first = self.layer, self.module is None
        parameters = layer.parameter_names(inputs)
        run = layer.tensors(inputs, [name for name in self.frozen if name not in parameters])
        if layer.modules and is_first:
            self.module, self.options = (
                layer.modules.copy(run.values),
                layer.modules.key(run.values),
            )
            self.parameters = {name: run.watched[name] for name in parameters}
        elif layer.modules and layer.modules.key(run.values) != self.options:
            raise Refusal  # the module was built for other sizes
        self._carry_over(run)
        held = {name: run.array(each.tensor) for name, each in self.parameters.items()}
        self.arguments = {k: w for k, w in run.watched.items() if k not in self.parameters}
        if self.frozen and parameters and layer.autograd.accumulates:
            remark(
                "Nothing was frozen, as the backward adds to .grad itself, and torch calls such a "
                "backward only if one of its inputs requires grad."
            )
            raise Refusal
        call = layer.call(run.values, self.module)
        with run.running():
            outputs = list(float_outputs(call())[0].values())
        self.forwards.append((run, outputs))
        overwritten = [
            name
            for name, each in self.arguments.items()
            if _is_unchanged_in_the_graph(each)
            and to_array(each.tensor).tobytes() != inputs[name].tobytes()
        ]
        return Forwarded([run.array(y) for y in outputs], held, overwritten)

    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        runs = [self.forwards[index][0] for index in upstream]
        watched = {id(w.tensor): (name, w) for run in runs for name, w in run.watched.items()}
        pairs = [
            _sent(runs[0], y, dy)
            for index, parts in upstream.items()
            for y, dy in zip(self.forwards[index][1], parts)
        ]
        # In eval mode a module may keep a part of its graph for good, as a cache.
        retains = not is_last or self.layer.binding.training is False
        with self.layer.naming_failures(), runs[0].running():
            found = self.layer.autograd.gradients(
                [y for y, _ in pairs],
                [dy for _, dy in pairs],
                [each for _, each in watched.values()],
                retain_graph=retains,
            )
        totals: dict[str, Tensor | None] = {}
        for (name, _), gradient in zip(watched.values(), found):
            totals[name] = added(totals.get(name), gradient)
        values = runs[0].values
        return {
            k: _Live(torch.zeros_like(values[k]) if g is None else g) for k, g in totals.items()
        }

    def _carry_over(self, run: Run) -> None:
        """Give the run the tensors that last. An optimiser writes into those, arguments or not."""
        lasting = dict(self.parameters)
        if self.updates and not lasting:
            lasting = {
                name: each
                for name, each in self.arguments.items()
                if name in run.watched and _is_unchanged_in_the_graph(each)
                if each.tensor.shape == run.values[name].shape
            }
        for name, each in lasting.items():
            if self.updates:
                with recording(), torch.no_grad():
                    each.tensor.copy_(run.values[name])
            run.values[name], run.watched[name] = each.tensor, each
            if name in self.parameters:
                each.tensor.requires_grad_(name not in self.frozen)
            if name in self.frozen:
                del run.watched[name]
        self.updates = False


def _is_unchanged_in_the_graph(watched: Watched) -> bool:
    """An operation in place, or `mark_dirty`, would have given the tensor another history."""
    return watched.tensor.grad_fn is watched.edge.node


def _sent(run: Run, y: Tensor, dy: Array | None) -> tuple[Tensor, Tensor]:
    if dy is None:
        return sent_back(y, None)
    if dy.size and dy.ndim and not any(dy.strides):
        return y, run.tensor(np.array(dy.flat[0]), y.device).expand(dy.shape)
    return y, run.tensor(dy, y.device)


@dataclass(frozen=True)
class _Live:
    """A gradient that is read anew each time, so that a later write to it shows on any device."""

    tensor: Tensor

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return to_array(self.tensor.to_dense()).copy()
