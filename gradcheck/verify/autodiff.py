"""A JAX or torch layer as a part of a reference network, with the framework's own backward."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gradcheck.layers.detect import library_for
from gradcheck.model.layer import Array, Layer
from gradcheck.model.spec import Spec
from gradcheck.prepare import prepare


@dataclass(frozen=True)
class Autodiff:
    name: str
    layer: Layer
    argument: str  # what the forward calls x
    arrays: Mapping[str, Array]

    @classmethod
    def of(cls, target: Any, framework: str | None, x: Array, given: Mapping[str, Array]) -> Self:
        """For inputs like `x`. Its parameters are the given ones, and those that a module holds."""
        code = library_for(target, {}, framework).code(target, None)
        argument = next(iter(code.forward.parameters), "x")
        problem = prepare(Spec(target, inputs={argument: x, **given}, framework=framework))[0]
        held = problem.layer.parameters(problem.inputs)
        arrays = {name: np.asarray(array, float) for name, array in {**given, **held}.items()}
        return cls(code.name, problem.layer, argument, arrays)

    def forward(self, x: Array) -> tuple[Any, Any]:
        outputs, pullback = self.layer.run({self.argument: x, **self.arrays})
        return outputs[0] if len(outputs) == 1 else outputs, (x, pullback)

    def backward(self, dy: Array, cache: Any) -> tuple[Array, dict[str, Array]]:
        x, pullback = cache
        found = {name: g for name, g in pullback([dy]).items() if g is not None}
        zeros = {k: np.zeros_like(v) for k, v in {self.argument: x, **self.arrays}.items()}
        gradients = zeros | found
        return gradients.pop(self.argument), gradients

    def parameters(self) -> dict[str, Array]:
        return dict(self.arrays)

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        return replace(self, arrays=dict(parameters))

    def __repr__(self) -> str:
        return self.name
