"""Calling a NumPy backward, and turning what it gives back into a gradient."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gradcheck.layers import names
from gradcheck.layers.binding import Argument, BackwardCall, Code
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.instance import Instance, own, supplied_role
from gradcheck.layers.signature import Method
from gradcheck.model.flat import flat_outputs
from gradcheck.model.trees import Path, rebuild


def returned_by(call: BackwardCall, instance: Instance) -> Any:
    if instance.result is None:
        return instance.stored_output()
    return instance.result if call.outputs is None else instance.result[call.outputs]


def outputs_of(call: BackwardCall, instance: Instance) -> list[Any]:
    """The arrays whose derivative the backward claims to give."""
    if call.part == "hess":
        return [own(_call(call, instance.binding.code.backward, call.arguments, instance, ())[0])]
    output = returned_by(call, instance)
    if call.objective:
        output = call.objective.function(output, instance.inputs.get(call.target or ""))
    return [own(part) for part in flat_outputs(output).values()]


def run_backward(
    call: BackwardCall, instance: Instance, dy: Sequence[Any], stepped: Sequence[Path] = ()
) -> dict[str, Any]:
    """Everywhere that the backward may leave a gradient, as one tree."""
    code = instance.binding.code
    before = {path: own(state.get(instance.holder, path)) for path in stepped}
    if stepped and code.own_rate:  # a larger dy lengthens the step as a larger rate would
        dy = [part * (instance.rate / code.own_rate) for part in dy]
    found = {"held": instance.holder, "optimizer": instance.optimizer.gradients}
    if code.loss_position is None:
        returned = _call(call, code.backward, call.arguments, instance, dy)
    else:
        returned = {i: part for i, part in enumerate(instance.result) if i != call.outputs}
    if code.variables:
        returned = _by_variable(code, returned, dy[0].shape)
    if code.follow_up:
        found["follow_up"] = _call(
            call, code.follow_up, _by_name(code.follow_up, instance), instance, dy
        )
    steps = {
        path: (before[path] - state.get(instance.holder, path)) / instance.rate for path in stepped
    }
    return {"returned": returned, **found, "step": steps}


def _by_variable(code: Code, returned: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """A formula's derivative may be a list or a sparse matrix, and a constant in it a number."""
    if code.stacked is None:
        return {code.variables[0]: _dense(returned)}
    parts = returned if code.stacked == 0 else np.moveaxis(_dense(returned), code.stacked, 0)
    if len(parts) != len(code.variables):
        raise ValueError(f"it gives {len(parts)} derivatives for {', '.join(code.variables)}")
    arrays = (_dense(part) if np.ndim(part) else part * np.ones(shape) for part in parts)
    return dict(zip(code.variables, arrays))


def _dense(value: Any) -> Any:
    if isinstance(value, list | tuple | np.matrix):
        return np.array(value)
    return value.toarray() if hasattr(value, "toarray") else value


def chained(call: BackwardCall, gradient: Any, dy: Sequence[Any], shape: tuple[int, ...]) -> Any:
    """Apply the chain rule, for a backward that was not given `dy` to do it with."""
    if gradient is None or call.takes("upstream"):
        return gradient
    (upstream,), own_shape = dy, np.shape(gradient)
    if upstream.shape == shape and own_shape in (shape, ()):  # elementwise
        return upstream * gradient
    if upstream.size == 1 and own_shape not in ((1, *shape), (1, 1, *shape)):  # a loss
        return upstream.reshape(()) * gradient
    if own_shape in ((*upstream.shape, *shape), (upstream.size, np.prod(shape))):  # a Jacobian
        return (upstream.reshape(-1) @ gradient.reshape(upstream.size, -1)).reshape(shape)
    if own_shape == (*upstream.shape, *shape[-1:]):  # a Jacobian for each row
        return (upstream[..., None] * gradient).sum(-2)
    return gradient


def _call(
    call: BackwardCall,
    method: Method,
    arguments: Mapping[str, Argument],
    instance: Instance,
    dy: Sequence[Any],
) -> Any:
    values = {name: _value(call, argument, instance, dy) for name, argument in arguments.items()}
    if rest := [value for name, value in values.items() if name.startswith("*")]:
        function = getattr(instance.holder, method.name) if method.on_object else method.function
        return function(*(values[name] for name in method.required), *rest)
    return method.call(instance.holder, values)


def _value(call: BackwardCall, argument: Argument, instance: Instance, dy: Sequence[Any]) -> Any:
    match argument.kind:
        case "upstream" if argument.key is not None:
            return dy[argument.key]
        case "upstream":
            output = returned_by(call, instance)
            return rebuild(output, "y", dict(zip(flat_outputs(output), dy)))
        case "input":
            whole = rebuild(instance.binding.tree, "", instance.inputs)[argument.key]
            # The forward may have left its mask in a dict of settings.
            return instance.arguments[argument.key] if isinstance(whole, dict) else whole
        case "output":
            return returned_by(call, instance)
        case "stored output":
            return instance.stored_output()
        case "cache":
            return instance.result[-1]
        case "result":
            return instance.result[argument.key]
        case "true":
            return True
    return getattr(instance, argument.kind)


def _by_name(method: Method, instance: Instance) -> dict[str, Argument]:
    """The arguments whose names leave no doubt."""
    arguments = {}
    for name in method.parameters:
        if name in instance.binding.tree:
            arguments[name] = Argument("input", name)
        elif role := supplied_role(name):
            arguments[name] = Argument(role)
        elif name in names.UPSTREAM:
            arguments[name] = Argument("upstream")
    return arguments
