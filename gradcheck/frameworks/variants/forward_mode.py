"""Forward mode, judged as the gradient that it implies.

A tangent v gives one number, <dy, jvp(v)>, which must equal <gradient, v>. So start from the
backward's gradient, and correct it along v until the two agree. The tangents do not overlap, so
the corrections are independent. A small input gets one tangent for each entry, and nothing of the
backward's gradient remains. A large one shares them out, and its cost stays linear.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.frameworks.program import Program, Repeater, copies, widened
from gradcheck.layer import Array, BrokenContract, Inputs, Layer, Pullback
from gradcheck.precise import Lifted, constant

TANGENTS = 8  # for each input
ENTRIES = (-2.0, -0.5, 0.5, 2.0)  # signed and unequal, yet exact in every dtype


@dataclass(frozen=True)
class ForwardMode(Layer):
    program: Program

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        return self.program.parameters(inputs)

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        again = Repeater(inputs)
        outputs, backward = self.program.run(again())

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            gradients = backward([part.copy() for part in dy])
            zeros = {name: np.zeros(inputs[name].shape, inputs[name].dtype) for name in gradients}
            rng = np.random.default_rng(again.seed)

            def corrected(name: str) -> Any:
                gradient = zeros[name] if gradients[name] is None else gradients[name]
                change = 0.0
                for v in _tangents(zeros[name], rng):
                    pushed = self._push(again(), copies(zeros | {name: v}), outputs)
                    excess = sum(map(self._pair, dy, pushed)) - self._pair(gradient, v)
                    dual = self._dual(widened(v))
                    change = change + excess * dual / self._pair(dual, v)
                return (widened(gradient) + change).astype(inputs[name].dtype)

            return {name: corrected(name) for name in gradients}

        return outputs, pullback

    def _push(self, inputs: Inputs, tangents: Inputs, outputs: list[Any]) -> list[Any]:
        if any(isinstance(inputs[name], Lifted) for name in tangents):
            tangents = {name: constant(tangent) for name, tangent in tangents.items()}
        pushed = self.program.push(inputs, tangents)
        got, wanted = ([np.shape(part) for part in parts] for parts in (pushed, outputs))
        if got != wanted:
            raise BrokenContract(f"the jvp returned the shapes {got} for outputs of {wanted}")
        return pushed

    def _pair(self, gradient: Any, tangent: Any) -> Any:
        """The change of the loss that a gradient predicts for a tangent."""
        product = self._dual(widened(gradient)) * widened(tangent)
        return np.sum(product.real if product.dtype.kind == "c" else product)

    def _dual(self, array: Any) -> Any:
        conjugate = array.dtype.kind == "c" and self.program.imaginary_sign > 0
        return np.conjugate(array) if conjugate else array


def _tangents(zero: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Tangents that cover each entry once, and a complex entry once along either axis."""
    entries = rng.choice(ENTRIES, zero.shape)
    owner = (rng.permutation(zero.size) % TANGENTS).reshape(zero.shape)
    for unit in (1, 1j) if zero.dtype.kind == "c" else (1,):
        for index in range(min(zero.size, TANGENTS)):
            yield np.asarray(np.where(owner == index, unit * entries, 0), zero.dtype)
