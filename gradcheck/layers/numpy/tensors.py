"""Operations on a library's own tensor class, as a forward and a backward on arrays."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.code import of_functions
from gradcheck.layers.signature import Method
from gradcheck.layers.source import source_of
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.spec import Tensors
from gradcheck.model.trees import leaves, rebuild


def usual_tensors(kind: Any) -> Tensors:
    """The usual way to drive such a class, going by its signatures."""
    flags = [n for n in Method.of(kind).parameters if n in ("requires_grad", "autograd")]
    wrap = functools.partial(kind, **dict.fromkeys(flags, True))
    takes_dy = any("grad" in name for name in Method.on(kind, "backward").parameters)

    def data(value: Any) -> Any:
        return value.data if isinstance(value, kind) else value

    def backward(output: Any, dy: Any) -> None:
        if takes_dy:
            output.backward(kind(dy) if "grad.data" in source_of(kind.backward) else dy)
        elif hasattr(output, "_backward"):  # the one step that this operation recorded
            output.grad = dy
            output._backward()
        else:  # it starts from ones, so dy comes in as a factor
            (output * wrap(dy)).sum().backward()

    return Tensors(wrap, data, backward, lambda tensor: data(tensor.grad))


def tensor_code(hook: Tensors, operation: Callable[..., Any], given: list[str]) -> Code:
    """The operation as a forward that returns a cache, and its backward."""
    method = Method.of(operation)
    spelled = {"x" if name == "self" else name: name for name in method.parameters}
    # Inputs that it has no name for, as with *args, go by position.
    unnamed = [name for name in given if name not in spelled]

    @functools.wraps(operation, updated=())
    def forward(**inputs: Any) -> tuple[Any, Any]:
        flat = leaves(inputs, "", is_float_array)
        tensors = {name: hook.wrap(x) for name, x in flat.items() if is_float_array(x)}
        values = rebuild(inputs, "", flat | tensors)
        if unnamed:
            output = operation(*[values.pop(name) for name in unnamed], **values)
        else:
            output = method.call(None, {spelled[name]: values[name] for name in values})
        return hook.data(output), (output, tensors)

    def backward(dy: Any, cache: Any) -> dict[str, Any]:
        output, tensors = cache
        hook.backward(output, dy)
        gradients = {name: hook.grad(tensor) for name, tensor in tensors.items()}
        return {name: gradient for name, gradient in gradients.items() if gradient is not None}

    own = {name: method.parameters[spelled[name]].default for name in spelled}
    defaults = dict.fromkeys(given, Parameter.empty) if unnamed else own
    parameters = [Parameter(n, Parameter.KEYWORD_ONLY, default=d) for n, d in defaults.items()]
    forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return of_functions(forward, backward)
