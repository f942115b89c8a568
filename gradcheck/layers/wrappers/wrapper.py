"""What the wrappers that run a layer several times share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.model.layer import Array, Contract, Inputs, Layer
from gradcheck.model.running import copies, seed_generators


@dataclass(frozen=True)
class Wrapper(Layer):
    """Another way to differentiate a layer, with the same inputs and parameters."""

    layer: Layer

    @property
    def contract(self) -> Contract:
        return Contract(self.layer.contract.library)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        return self.layer.parameters(inputs)


class Repeater:
    """Each call gives fresh copies of the inputs, and rewinds the generators for another run."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.seed = int(np.random.randint(2**31))

    def __call__(self) -> dict[str, Any]:
        seed_generators(self.seed)
        return copies(self.inputs)
