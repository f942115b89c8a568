"""Inputs for a target that declares none, found by the search that serves NumPy layers.

That search sees a stand-in: a NumPy layer with the target's signatures, which runs the target.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from inspect import Parameter, Signature
from typing import Any, TypeAlias

import numpy as np

from gradcheck import infer
from gradcheck.adapters.flat import flat_inputs
from gradcheck.adapters.subject import Method, Subject
from gradcheck.frameworks.calling import Interface, signature_of
from gradcheck.frameworks.program import is_inexact, random_like
from gradcheck.frameworks.sampling import sample_run
from gradcheck.infer import paste
from gradcheck.layer import Inputs, Layer, Problem, Pullback, Unjudgeable
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats, OneHot
from gradcheck.spec.trees import rebuild

Adapter: TypeAlias = Callable[[Spec], list[Problem]]
Layout: TypeAlias = tuple[tuple[str, bool, int], ...]  # of each input: its name, kind and rank


def inferred_problems(spec: Spec, interface: Interface, adapt: Adapter) -> list[Problem]:
    subject, guessed = _guess(spec, interface, adapt)
    text = paste.spec_text(subject, guessed.inputs, paste.sizes_text(guessed.sizes))
    problem = adapt(guessed)[0]
    constants = [] if spec.wrt else _constants(problem)
    notes = tuple(f"{name} was not checked: it is given no gradient." for name in constants)
    problems = adapt(replace(guessed, wrt=[name for name in problem.wrt if name not in constants]))
    return [replace(each, guess=text, unchecked=(*each.unchecked, *notes)) for each in problems]


def _guess(spec: Spec, interface: Interface, adapt: Adapter) -> tuple[Subject, Spec]:
    """In float64 if the forward allows, and of a layout that the backward accepts, if any."""
    failures = []
    for dtype in (np.dtype("float64"), np.dtype("float32")):
        runner = _Runner(spec, adapt, dtype)
        subject = _stand_in(interface, runner)
        for runner.is_picky in (True, False):
            try:
                tree, sizes = infer.inputs_for(subject, spec)
            except Unjudgeable as failure:
                failures.append(failure)
                if not runner.accepted:
                    break
            else:
                inputs = _cast(tree, dtype) | dict(spec.inputs)
                return subject, replace(spec, inputs=inputs, sizes=sizes)
    raise failures[0]


@dataclass
class _Runner:
    """Runs the forward. If picky, it also raises for a layout that the backward refuses.

    The backward is asked once for each layout, while all axes are still equally long. So a missing
    transpose cannot steer the guess away from the inputs that would show it.
    """

    spec: Spec
    adapt: Adapter
    dtype: np.dtype[Any]
    is_picky: bool = True
    layers: dict[Layout, Layer] = field(default_factory=dict)
    accepted: dict[Layout, bool] = field(default_factory=dict)  # those that the forward ran on

    def __call__(self, tree: Inputs) -> Any:
        tree = _cast(tree, self.dtype)
        flat = flat_inputs(tree)
        layout = tuple((k, is_inexact(v), getattr(v, "ndim", 0)) for k, v in flat.items())
        if layout not in self.layers:
            spec = replace(self.spec, inputs=tree, wrt=None, sizes={})
            self.layers[layout] = self.adapt(spec)[0].layer
        outputs, pullback = self.layers[layout].run(flat | self.layers[layout].parameters(flat))
        if layout not in self.accepted:
            # A layer that runs on a batch answers for it, even if it is right for one sample.
            is_same_data = layout[:1] == next(iter(self.accepted), layout)[:1]
            self.accepted[layout] = is_same_data and _gradients(outputs, pullback) is not None
        if self.is_picky and not self.accepted[layout]:
            raise TypeError("the backward raises on such inputs")
        return outputs


def _cast(tree: Inputs, dtype: np.dtype[Any]) -> dict[str, Any]:
    def cast(value: Any) -> Any:
        if getattr(value, "dtype", None) != np.float64:
            return value
        is_declared = isinstance(value, Floats | OneHot)
        return replace(value, dtype=dtype) if is_declared else value.astype(dtype)

    return dict(rebuild(tree, "", {name: cast(value) for name, value in flat_inputs(tree).items()}))


def _stand_in(interface: Interface, run: Callable[[Inputs], Any]) -> Subject:
    shapes = interface.shapes()

    def build(self: Any, **options: Any) -> None:
        self.options, self.shapes = options, shapes

    def forward(self: Any, **inputs: Any) -> Any:
        return run(self.options | inputs)

    _disguise(build, interface.constructor, {})
    _disguise(forward, interface.forward, dict.fromkeys(interface.static, float))
    kind = type(interface.name, (), {"__init__": build, "forward": forward})
    return Subject(Method.on(kind, "forward"), Method.of(lambda dy: None), kind)


def _disguise(method: Any, real: Any, hints: Mapping[str, type]) -> None:
    """Give a method the source and the parameters of `real`, all to be passed by name."""
    signature = (real and signature_of(real)) or Signature()
    if real is not None:
        functools.update_wrapper(method, getattr(real, "func", real), updated=())
    parameters = [
        p.replace(
            kind=max(p.kind, Parameter.POSITIONAL_OR_KEYWORD),
            annotation=hints.get(name, p.empty) if p.annotation is p.empty else p.annotation,
        )
        for name, p in signature.parameters.items()
    ]
    method.__signature__ = Signature([Parameter("self", Parameter.POSITIONAL_ONLY), *parameters])


def _constants(problem: Problem) -> list[str]:
    """A later argument that is given no gradient is more likely a target than a slip."""
    sample = sample_run(problem)
    gradients = _gradients(*sample) if sample else None
    return [name for name in problem.wrt[1:] if gradients and not np.any(gradients[name])]


def _gradients(outputs: list[Any], pullback: Pullback) -> Mapping[str, Any] | None:
    try:
        return pullback([random_like(y, np.random.default_rng(0)) for y in outputs])
    except Exception:  # the audit will report it
        return None
