"""A backward that is told of an unused output by None, and not by zeros, as torch's may be."""

from collections.abc import Mapping, Sequence
from typing import Any

from gradcheck.layers.wrappers.wrapper import Repeater, Wrapper
from gradcheck.model.layer import Inputs, Pullback
from gradcheck.model.vectors import widened


class UnusedOutputs(Wrapper):
    """Pulls each output back on its own. The gradients must add up to that of them all."""

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        again = Repeater(inputs)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            totals: dict[str, Any] = {}
            for used in range(len(dy)):
                _, backward = self.layer.run(again())
                alone = [part.copy() if index == used else None for index, part in enumerate(dy)]
                for name, gradient in backward(alone).items():
                    if gradient is not None:
                        totals[name] = totals.get(name, 0) + widened(gradient)
            return totals

        return self.layer.run(again())[0], pullback
