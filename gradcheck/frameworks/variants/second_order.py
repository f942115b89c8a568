"""Second order: the backward is audited as a forward, of its inputs and of dy."""

from typing import Any

import numpy as np

from gradcheck.frameworks.program import Program, random_like, upstream_name
from gradcheck.layer import Array, Inputs, Layer, Pullback


class SecondOrder(Layer):
    def __init__(self, program: Program) -> None:
        self.program = program
        self.gradient = program.gradient()

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        return self.gradient.run(inputs)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        """The upstream gradients join the parameters, as only a run shows their shapes."""
        held = self.program.parameters(inputs)
        outputs, _ = self.program.run({**inputs, **held})
        rng = np.random.default_rng(0)
        return held | {
            upstream_name(index): random_like(np.asarray(y), rng) for index, y in enumerate(outputs)
        }
