"""The layer that every inferred convention comes down to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.adapters import state
from gradcheck.adapters.conventions import CONVENTIONS
from gradcheck.adapters.flat import is_float_array
from gradcheck.adapters.run import Recipe, Run, copies, draw_seed
from gradcheck.adapters.state import Path
from gradcheck.adapters.updates import ORDINARY_RATE, READING_RATE
from gradcheck.adapters.wiring import Wiring
from gradcheck.layer import Array, Inputs, Layer, Pullback, Refusal


@dataclass(frozen=True)
class Wired(Layer):
    recipe: Recipe
    wiring: Wiring
    held: Mapping[str, Sequence[Path]]  # each parameter, and the places that hold it
    gradients: Mapping[str, Path]  # where `Wiring.backward` leaves that of each input and parameter
    data: Sequence[str] = ()  # the inputs that flow through, as opposed to weights
    convention: str | None = None
    dtype: Any = np.float64  # of the parameters

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        holder = Run(self.recipe, inputs).holder if self.held else None
        values = {name: state.get(holder, paths[0]) for name, paths in self.held.items()}
        return {name: np.array(value, self.dtype) for name, value in values.items()}

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        seed, untouched = draw_seed(), copies(inputs)
        run = self.forward(inputs, seed)
        outputs = self.wiring.differentiated(run)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            stepped = [path[1] for path in self.gradients.values() if path[0] == "step"]
            spare = [part.copy() for part in dy] if stepped else []
            try:
                found = self.backward(run, dy)
            except NotImplementedError as error:
                raise Refusal(str(error)) from error
            if stepped:
                again = self.forward(untouched, seed, READING_RATE)
                found["step"] = self.backward(again, spare, stepped)["step"]
            return {
                name: self.gradient(name, state.get(found, path), dy, untouched)
                for name, path in self.gradients.items()
            }

        return outputs, pullback

    def forward(self, inputs: Inputs, seed: int, rate: float = ORDINARY_RATE) -> Run:
        run = Run(self.recipe, {k: v for k, v in inputs.items() if k not in self.held}, rate)
        # A backward that takes the inputs is owed them as they were before the forward.
        held = {tuple(paths): inputs[name] for name, paths in self.held.items()}
        run.forward(copies(run.inputs) if self.wiring.takes("input") else run.inputs, held, seed)
        return run

    def backward(self, run: Run, dy: Sequence[Any], stepped: Sequence[Path] = ()) -> dict[str, Any]:
        for name, path in self.gradients.items():
            # A buffer that gradients accumulate in starts at zero, as precise as its parameter.
            if path[0] == "held" and name in self.held:
                buffer, value = (state.get(run.holder, p) for p in (path[1:], self.held[name][0]))
                if is_float_array(buffer) and buffer.shape == np.shape(value):
                    state.replace(run.holder, buffer, np.zeros_like(value))
        return self.wiring.backward(run, dy, stepped)

    def gradient(self, name: str, given: Any, dy: Sequence[Any], inputs: Inputs) -> Any:
        """The gradient proper, from what the backward gave for `name`."""
        shape = np.shape(inputs[name])
        gradient = self.wiring.chain(given, dy, shape)
        if gradient is None:
            return None
        if name not in self.data and _squeezed(np.shape(gradient)) == _squeezed(shape):
            gradient = np.reshape(gradient, shape) if _broadcasts(gradient, shape) else gradient
        if self.convention is None:
            return gradient
        rules = CONVENTIONS[self.convention]
        rule = rules.of_data if name in self.data else rules.of_parameter
        return rule(gradient, inputs[self.data[0]])


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _broadcasts(gradient: Any, shape: tuple[int, ...]) -> bool:
    """As a bias gradient of shape (n,) does to a bias of shape (1, n), and the other way round."""
    return bool(np.prod(np.broadcast_shapes(np.shape(gradient), shape)) == np.prod(shape))
