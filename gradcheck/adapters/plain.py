"""The plain convention: `forward(**inputs)` and `backward(dy, **inputs)`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gradcheck.adapters.flat import differentiated, flat_inputs, flat_outputs, is_float_array
from gradcheck.errors import UsageError
from gradcheck.layer import BrokenContract, Inputs, Layer, Problem, Pullback
from gradcheck.spec import Spec
from gradcheck.spec.trees import leaves, rebuild


@dataclass(frozen=True)
class Plain(Layer):
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    tree: Inputs
    wrt: tuple[str, ...]

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        # The backward is owed the inputs as they were, even if the forward works in place.
        copies = {k: v.copy(order="K") if is_float_array(v) else v for k, v in inputs.items()}
        output = self.forward(**rebuild(self.tree, "", copies))
        parts = flat_outputs(output)

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            upstream = rebuild(output, "y", dict(zip(parts, dy)))
            returned = self.backward(upstream, **rebuild(self.tree, "", inputs))
            return name_gradients(returned, inputs, self.wrt)

        return list(parts.values()), pullback

    def outputs(self, inputs: Inputs) -> list[Any]:
        return list(flat_outputs(self.forward(**rebuild(self.tree, "", inputs))).values())


def adapt(spec: Spec) -> Problem:
    if spec.backward is None:
        raise UsageError("There is no backward. Pass it after the forward.")
    require_arguments(spec.forward, "forward", spec.inputs)
    require_arguments(spec.backward, "backward", spec.inputs, "dy")
    flat = flat_inputs(spec.inputs)
    wrt = differentiated(flat, spec.wrt)
    layer = Plain(spec.forward, spec.backward, spec.inputs, wrt)
    return Problem(layer, flat, wrt, spec.sizes, rtol=spec.rtol)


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
    float_arrays = [name for name, value in inputs.items() if is_float_array(value)]
    for names in (wrt, float_arrays, list(inputs)):
        if len(names) == len(by_position):
            return dict(zip(names, by_position))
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


def require_arguments(function: Any, role: str, inputs: Inputs, *leading: str) -> None:
    """Refuse inputs that the function cannot be called with."""
    if not callable(function):
        raise UsageError(f"The {role} is {function!r}, which cannot be called. Pass a function.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled, with no signature to read
        return
    try:
        signature.bind_partial(*leading, **inputs)
        signature.bind(*leading, **inputs)
    except TypeError as mismatch:
        call = ", ".join([*leading, *(f"{name}=..." for name in inputs)])
        raise UsageError(
            f"The {role} takes {signature}, so it cannot be called with ({call}): {mismatch}. "
            "Make the keys of inputs match its parameters."
        ) from None
