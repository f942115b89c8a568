"""The plain convention: `forward(**inputs)` and `backward(dy, **inputs)`."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradcheck.layers import names
from gradcheck.layers.binding import Binding, Code
from gradcheck.layers.numpy.conventions import convention_of
from gradcheck.layers.numpy.training import FunctionTrainer
from gradcheck.layers.signature import Arrangement, Method
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.flat import differentiable, flat_inputs, flat_outputs
from gradcheck.model.layer import (
    BrokenContract,
    Contract,
    Inputs,
    Layer,
    Pullback,
    Trainer,
    split_upstream,
    upstream_name,
)
from gradcheck.model.running import copies
from gradcheck.model.trees import leaves, rebuild


def is_plain(code: Code, inputs: Inputs) -> bool:
    """Whether these inputs leave nothing to infer, with a backward that takes dy and then them."""
    forward, backward = code.forward, code.backward
    if not callable(forward.function) or not callable(backward.function):
        return True  # which `PlainLayer` refuses
    takes_no_names = any(p.kind is p.POSITIONAL_ONLY for p in forward.listed)  # as a ufunc
    convention = convention_of(backward.name)
    is_other = inspect.isclass(forward.function) or (convention and convention.takes)
    if not inputs or forward == backward or takes_no_names or is_other:
        return False
    taken = list(backward.parameters)
    has_cache = any(n in names.CACHE and n not in inputs for n in backward.required)
    if set(inputs) <= set(taken[1:]) or not taken:
        return not has_cache or bool(set(forward.required) - set(inputs))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in backward.listed)
    return takes_any and taken[0] not in inputs and not has_cache


class PlainLayer(Layer):
    """Two functions of the same named inputs. Without a backward, only the forward may be run."""

    def __init__(self, binding: Binding) -> None:
        self.binding, code, tree = binding, binding.code, binding.tree
        self.wrt = [k for k in differentiable(flat_inputs(tree)) if k not in binding.constants]
        self._backward = _bound(code, code.backward)
        forward = _bound(code, code.forward)
        if code.forward == code.backward:  # a reference, which may be a ufunc
            arrange = code.forward.arrangement("forward", list(tree))
            self._forward = partial(_arranged, forward, arrange)
        else:
            code.forward.require("forward", tree)
            code.backward.require("backward", tree, "dy")
            self._forward = forward
        if binding.jvp:
            Method.of(binding.jvp).require("jvp", tree, "dx")
        if binding.double_backward:
            Method.of(binding.double_backward).require("double_backward", tree, "ddx", "dy")

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        # The backward is owed the inputs as they were, even if the forward works in place.
        output = self._forward(**self.arguments(copies(inputs)))
        parts = flat_outputs(output)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            upstream = rebuild(output, "y", dict(zip(parts, dy)))
            returned = self._backward(upstream, **self.arguments(inputs))
            return name_gradients(returned, inputs, self.wrt)

        return list(parts.values()), pullback

    @property
    def contract(self) -> Contract:
        return Contract("numpy", has_steps=True, allocates=True)

    def trainer(self) -> Trainer:
        return FunctionTrainer(self)

    def outputs(self, inputs: Inputs) -> list[Any]:
        return list(flat_outputs(self._forward(**self.arguments(inputs))).values())

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        assert self.binding.jvp is not None
        moves = _one_or_tuple([tangents[name] for name in self.wrt])
        return list(flat_outputs(self.binding.jvp(moves, **self.arguments(inputs))).values())

    def gradient(self) -> Layer:
        return _Backward(self)

    def arguments(self, inputs: Inputs) -> Any:
        return (
            inputs
            if inputs.keys() == self.binding.tree.keys()
            else rebuild(self.binding.tree, "", inputs)
        )


def _arranged(function: Any, arrange: Arrangement, /, **inputs: Any) -> Any:
    args, kwargs = arrange(inputs)
    return function(*args, **kwargs)


def _bound(code: Code, method: Method) -> Any:
    return getattr(code.owner, method.name) if method.on_object else method.function


@dataclass(frozen=True)
class _Backward(Layer):
    """The backward as a forward. Its own backward is `double_backward(ddx, dy, **inputs)`."""

    layer: PlainLayer

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        layer = self.layer
        values, dy = split_upstream(inputs)
        gradients = layer.run(copies(values))[1]([part.copy(order="K") for part in dy])
        names = [*map(upstream_name, range(len(dy))), *layer.wrt]

        def pullback(ddx: Sequence[Any]) -> Mapping[str, Any]:
            assert layer.binding.double_backward is not None
            given = _one_or_tuple(ddx), _one_or_tuple(dy)
            returned = layer.binding.double_backward(*given, **layer.arguments(values))
            parts = leaves(returned, "", lambda part: part is None or hasattr(part, "dtype"))
            if len(parts) != len(names):
                raise BrokenContract(
                    f"double_backward returned {len(parts)} gradients. Return the gradient of dy, "
                    f"and then those of {', '.join(layer.wrt)}"
                )
            return dict(zip(names, parts.values()))

        outputs = [gradients[k] if gradients[k] is not None else 0 * values[k] for k in layer.wrt]
        return outputs, pullback


def _one_or_tuple(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else tuple(parts)


def name_gradients(returned: Any, inputs: Inputs, wrt: Sequence[str]) -> dict[str, Any]:
    """Match what a backward returned to the inputs: by key, or else by position."""
    flat = leaves(returned, "", lambda part: part is None or hasattr(part, "dtype"))
    if isinstance(returned, Mapping):
        keys = {name: key for name in wrt for key in (f"d{name}", name) if key in flat}
        others = [key for key in flat if key not in keys.values()]
        unnamed = [name for name in wrt if name not in keys]
        if not unnamed or (keys and len(others) == len(unnamed)):
            return {name: flat[key] for name, key in (*keys.items(), *zip(unnamed, others))}
    elif isinstance(returned, tuple) and "" in flat:  # plain numbers, for 0-d inputs
        flat = dict(enumerate(returned))  # type: ignore[arg-type]
    by_position = _in_input_order(flat, inputs)
    float_arrays = [name for name, value in inputs.items() if is_inexact(value)]
    for order in (wrt, float_arrays, list(inputs)):
        if len(order) == len(by_position):
            return dict(zip(order, by_position))
    raise BrokenContract(
        f"the backward returned {len(flat)} gradient{'s' * (len(flat) != 1)} for {len(wrt)} "
        f"input{'s' * (len(wrt) != 1)} ({', '.join(wrt)}). Return one for each, in that order, "
        "or narrow them with wrt="
    )


def _in_input_order(gradients: Mapping[Any, Any], inputs: Inputs) -> list[Any]:
    """A nested dict of gradients may list its keys in another order than the inputs do."""
    order = [name.partition(".")[2] for name in inputs if "." in name]
    keys = {path: str(path).partition(".")[2] or str(path) for path in gradients}
    keyed = [path for path in gradients if keys[path] in order]
    if len(set(order)) < len(order):
        return list(gradients.values())
    ordered = iter(sorted(keyed, key=lambda path: order.index(keys[path])))
    return [gradients[next(ordered) if path in keyed else path] for path in gradients]
