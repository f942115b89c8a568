"""Second order: the backward is audited as a forward, of its inputs and of dy."""

from typing import Any

import numpy as np

from gradcheck.model.layer import Array, Contract, Inputs, Layer, Pullback, upstream_name
from gradcheck.model.vectors import random_like


class SecondOrder(Layer):
    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self._gradient = layer.gradient()

    @property
    def contract(self) -> Contract:
        return Contract(self.layer.contract.library)

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        return self._gradient.run(inputs)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        """The upstream gradients join the parameters, as only a run shows their shapes."""
        held = self.layer.parameters(inputs)
        outputs, _ = self.layer.run({**inputs, **held})
        rng = np.random.default_rng(0)
        return held | {
            upstream_name(index): random_like(np.asarray(y), rng) for index, y in enumerate(outputs)
        }
