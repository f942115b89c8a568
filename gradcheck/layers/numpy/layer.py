"""The layer for every NumPy convention but the plain one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gradcheck.layers.binding import BackwardCall, Binding
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.assumptions import ASSUMPTIONS
from gradcheck.layers.numpy.backward import chained, outputs_of, run_backward
from gradcheck.layers.numpy.instance import Held, Instance, draw_seed
from gradcheck.layers.numpy.training import ObjectTrainer
from gradcheck.layers.numpy.updates import ORDINARY_RATE, READING_RATE
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.layer import Array, Contract, Inputs, Layer, Pullback, Refusal, Trainer
from gradcheck.model.running import copies
from gradcheck.model.trees import Path


@dataclass(frozen=True)
class BoundLayer(Layer):
    """NumPy code whose backward is called, and whose gradients are found, as a binding says."""

    binding: Binding
    call: BackwardCall

    @cached_property
    def gradients(self) -> dict[str, Path]:
        """Where the backward leaves each gradient that is wanted."""
        return {k: path for k, path in self.binding.gradients.items() if self.binding.wants(k)}

    @cached_property
    def held(self) -> dict[str, Sequence[Path]]:
        return {k: places for k, places in self.binding.held.items() if k in self.gradients}

    @property
    def contract(self) -> Contract:
        has_object = self.binding.code.owner is not None
        holds = has_object and any(name not in self.binding.data for name in self.gradients)
        updates = holds and self.binding.training is not False
        return Contract("numpy", has_steps=True, has_updates=updates, allocates=True)

    def trainer(self) -> Trainer:
        return ObjectTrainer(self)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        holder = Instance(self.binding, inputs).holder if self.held else None
        values = {name: state.get(holder, paths[0]) for name, paths in self.held.items()}
        return {name: np.array(value, self.binding.dtype) for name, value in values.items()}

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        for name in self.binding.code.variables if self.call.length else ():
            if len(inputs[name]) != self.call.length:
                raise ValueError(f"{name} must have {self.call.length} entries")
        seed, untouched = draw_seed(), copies(inputs)
        instance = self.forward(inputs, seed)
        outputs = outputs_of(self.call, instance)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            stepped = [path[1] for path in self.gradients.values() if path[0] == "step"]
            spare = [part.copy() for part in dy] if stepped else []
            try:
                found = self.backward(instance, dy)
            except NotImplementedError as error:
                raise Refusal(str(error)) from error
            if stepped:
                again = self.forward(untouched, seed, READING_RATE)
                found["step"] = self.backward(again, spare, stepped)["step"]
            return {
                name: self.proper(name, state.get(found, path), dy, untouched)
                for name, path in self.gradients.items()
            }

        return outputs, pullback

    def forward(self, inputs: Inputs, seed: int, rate: float = ORDINARY_RATE) -> Instance:
        instance = Instance(
            self.binding, {k: v for k, v in inputs.items() if k not in self.held}, rate
        )
        held = {tuple(paths): inputs[name] for name, paths in self.held.items()}
        self.call_forward(instance, held, seed)
        return instance

    def call_forward(self, instance: Instance, held: Held, seed: int) -> None:
        # A backward that takes the inputs is owed them as they were before the forward.
        instance.forward(
            copies(instance.inputs) if self.call.takes("input") else instance.inputs, held, seed
        )

    def backward(
        self, instance: Instance, dy: Sequence[Any], stepped: Sequence[Path] = ()
    ) -> dict[str, Any]:
        for name, path in self.gradients.items():
            # A buffer that gradients accumulate in starts at zero, as precise as its parameter.
            if path[0] == "held" and name in self.held:
                buffer, value = (
                    state.get(instance.holder, p) for p in (path[1:], self.held[name][0])
                )
                if is_float_array(buffer) and self._is_shaped_for(buffer, name, value):
                    state.replace(instance.holder, buffer, np.zeros_like(value))
        return run_backward(self.call, instance, dy, stepped)

    def _is_shaped_for(self, buffer: Array, name: str, value: Any) -> bool:
        """Whether it has the shape of the parameter, as that is now or as an instance had it."""
        original = state.get(self.binding.code.owner, self.held[name][0])
        return buffer.shape in (np.shape(value), getattr(original, "shape", None))

    def proper(self, name: str, given: Any, dy: Sequence[Any], inputs: Inputs) -> Any:
        """The gradient proper, from what the backward gave for `name`."""
        shape = np.shape(inputs[name])
        gradient = chained(self.call, given, dy, shape)
        if gradient is None:
            return None
        if name not in self.binding.data and _squeezed(np.shape(gradient)) == _squeezed(shape):
            gradient = np.reshape(gradient, shape) if _broadcasts(gradient, shape) else gradient
        if self.binding.assumption is None:
            return gradient
        rules = ASSUMPTIONS[self.binding.assumption]
        rule = rules.of_data if name in self.binding.data else rules.of_parameter
        return rule(gradient, inputs[self.binding.data[0]])


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _broadcasts(gradient: Any, shape: tuple[int, ...]) -> bool:
    """As a bias gradient of shape (n,) does to a bias of shape (1, n), and the other way round."""
    return bool(np.prod(np.broadcast_shapes(np.shape(gradient), shape)) == np.prod(shape))
