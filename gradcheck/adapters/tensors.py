"""The hook for libraries whose operations act on a tensor class of their own."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from operator import attrgetter
from typing import Any

from gradcheck.adapters import code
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

    @classmethod
    def of(cls, kind: Any) -> "Tensors":
        """The usual way to drive such a class, going by its signatures."""
        flags = [n for n in Method.of(kind).parameters if n in ("requires_grad", "autograd")]
        wrap = functools.partial(kind, **dict.fromkeys(flags, True))
        takes_dy = any("grad" in name for name in Method.on(kind, "backward").parameters)

        def data(value: Any) -> Any:
            return value.data if isinstance(value, kind) else value

        def backward(output: Any, dy: Any) -> None:
            if takes_dy:
                output.backward(kind(dy) if "grad.data" in code.source(kind.backward) else dy)
            elif hasattr(output, "_backward"):  # the one step that this operation recorded
                output.grad = dy
                output._backward()
            else:  # it starts from ones, so dy comes in as a factor
                (output * wrap(dy)).sum().backward()

        return cls(wrap, data, backward, lambda tensor: data(tensor.grad))

    def subject(self, operation: Callable[..., Any], given: list[str]) -> Subject:
        """The operation as a forward that returns a cache, and its backward."""
        method = Method.of(operation)
        spelled = {"x" if name == "self" else name: name for name in method.parameters}
        # Inputs that it has no name for, as with *args, go by position.
        unnamed = [name for name in given if name not in spelled]

        @functools.wraps(operation, updated=())
        def forward(**inputs: Any) -> tuple[Any, Any]:
            flat = leaves(inputs, "", is_float_array)
            tensors = {name: self.wrap(x) for name, x in flat.items() if is_float_array(x)}
            values = rebuild(inputs, "", flat | tensors)
            if unnamed:
                output = operation(*[values.pop(name) for name in unnamed], **values)
            else:
                output = method.call(None, {spelled[name]: values[name] for name in values})
            return self.data(output), (output, tensors)

        def backward(dy: Any, cache: Any) -> dict[str, Any]:
            output, tensors = cache
            self.backward(output, dy)
            gradients = {name: self.grad(tensor) for name, tensor in tensors.items()}
            return {name: gradient for name, gradient in gradients.items() if gradient is not None}

        own = {name: method.parameters[spelled[name]].default for name in spelled}
        defaults = dict.fromkeys(given, Parameter.empty) if unnamed else own
        parameters = [Parameter(n, Parameter.KEYWORD_ONLY, default=d) for n, d in defaults.items()]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return Subject(Method.of(forward), Method.of(backward))
