"""Gradients that a layer never shows, but only applies as an update."""

from collections.abc import Callable, Mapping
from typing import Any

from gradcheck.layers import names
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.trees import Path

# An ordinary rate shows a backward that steps its weights before it is done with them.
ORDINARY_RATE = 0.125
# At this one the step dwarfs the weight, so `before - after` keeps every digit of the gradient.
READING_RATE = 2.0**64


class Recorder:
    """Stands in for any optimizer, and notes the gradients that it is handed."""

    __array_ufunc__ = None  # nothing to find in here, for those who walk a layer's state

    def __init__(self, rate: float, held: Callable[[], Mapping[Path, Any]]) -> None:
        self._rate, self._held = rate, held
        self.gradients: dict[Any, Any] = {}  # by the parameter's path, if it came alone

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        arrays = list(filter(is_float_array, (*arguments, *keywords.values())))
        held = reversed(list(self._held().items()))  # so that the shortest path wins
        paths = {id(value): path for path, value in held if not names.is_gradient(path)}
        parameters = [array for array in arrays if id(array) in paths]
        gradients = [array for array in arrays if id(array) not in paths]
        if len(parameters) == len(gradients) == 1:
            self.gradients[paths[id(parameters[0])]] = gradients[0].copy()
            return parameters[0] - self._rate * gradients[0]
        self.gradients.update(enumerate((g.copy() for g in gradients), len(self.gradients)))
        results = parameters or [0 * gradient for gradient in gradients]
        return results[0] if len(results) == 1 else tuple(results) or self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        return self._rate if name in names.RATE else self

    # Layers often keep an optimizer for each parameter, or a copy of one.
    __iter__ = None

    def __getitem__(self, key: Any) -> "Recorder":
        return self

    def __copy__(self) -> "Recorder":
        return self

    def __deepcopy__(self, memo: Any) -> "Recorder":
        return self
