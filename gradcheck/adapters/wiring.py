"""What a backward is called with, and how what it gives back becomes a gradient."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gradcheck.adapters import names, state
from gradcheck.adapters.flat import flat_outputs
from gradcheck.adapters.objectives import Objective
from gradcheck.adapters.run import Run, own, supplied_role
from gradcheck.adapters.state import Path
from gradcheck.adapters.subject import Method
from gradcheck.spec.trees import rebuild

Kind = Literal[
    "upstream", "input", "output", "stored output", "cache", "result", "rate", "optimizer",
    "context", "true",
]  # fmt: skip


@dataclass(frozen=True)
class Argument:
    kind: Kind
    key: Any = None  # which input, or which of several outputs


@dataclass(frozen=True)
class Wiring:
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    outputs: slice | int | None = None  # the part of a returned tuple that is differentiated
    objective: Objective | None = None
    target: str | None = None  # the input that the objective compares the output with
    certain: bool = True  # False if a mismatch would more likely be our misreading

    def takes(self, kind: Kind) -> bool:
        return any(argument.kind == kind for argument in self.arguments.values())

    def passing(self, inputs: Iterable[str]) -> "Wiring":
        more = {name: Argument("input", name) for name in inputs}
        return replace(self, arguments={**self.arguments, **more})

    def output(self, run: Run) -> Any:
        if run.result is None:
            return run.stored_output()
        return run.result if self.outputs is None else run.result[self.outputs]

    def differentiated(self, run: Run) -> list[Any]:
        """The arrays whose derivative the backward claims to give."""
        output = self.output(run)
        if self.objective:
            output = self.objective.function(output, run.inputs.get(self.target or ""))
        return [own(part) for part in flat_outputs(output).values()]

    def backward(self, run: Run, dy: Sequence[Any], stepped: Sequence[Path] = ()) -> dict[str, Any]:
        """Everywhere that the backward may leave a gradient, as one tree."""
        subject = run.recipe.subject
        before = {path: own(state.get(run.holder, path)) for path in stepped}
        if stepped and subject.own_rate:  # a larger dy lengthens the step as a larger rate would
            dy = [part * (run.rate / subject.own_rate) for part in dy]
        found = {"held": run.holder, "optimizer": run.optimizer.gradients}
        if subject.loss_position is None:
            returned = self._call(subject.backward, self.arguments, run, dy)
        else:
            returned = {i: part for i, part in enumerate(run.result) if i != self.outputs}
        if subject.sequel:
            found["sequel"] = self._call(subject.sequel, _by_name(subject.sequel, run), run, dy)
        steps = {path: (before[path] - state.get(run.holder, path)) / run.rate for path in stepped}
        return {"returned": returned, **found, "step": steps}

    def chain(self, gradient: Any, dy: Sequence[Any], shape: tuple[int, ...]) -> Any:
        """Apply the chain rule, for a backward that was not given `dy` to do it with."""
        if gradient is None or self.takes("upstream"):
            return gradient
        (upstream,), own_shape = dy, np.shape(gradient)
        if upstream.shape == shape and own_shape in (shape, ()):  # elementwise
            return upstream * gradient
        if upstream.size == 1 and own_shape != (1, *shape):  # a loss
            return upstream.reshape(()) * gradient
        if own_shape in ((*upstream.shape, *shape), (upstream.size, np.prod(shape))):  # a Jacobian
            return (upstream.reshape(-1) @ gradient.reshape(upstream.size, -1)).reshape(shape)
        if own_shape == (*upstream.shape, *shape[-1:]):  # a Jacobian for each row
            return (upstream[..., None] * gradient).sum(-2)
        return gradient

    def _call(
        self, method: Method, arguments: Mapping[str, Argument], run: Run, dy: Sequence[Any]
    ) -> Any:
        values = {name: self._value(argument, run, dy) for name, argument in arguments.items()}
        return method.call(run.holder, values)

    def _value(self, argument: Argument, run: Run, dy: Sequence[Any]) -> Any:
        match argument.kind:
            case "upstream" if argument.key is not None:
                return dy[argument.key]
            case "upstream":
                output = self.output(run)
                return rebuild(output, "y", dict(zip(flat_outputs(output), dy)))
            case "input":
                whole = rebuild(run.recipe.tree, "", run.inputs)[argument.key]
                # The forward may have left its mask in a dict of settings.
                return run.arguments[argument.key] if isinstance(whole, dict) else whole
            case "output":
                return self.output(run)
            case "stored output":
                return run.stored_output()
            case "cache":
                return run.result[-1]
            case "result":
                return run.result[argument.key]
            case "true":
                return True
        return getattr(run, argument.kind)


def _by_name(method: Method, run: Run) -> dict[str, Argument]:
    """The arguments whose names leave no doubt."""
    arguments = {}
    for name in method.parameters:
        if name in run.recipe.tree:
            arguments[name] = Argument("input", name)
        elif role := supplied_role(name):
            arguments[name] = Argument(role)
        elif name in names.UPSTREAM:
            arguments[name] = Argument("upstream")
    return arguments
