"""The hook for libraries whose operations act on a tensor class of their own."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from gradcheck.adapters.flat import is_float_array
from gradcheck.adapters.subject import Method, Subject
from gradcheck.spec.trees import leaves, rebuild


@dataclass(frozen=True)
class Tensors:
    """How to drive a library's tensors. The defaults suit `.data`, `.backward(dy)` and `.grad`."""

    wrap: Callable[[Any], Any]  # from an array to a tensor that collects a gradient
    data: Callable[[Any], Any] = attrgetter("data")
    backward: Callable[[Any, Any], object] = lambda output, dy: output.backward(dy)
    grad: Callable[[Any], Any] = attrgetter("grad")

    def subject(self, operation: Callable[..., Any], given: list[str]) -> Subject:
        """The operation as a forward that returns a cache, and its backward."""
        method = Method.of(operation)
        # Inputs that it has no parameter for, as with *args or a ufunc, go by position.
        by_position = any(name not in method.parameters for name in given)

        @functools.wraps(operation, updated=())
        def forward(**inputs: Any) -> tuple[Any, Any]:
            flat = {
                k: v
                for name in inputs
                for k, v in leaves(inputs[name], name, is_float_array).items()
            }
            tensors = {name: self.wrap(x) for name, x in flat.items() if is_float_array(x)}
            values = rebuild(inputs, "", flat | tensors)
            unnamed = [values.pop(n) for n in given if by_position and n not in method.parameters]
            output = operation(*unnamed, **values) if unnamed else method.call(None, values)
            return self.data(output), (output, tensors)

        def backward(dy: Any, cache: Any) -> dict[str, Any]:
            output, tensors = cache
            self.backward(output, dy)
            gradients = {name: self.grad(tensor) for name, tensor in tensors.items()}
            # An input that gets no gradient has been given zero, rightly or not.
            return {k: 0 * self.data(tensors[k]) if g is None else g for k, g in gradients.items()}

        named = [] if by_position else list(method.parameters.values())
        extra = [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in given if by_position]
        keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in named]
        forward.__signature__ = inspect.Signature(keywords + extra)  # type: ignore[attr-defined]
        return Subject(Method.of(forward), Method.of(backward))
