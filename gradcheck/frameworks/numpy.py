"""The plain NumPy convention, for the variants: complex arrays, `jvp` and `double_backward`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradcheck.adapters.flat import flat_inputs
from gradcheck.adapters.plain import name_gradients, require_arguments
from gradcheck.errors import UsageError
from gradcheck.frameworks.complex import differentiable, is_complex
from gradcheck.frameworks.program import Program, copies, is_inexact, split_upstream, upstream_name
from gradcheck.layer import BrokenContract, Inputs, Layer, Problem, Pullback
from gradcheck.spec import Spec
from gradcheck.spec.trees import leaves, rebuild


def needs_variants(spec: Spec) -> bool:
    asked = spec.order > 1 or spec.jvp or spec.double_backward
    return bool(asked) or any(map(is_complex, flat_inputs(spec.inputs).values()))


def problems(spec: Spec) -> list[Problem]:
    _require_rules(spec)
    inputs = flat_inputs(spec.inputs)
    wrt = differentiable(inputs, spec.wrt)
    reference = spec.reference and NumpyProgram(spec, spec.reference, wrt)
    layer = NumpyProgram(spec, spec.forward, wrt)
    return [Problem(layer, inputs, wrt, spec.sizes, "", spec.rtol, reference)]


@dataclass(frozen=True)
class NumpyProgram(Program):
    spec: Spec
    forward: Callable[..., Any]
    wrt: tuple[str, ...]

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        output = self.forward(**self.arguments(copies(inputs)))

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            assert self.spec.backward is not None
            upstream = rebuild(output, "y", dict(zip(_arrays(output), dy)))
            returned = self.spec.backward(upstream, **self.arguments(inputs))
            gradients = name_gradients(returned, inputs, self.wrt)
            return {name: gradients[name] for name in self.wrt}

        return list(_arrays(output).values()), pullback

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        assert callable(self.spec.jvp)
        moves = _one_or_tuple([tangents[name] for name in self.wrt])
        return list(_arrays(self.spec.jvp(moves, **self.arguments(inputs))).values())

    def gradient(self) -> Layer:
        return _Backward(self)

    def arguments(self, inputs: Inputs) -> Any:
        return rebuild(self.spec.inputs, "", inputs)


@dataclass(frozen=True)
class _Backward(Layer):
    """The backward as a forward. Its own backward is `double_backward(ddx, dy, **inputs)`."""

    program: NumpyProgram

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        program = self.program
        values, dy = split_upstream(inputs)
        gradients = program.run(copies(values))[1]([part.copy(order="K") for part in dy])
        names = [*map(upstream_name, range(len(dy))), *program.wrt]

        def pullback(ddx: Sequence[Any]) -> Mapping[str, Any]:
            assert program.spec.double_backward is not None
            given = _one_or_tuple(ddx), _one_or_tuple(dy)
            returned = program.spec.double_backward(*given, **program.arguments(values))
            parts = leaves(returned, "", lambda part: part is None or hasattr(part, "dtype"))
            if len(parts) != len(names):
                raise BrokenContract(
                    f"double_backward returned {len(parts)} gradients. Return the gradient of dy, "
                    f"and then those of {', '.join(program.wrt)}"
                )
            return dict(zip(names, parts.values()))

        outputs = [np.zeros_like(values[k]) if g is None else g for k, g in gradients.items()]
        return outputs, pullback


def _require_rules(spec: Spec) -> None:
    if spec.backward is None:
        raise UsageError(
            "For NumPy, complex inputs, order=2 and jvp= need a forward and a backward function. "
            'For torch or JAX, add framework="torch" or "jax".'
        )
    require_arguments(spec.forward, "forward", spec.inputs)
    require_arguments(spec.backward, "backward", spec.inputs, "dy")
    if spec.jvp is True:
        raise UsageError("NumPy has no forward mode of its own. Pass jvp=function(dx, **inputs).")
    if spec.jvp:
        require_arguments(spec.jvp, "jvp", spec.inputs, "dx")
    if spec.double_backward is not None:
        require_arguments(spec.double_backward, "double_backward", spec.inputs, "ddx", "dy")
    elif spec.order > 1:
        raise UsageError(
            "NumPy cannot differentiate the backward. "
            "With order=2, pass double_backward=function(ddx, dy, **inputs)."
        )


def _arrays(output: Any) -> dict[str, Any]:
    parts = leaves(output, "y", lambda part: hasattr(part, "dtype") or isinstance(part, float))
    arrays = {k: np.asarray(y) if type(y) in (float, complex) else y for k, y in parts.items()}
    return {name: part for name, part in arrays.items() if is_inexact(part)}


def _one_or_tuple(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else tuple(parts)
