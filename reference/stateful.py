"""A layer in the textbook style, which keeps its cache on itself, as a part of a network."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from gradcheck.reference.common import Array


class Stateful:
    """Wraps an object with `forward(x)` and `backward(dy)`.

    It learns with the network if it also has `parameters()` and `gradients()`, both by name.
    """

    def __init__(self, layer: Any) -> None:
        self.layer = layer
        self.cached: set[str] = set()  # the attributes that its forward sets
        self.learns = all(callable(getattr(layer, m, None)) for m in ("parameters", "gradients"))

    @staticmethod
    def suits(layer: Any) -> bool:
        """Whether its backward needs no cache."""
        if hasattr(layer, "with_parameters"):
            return False
        try:
            inspect.signature(layer.backward).bind("dy")
        except (AttributeError, TypeError):
            return False
        return True

    def forward(self, x: Array) -> tuple[Array, Any]:
        state = getattr(self.layer, "__dict__", {})
        before = dict(state)
        y = self.layer.forward(x.copy())  # a shortcut may need x too
        if not hasattr(y, "shape"):
            raise ValueError(f"it returned a {type(y).__name__}. Return the output array alone.")
        self.cached |= {name for name, value in state.items() if value is not before.get(name)}
        return y, {name: value for name, value in state.items() if name in self.cached}

    def backward(self, dy: Array, cache: Any) -> tuple[Array, dict[str, Array]]:
        for name, value in cache.items():  # a later forward may have replaced them
            setattr(self.layer, name, value)
        dx = self.layer.backward(dy.copy())
        if not hasattr(dx, "shape"):
            raise ValueError(f"The backward of {self} returned a {type(dx).__name__}. Return dx.")
        gradients = self.layer.gradients() if self.learns else {}
        return dx, {name: np.copy(gradients[name]) for name in self.parameters()}

    def parameters(self) -> dict[str, Array]:
        return dict(self.layer.parameters()) if self.learns else {}

    def with_parameters(self, parameters: Mapping[str, Array]) -> Self:
        replaced = {id(array): parameters[name] for name, array in self.parameters().items()}
        return type(self)(copy.deepcopy(self.layer, replaced))

    def __repr__(self) -> str:
        return type(self.layer).__name__
