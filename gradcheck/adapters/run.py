"""One forward, on an object built for that run alone."""

import copy
import random
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal

import numpy as np

from gradcheck.adapters import names, state
from gradcheck.adapters.flat import is_float_array
from gradcheck.adapters.state import Path
from gradcheck.adapters.subject import Subject
from gradcheck.adapters.updates import ORDINARY_RATE, Recorder
from gradcheck.layer import Inputs
from gradcheck.oracle.native import preserved_state, seed_generators
from gradcheck.spec.trees import rebuild

Held = Mapping[tuple[Path, ...], Any]  # values, by all the places that hold each
Supplied = Literal["rate", "optimizer", "context"]

SUPPLIED: dict[Supplied, names.Names] = {
    "rate": names.RATE,
    "optimizer": names.OPTIMIZER,
    "context": names.CONTEXT,
}
TRAIN_WORDS, EVAL_WORDS = ("train", "training"), ("test", "eval", "inference", "predict")


@dataclass(frozen=True)
class Recipe:
    """How to get a subject ready to run."""

    subject: Subject
    tree: Inputs  # the arguments of the constructor, the setup methods and the forward
    training: bool | None = True  # None leaves the layer's own flag alone
    warm_ups: int = 0  # for a layer that creates its parameters in its first forward


class Context:
    """The `ctx` that a static forward and backward share."""

    def save_for_backward(self, *values: Any) -> None:
        self.saved_tensors = self.saved_values = values


class Run:
    def __init__(self, recipe: Recipe, inputs: Inputs, rate: float = ORDINARY_RATE) -> None:
        self.recipe, self.inputs, self.rate = recipe, inputs, rate
        self.optimizer = Recorder(rate, lambda: state.walk(self.holder))
        self.context = Context()
        self.holder: Any = None
        self.arguments: dict[str, Any] = {}
        self.result: Any = None
        if recipe.subject.owner is not None:
            # Whatever the constructor draws is part of the layer, so it must not vary.
            with preserved_state(), state.seeded(recipe.subject.generators, 0):
                seed_generators(0)
                self.holder = recipe.subject.build(self._arguments(copies(inputs)))
                self._configure()
                if recipe.warm_ups:
                    self._warm_up()

    def forward(self, inputs: Inputs, held: Held, seed: int) -> None:
        """Run it with these parameters in place, and with the masks that `seed` gives."""
        for paths, value in held.items():
            shared = own(value)
            for path in paths:
                state.put(self.holder, path, shared)
        self.arguments = self._arguments(inputs)
        candidates = [*self.recipe.subject.generators, *state.walk(self.holder).values()]
        seed_generators(seed)
        with state.seeded(candidates, seed):
            self.result = self.recipe.subject.forward.call(self.holder, self.arguments)

    def stored_output(self) -> Any:
        """For a forward that leaves its result in an attribute."""
        held = {path[0]: value for path, value in state.walk(self.holder).items() if len(path) == 1}
        stored = [name for name in held if name in names.OUTPUT and is_float_array(held[name])]
        return held[max(stored, key=len)] if stored else None

    def _arguments(self, inputs: Inputs) -> dict[str, Any]:
        subject = self.recipe.subject
        supplied = {
            name: getattr(self, role)
            for method in (*subject.builders, subject.forward)
            for name in method.required
            if (role := supplied_role(name))
        }
        fresh = {name: v if is_float_array(v) else own(v) for name, v in inputs.items()}
        return {**supplied, **rebuild(self.recipe.tree, "", fresh)}

    def _configure(self) -> None:
        """Set the mode, the learning rate and the optimizer, in children too."""
        training = self.recipe.training
        # Children first, since an optimizer that is replaced has a rate of its own.
        for path, value in reversed(state.walk(self.holder).items()):
            name = path[-1] if path else ""
            if name in names.RATE and isinstance(value, int | float | None):
                state.put(self.holder, path, self.rate)
            elif name in names.OPTIMIZER and not isinstance(value, str | dict | list):
                state.put(self.holder, path, self.optimizer)
            elif training is not None and (pair := mode_values(name, value, self.recipe.subject)):
                state.put(self.holder, path, pair[not training])

    def _warm_up(self) -> None:
        """Let it create its parameters, from inputs that nothing is differentiated through."""
        stand_ins = {name: stand_in(value) for name, value in self.inputs.items()}
        forward = self.recipe.subject.forward
        forward.call(self.holder, self._arguments(copies(stand_ins)))
        if self.recipe.warm_ups > 1:
            after_one = state.extents(self.holder)
            forward.call(self.holder, self._arguments(stand_ins))
            state.rewind(self.holder, after_one)
        self._configure()


def supplied_role(name: str) -> Supplied | None:
    """The attribute of a `Run` that fills the parameter of this name, if any does."""
    return next((role for role, spellings in SUPPLIED.items() if name in spellings), None)


def mode_values(name: Any, value: Any, subject: Subject) -> tuple[Any, Any] | None:
    """If this is the switch between training and evaluation, its value for each."""
    if isinstance(value, bool | None) and (name in names.TRAINING or name in names.INFERENCE):
        return (True, False) if name in names.TRAINING else (False, True)
    if name in names.MODE and isinstance(value, str | None):
        if value not in (None, *TRAIN_WORDS, *EVAL_WORDS):  # as the "max" of a pooling layer
            return None
        train, other = (
            [word for word in words if repr(word) in subject.source or word == value]
            for words in (TRAIN_WORDS, EVAL_WORDS)
        )
        if train or other:
            return (train or TRAIN_WORDS)[0], (other or EVAL_WORDS)[0]
    return None


def own(value: Any) -> Any:
    """A copy that the layer may change."""
    if is_float_array(value):
        return value.copy(order="K")
    return value if isinstance(value, ModuleType | np.ndarray) else copy.deepcopy(value)


def copies(inputs: Inputs) -> dict[str, Any]:
    return {name: own(value) if is_float_array(value) else value for name, value in inputs.items()}


def stand_in(value: Any) -> Any:
    """Fixed values of the same shape, within any common domain."""
    if not is_float_array(value):
        return value
    spread = np.arange(1, value.size + 1) * 0.618 % 1
    return (0.1 + 0.8 * spread).reshape(value.shape).astype(value.dtype)


def draw_seed() -> int:
    """From the generator that the engine seeds, so that it decides the masks."""
    return random.getrandbits(31)
