"""Inputs for a target that declares none, found by the search that serves NumPy layers.

That search sees a stand-in: a NumPy layer with the target's signatures, which runs the target.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck import infer
from gradcheck.adapters.flat import flat_inputs
from gradcheck.adapters.subject import Method, Subject
from gradcheck.frameworks.calling import Interface
from gradcheck.frameworks.program import is_inexact, random_like
from gradcheck.frameworks.sampling import sample_run
from gradcheck.infer import paste
from gradcheck.layer import Inputs, Layer, Problem, Unjudgeable
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats, OneHot
from gradcheck.spec.trees import rebuild

Adapter = Callable[[Spec], Sequence[Problem]]


def inferred_problems(spec: Spec, interface: Interface, adapt: Adapter) -> list[Problem]:
    """In float64 if the target allows it, and else in float32."""
    failures = []
    for dtype in (np.dtype("float64"), np.dtype("float32")):
        subject = _stand_in(interface, _runner(spec, adapt, dtype))
        try:
            tree, sizes = infer.inputs_for(subject, spec)
        except Unjudgeable as failure:
            failures.append(failure)
            continue
        spec = replace(spec, inputs=_cast(tree, dtype) | dict(spec.inputs), sizes=sizes)
        guess = paste.spec_text(subject, spec.inputs, paste.sizes_text(sizes))
        spec, notes = (spec, ()) if spec.wrt else _without_constants(spec, adapt(spec)[0])
        return [replace(p, guess=guess, unchecked=(*p.unchecked, *notes)) for p in adapt(spec)]
    raise failures[0]


def _runner(spec: Spec, adapt: Adapter, dtype: np.dtype[Any]) -> Callable[[Inputs], Any]:
    layers: dict[Hashable, Layer] = {}

    def run(tree: Inputs) -> Any:
        tree = _cast(tree, dtype)
        flat = flat_inputs(tree)
        key = tuple((name, is_inexact(value)) for name, value in flat.items())
        if key not in layers:
            layers[key] = adapt(replace(spec, inputs=tree, wrt=None, sizes={}))[0].layer
        return layers[key].run(flat | layers[key].parameters(flat))[0]

    return run


def _cast(tree: Inputs, dtype: np.dtype[Any]) -> dict[str, Any]:
    def cast(value: Any) -> Any:
        if getattr(value, "dtype", None) != np.float64:
            return value
        return (
            replace(value, dtype=dtype)
            if isinstance(value, Floats | OneHot)
            else value.astype(dtype)
        )

    return dict(rebuild(tree, "", {name: cast(value) for name, value in flat_inputs(tree).items()}))


def _stand_in(interface: Interface, run: Callable[[Inputs], Any]) -> Subject:
    shapes = interface.shapes()

    def build(self: Any, **options: Any) -> None:
        self.options, self.shapes = options, shapes

    def forward(self: Any, **inputs: Any) -> Any:
        return run(self.options | inputs)

    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    for method, real in ((build, interface.constructor), (forward, interface.forward)):
        signature = inspect.signature(real or (lambda: None))
        if real is not None:
            functools.update_wrapper(method, getattr(real, "func", real), updated=())
        parameters = [
            own,
            *(p.replace(kind=_by_name(p.kind)) for p in signature.parameters.values()),
        ]
        method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    kind = type(interface.name, (), {"__init__": build, "forward": forward})
    return Subject(Method.on(kind, "forward"), Method.on(kind, "forward"), kind)


def _by_name(kind: Any) -> Any:
    return max(kind, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _without_constants(spec: Spec, problem: Problem) -> tuple[Spec, tuple[str, ...]]:
    """An argument that the backward gives no gradient is more likely a target than a slip."""
    if (sample := sample_run(problem)) is None:
        return spec, ()
    outputs, pullback = sample
    try:
        gradients = pullback([random_like(y, np.random.default_rng(0)) for y in outputs])
    except Exception:  # the audit will report it
        return spec, ()
    constants = [n for n in problem.wrt[1:] if gradients[n] is None or not gradients[n].any()]
    notes = (f"{name} was not checked, as the backward gives it no gradient." for name in constants)
    return replace(spec, wrt=[n for n in problem.wrt if n not in constants]), tuple(notes)
