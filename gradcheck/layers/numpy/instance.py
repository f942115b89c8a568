"""Building the user's object afresh, and running its forward once."""

import functools
import random
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal

import numpy as np

from gradcheck.layers import names
from gradcheck.layers.binding import Binding, Code
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.methods import methods
from gradcheck.layers.numpy.updates import ORDINARY_RATE, Recorder
from gradcheck.layers.signature import Method
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.layer import BuildFailed, Inputs
from gradcheck.model.running import copies, preserved_state, seed_generators
from gradcheck.model.trees import Path, rebuild

Held = Mapping[tuple[Path, ...], Any]  # values, by all the places that hold each
Supplied = Literal["rate", "optimizer", "context"]

SUPPLIED: dict[Supplied, names.Names] = {
    "rate": names.RATE,
    "optimizer": names.OPTIMIZER,
    "context": names.CONTEXT,
}
TRAIN_WORDS, EVAL_WORDS = ("train", "training"), ("test", "eval", "inference", "predict")


class Context:
    """The `ctx` that a static forward and backward share."""

    def save_for_backward(self, *values: Any) -> None:
        self.saved_tensors = self.saved_values = values


class Instance:
    """A fresh object, or none for functions, and what its one forward took and gave."""

    def __init__(self, binding: Binding, inputs: Inputs, rate: float = ORDINARY_RATE) -> None:
        self.binding, self.inputs, self.rate = binding, inputs, rate
        self.optimizer = Recorder(rate, lambda: state.walk(self.holder))
        self.context = Context()
        self.holder: Any = None
        self.arguments: dict[str, Any] = {}
        self.result: Any = None
        self.built_from = copies(inputs) if binding.code.owner is not None else {}
        if binding.code.owner is not None:
            # Whatever the constructor draws is part of the layer, so it must not vary.
            with preserved_state(), state.seeded(_generators(binding.code), 0):
                seed_generators(0)
                self.holder = build(binding.code, self._arguments(self.built_from))
                self._configure()
                if binding.warm_ups:
                    self._warm_up()

    def begin_step(self, inputs: Inputs) -> None:
        """Go on with the same object, and forget what was ours of the last step."""
        self.inputs, self.context = inputs, Context()
        self.optimizer.gradients.clear()

    def forward(self, inputs: Inputs, held: Held, seed: int) -> None:
        """Run it with these parameters in place, and with the masks that `seed` gives."""
        for paths, value in held.items():
            shared = own(value)
            for path in paths:
                state.put(self.holder, path, shared)
        self.arguments = self._arguments(inputs)
        candidates = [*_generators(self.binding.code), *state.walk(self.holder).values()]
        seed_generators(seed)
        with state.seeded(candidates, seed):
            self.result = self.binding.code.forward.call(self.holder, self.arguments)

    def stored_output(self) -> Any:
        """For a forward that leaves its result in an attribute."""
        held = {path[0]: value for path, value in state.walk(self.holder).items() if len(path) == 1}
        stored = [name for name in held if name in names.OUTPUT and is_float_array(held[name])]
        return held[max(stored, key=len)] if stored else None

    def _arguments(self, inputs: Inputs) -> dict[str, Any]:
        code = self.binding.code
        supplied = {
            name: getattr(self, role)
            for method in (*code.builders, code.forward)
            for name in method.required
            if (role := supplied_role(name))
        }
        fresh = {name: v if is_float_array(v) else own(v) for name, v in inputs.items()}
        return {**supplied, **rebuild(self.binding.tree, "", fresh)}

    def _configure(self) -> None:
        """Set the mode, the learning rate and the optimizer, in children too."""
        training = self.binding.training
        # Children first, since an optimizer that is replaced has a rate of its own.
        for path, value in reversed(state.walk(self.holder).items()):
            name = path[-1] if path else ""
            if name in names.RATE and isinstance(value, int | float | None):
                state.put(self.holder, path, self.rate)
            elif name in names.OPTIMIZER and not isinstance(value, str | dict | list):
                state.put(self.holder, path, self.optimizer)
            elif training is not None and (pair := mode_values(name, value, self.binding.code)):
                state.put(self.holder, path, pair[not training])

    def _warm_up(self) -> None:
        """Let it create its parameters, from inputs that nothing is differentiated through."""
        fillers = {name: _filler(value) for name, value in self.inputs.items()}
        forward = self.binding.code.forward
        forward.call(self.holder, self._arguments(copies(fillers)))
        if self.binding.warm_ups > 1:
            after_one = state.extents(self.holder)
            forward.call(self.holder, self._arguments(fillers))
            state.rewind(self.holder, after_one)
        self._configure()


def build(code: Code, values: Inputs) -> Any:
    """A new object from a class, or a copy of an instance."""
    if code.builders:
        try:
            holder = code.builders[0].call(None, values)
            for method in code.setup:
                method.call(holder, values)
        except Exception as error:
            raise BuildFailed(error) from error
        return holder
    holder = state.copied(code.owner)
    for method in resets(code.kind) if code.resets_first else ():
        method.call(holder, {})
    return holder


@functools.lru_cache(maxsize=64)
def resets(kind: type) -> list[Method]:
    return [method for method in methods(kind, names.RESET) if not method.required]


def _generators(code: Code) -> list[Any]:
    """The random generators that its module keeps."""
    scope = getattr(code.forward.function, "__globals__", {})
    return [value for value in scope.values() if isinstance(value, state.GENERATORS)]


def supplied_role(name: str) -> Supplied | None:
    """The attribute of an `Instance` that fills the parameter of this name, if any does."""
    return next((role for role, spellings in SUPPLIED.items() if name in spellings), None)


def mode_values(name: Any, value: Any, code: Code) -> tuple[Any, Any] | None:
    """If this is the switch between training and evaluation, its value for each."""
    if isinstance(value, bool | None) and (name in names.TRAINING or name in names.INFERENCE):
        return (True, False) if name in names.TRAINING else (False, True)
    if name in names.MODE and isinstance(value, str | None):
        if value not in (None, *TRAIN_WORDS, *EVAL_WORDS):  # as the "max" of a pooling layer
            return None
        train, other = (
            [word for word in words if repr(word) in code.source or word == value]
            for words in (TRAIN_WORDS, EVAL_WORDS)
        )
        if train or other:
            return (train or TRAIN_WORDS)[0], (other or EVAL_WORDS)[0]
    return None


def own(value: Any) -> Any:
    """A copy that the layer may change."""
    if is_float_array(value):
        return value.copy(order="K")
    return value if isinstance(value, ModuleType | np.ndarray) else state.copied(value)


def _filler(value: Any) -> Any:
    """Fixed values of the same shape, within any common domain."""
    if not is_float_array(value):
        return value
    spread = np.arange(1, value.size + 1) * 0.618 % 1
    return (0.1 + 0.8 * spread).reshape(value.shape).astype(value.dtype)


def draw_seed() -> int:
    """From the generator that the engine seeds, so that it decides the masks."""
    return random.getrandbits(31)
