"""NumPy code through several steps, each of one forward and then its backward."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.backward import outputs_of
from gradcheck.layers.numpy.instance import Instance, draw_seed, resets, supplied_role
from gradcheck.layers.numpy.upkeep import can_clear, updaters
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.example import name_of
from gradcheck.model.layer import Array, Forwarded, Inputs, Layer, Refusal, Trainer, Upstreams
from gradcheck.model.running import copies, remark
from gradcheck.model.trees import Path, is_within, label

if TYPE_CHECKING:
    from gradcheck.layers.numpy.layer import BoundLayer


class FunctionTrainer(Trainer):
    """Functions have no object to keep. Whatever they remember is in their module."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer

    def forward(self, inputs: Inputs) -> Forwarded:
        self.inputs = inputs
        outputs, self.pullback = self.layer.run(inputs)
        return Forwarded(outputs)

    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        found = self.pullback(upstream[0])
        arrays = (name for name in found if hasattr(self.inputs[name], "dtype"))
        return {k: np.zeros_like(self.inputs[k]) if found[k] is None else found[k] for k in arrays}


class ObjectTrainer(Trainer):
    """Keeps one object, and clears its gradients between steps, as it may add to them."""

    def __init__(self, layer: "BoundLayer") -> None:
        self.layer, self.binding = layer, layer.binding
        self.instance: Instance | None = None
        self.kept: list[Array] = []  # the last step's gradients, of those that the object may hold
        self.lengths: dict[Path, int] = {}  # of its lists, after the first step
        self.built_from: Inputs = {}  # the first step's arguments of the constructor
        self.inputs: Inputs = {}  # of this step, as they were before its forward
        self.updates = False
        self.tapes: list[Path] = []  # lists that each step lengthens, and nothing empties

    def begin_step(self, updates: bool, frozen: Collection[str]) -> None:
        self.updates = updates

    def forward(self, inputs: Inputs) -> Forwarded:
        layer, seed = self.layer, draw_seed()
        if self.instance is None:
            self.built_from = copies({k: v for k, v in inputs.items() if self._is_built_in(k)})
            self.inputs = copies(inputs)
            self.instance = layer.forward(inputs, seed)
            return Forwarded(outputs_of(layer.call, self.instance))
        if self.updates:
            self._update(self.instance, inputs)
        self._clear_gradients(self.instance.holder)
        self._clear_tapes(self.instance.holder)
        held = self._held(self.instance, inputs)
        self.inputs = copies({**inputs, **held})
        self.instance.begin_step(
            {k: v for k, v in copies(self.inputs).items() if k not in layer.held}
        )
        layer.call_forward(self.instance, {}, seed)
        return Forwarded(outputs_of(layer.call, self.instance), held)

    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        assert self.instance is not None
        layer, dy, gradients = self.layer, upstream[0], {}
        try:
            found, self.kept = layer.backward(self.instance, dy), []
        except Exception as failure:
            if not self.tapes:
                raise
            remark(f"No later step was checked, as it needs {label(self.tapes[0])} to be emptied.")
            raise Refusal from failure
        for name, path in layer.gradients.items():
            # A gradient that is read from an update would have momentum in it by now.
            if path[0] == "step" or self._is_on_a_tape(found, path):
                continue
            given = state.get(found, path)
            gradient = layer.proper(name, given, dy, self.inputs)
            if gradient is None:
                gradient = np.zeros_like(self.inputs[name])
            elif path[0] != "returned" or name in layer.held or name in self.built_from:
                gradient = np.array(gradient)  # the object's own buffer, which it may use again
                self.kept += [np.array(given)] if np.any(given) else []
            gradients[name] = gradient
        return gradients

    def _update(self, instance: Instance, inputs: Inputs) -> None:
        """A class that changes its own parameters may refresh a cache as it does so."""
        own = updaters(self.binding)
        usable = [method for method in own if all(map(supplied_role, method.required))][:1]
        if own and not usable:
            remark(f"{own[0].name} could not be called, so no step after an update was checked.")
            return

        def call_own() -> None:
            for method in usable:
                roles = {name: str(supplied_role(name)) for name in method.required}
                method.call(instance.holder, {k: getattr(instance, v) for k, v in roles.items()})

        call_own()
        held = {k: state.get(instance.holder, paths[0]) for k, paths in self.layer.held.items()}
        kept = {id(value) for value in state.walk(instance.holder).values()}
        held |= {  # arrays that it was built from, and still holds, are parameters too
            name: array
            for name, array in instance.built_from.items()
            if name in self.built_from and name in self.layer.gradients and id(array) in kept
        }
        if all(np.array_equal(value, self.inputs[name]) for name, value in held.items()) or not own:
            for name, value in held.items():
                if isinstance(value, np.ndarray):
                    value[...] = inputs[name]
            call_own()  # which left them alone, as our stand-in for its optimiser does

    def _clear_gradients(self, holder: Any) -> None:
        """With new zeros, since a buffer may be the very array that was returned as dx."""
        for value in state.walk(holder).values():
            if is_float_array(value) and any(np.array_equal(value, g) for g in self.kept):
                state.replace(holder, value, 0 * value)
        for method in filter(self.binding.code.may_call, resets(self.binding.code.kind)):
            method.call(holder, {})

    def _clear_tapes(self, holder: Any) -> None:
        """Cut back the lists that have grown, where the class has its own way to do so."""
        lists = {p: v for p, v in state.walk(holder).items() if p and isinstance(v, list) and v}
        new = Instance(self.binding, self.inputs).holder if lists else None
        self.tapes = []
        for path, tape in lists.items():
            if isinstance(start := state.get(new, path), list) and len(start) < len(tape):
                if can_clear(self.binding.code, path[0]):
                    del tape[len(start) :]
                else:
                    self.tapes.append(path)

    def _held(self, instance: Instance, inputs: Inputs) -> dict[str, Any]:
        """The values that the object goes on with, whatever this step's inputs say."""
        held = {}
        for name, first in self.built_from.items():
            if not is_float_array(first) and name_of(first) != name_of(inputs[name]):
                raise Refusal  # it was built for other sizes
            if is_float_array(first):
                held[name] = np.array(instance.built_from[name])
        for name, paths in self.layer.held.items():
            value = state.get(instance.holder, paths[0])
            held[name] = np.array(value, inputs[name].dtype)
        if any(np.shape(value) != np.shape(inputs[name]) for name, value in held.items()):
            raise Refusal
        return held

    def _is_built_in(self, name: str) -> bool:
        code = self.binding.code
        taken = {p for m in code.builders for p in m.parameters} - set(code.forward.parameters)
        return any(is_within(name, parameter) for parameter in taken)

    def _is_on_a_tape(self, found: Any, path: Path) -> bool:
        """Whether it lies in a list that grows with each step, so that its place has moved."""
        lists = {path[:end]: state.get(found, path[:end]) for end in range(1, len(path))}
        return any(
            self.lengths.setdefault(place, len(value)) != len(value)
            for place, value in lists.items()
            if isinstance(value, list)
        )
