"""What a forward does at one point: the arrays that it depends on, and its slope along each.

Native differences are enough to choose between readings of a layer. They never give a verdict.
"""

import functools
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.infer.inputs.guess import Guess, runs, same
from gradcheck.layers import names
from gradcheck.layers.binding import BackwardCall, Binding
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.backward import outputs_of
from gradcheck.layers.numpy.instance import Instance
from gradcheck.layers.numpy.objectives import as_rows
from gradcheck.layers.numpy.updates import ORDINARY_RATE
from gradcheck.model.declarations import Floats
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.flat import flat_outputs
from gradcheck.model.layer import Array
from gradcheck.model.running import copies
from gradcheck.model.trees import Path, label
from gradcheck.model.vectors import signed

FINE, COARSE = 1e-6, 4e-3  # steps for a forward in float64, and for one that rounds more
ALLOWANCES = {FINE: 1e-4, COARSE: 2e-2}


def numpy_forward(guess: Guess) -> list[Array]:
    """What the forward gives, on an object as it is built."""
    run = Instance(guess.binding, guess.sample())
    run.forward(copies(run.inputs), {}, 0)
    parts = _parts(run)
    for name in set(guess.named("target")) - set(guess.code.forward.parameters):
        if parts and guess.slot(name).origin == "guess":
            as_rows(run.inputs[name], parts[0])  # the forward never sees it, but it must fit
    return parts


class Probe:
    """One generic point of a guess: the layer's parameters, and its native slopes there."""

    def __init__(self, guess: Guess) -> None:
        self.guess, self.binding = guess, guess.binding
        self.values = guess.sample()  # the inputs, and then the held arrays too
        self.inputs = [name for name in self.values if _is_real_input(guess.flat[name])]
        self.places: dict[str, tuple[Path, ...]] = {}  # where the object holds each array
        self.held: list[str] = []  # those that are no input, and that the output depends on
        self.lasting: set[Path] = set()  # the places of all arrays that a forward leaves alone
        self.tables: set[str] = set()  # the held arrays that are worked out, not drawn or filled
        self.holds_float32 = False
        self._moved: dict[tuple[str, float], Instance] = {}
        if guess.code.owner is not None and not guess.code.variables:
            self._find_parameters()
        self.centre = self.run()

    def run(self, values: dict[str, Any] | None = None, rate: float = ORDINARY_RATE) -> Instance:
        values = copies(self.values | (values or {}))
        run = Instance(self.binding, {name: values[name] for name in self.guess.flat}, rate)
        run.forward(copies(run.inputs), {self.places[name]: values[name] for name in self.held}, 0)
        return run

    def is_repeatable(self) -> bool:
        return same(_parts(self.centre), _parts(self.run()))

    def is_changed_by(self, variant: Guess) -> bool:
        """Whether the forward gives another output, from the same parameters."""
        if not runs(variant):
            return False
        # In eval mode it may make its running statistics from the first input that it sees.
        warm_ups = 2 if self.held and variant.training is False else self.binding.warm_ups
        try:
            run = Instance(replace(variant.binding, warm_ups=warm_ups), variant.sample())
            run.forward(run.inputs, {self.places[n]: self.values[n] for n in self.held}, 0)
        except Exception:  # the parameters no longer fit
            return True
        holds_more = _array_paths(run) > _array_paths(self.centre)  # such as a bias, still zero
        return holds_more or not same(_parts(run), _parts(self.centre))

    def agrees(self, name: str, gradient: Any, call: BackwardCall, dy: list[Array]) -> bool:
        """Whether this is about the gradient of `name`."""
        if np.shape(gradient) != self.values[name].shape:
            return False
        step = self._step
        ahead, behind = (outputs_of(call, self._move(name, h)) for h in (step, -step))
        changes = [u * (np.float64(a) - b) for u, a, b in zip(dy, ahead, behind)]
        slope = sum(map(np.sum, changes)) / (2 * step)
        terms = gradient * self._direction(name)
        noise = 1e-8 * sum(np.abs(a).sum() for a in ahead)
        allowance = ALLOWANCES[step] * (abs(slope) + np.linalg.norm(np.ravel(terms))) + noise
        return bool(abs(terms.sum() - slope) <= allowance)

    @functools.cached_property
    def _step(self) -> float:
        """A float64 forward is all but straight over the fine step."""
        for name in self.held[:1] + self.guess.named("data")[:1]:
            if name in self.held + self.inputs:
                runs = (self._move(name, FINE), self.centre, self._move(name, -FINE))
                ahead, centre, behind = (_parts(run)[0] for run in runs)
                bend = np.abs(ahead - 2 * centre + behind).max()
                if centre.dtype != np.float64 or bend > 1e-9 * np.abs(centre).max():
                    return COARSE
        return FINE

    def _move(self, name: str, step: float) -> Instance:
        if (name, step) not in self._moved:
            moved = self.values[name] + step * self._direction(name)
            self._moved[name, step] = self.run({name: np.asarray(moved, self.values[name].dtype)})
        return self._moved[name, step]

    def _direction(self, name: str) -> Array:
        value, declaration = self.values[name], self.guess.flat.get(name)
        direction = signed(value.shape, len(name)) / 2
        return (
            declaration.tangent(direction, value) if isinstance(declaration, Floats) else direction
        )

    def _find_parameters(self) -> None:
        """Find the parameters by behaviour: they outlast a forward, and its output needs them."""
        is_in_use = self.guess.code.upkeep is not None
        lasting = self._lasting(self.binding) if is_in_use else None
        lasting = lasting or self._lasting(replace(self.binding, warm_ups=2))
        if lasting is None:
            lasting = self._lasting(self.binding) or {}
        self.lasting = {path for paths in lasting for path in paths}
        as_built = Instance(self.binding, self.values).holder
        created_late = []
        for paths, value in lasting.items():
            name = self._input_equal_to(value) or self._fresh_name(paths[0])
            self.places[name] = (*self.places.get(name, ()), *paths)
            if name not in self.values:
                self.held.append(name)
                self.tables |= {name} if 2 < len(np.unique(value)) < value.size else set()
                self.holds_float32 |= value.dtype == np.float32
                # Shifted, since zeros or ones would hide what the other arrays do.
                self.values[name] = np.asarray(
                    value + np.abs(signed(value.shape, 0) / 2) * _scale(value)
                )
                if not np.array_equal(state.get(as_built, paths[0]), value):
                    created_late.append(name)
        self.binding = replace(self.binding, warm_ups=self._warm_ups() if created_late else 0)
        centre = _parts(self.run())
        self.held = [n for n in self.held if not same(centre, _parts(self._move(n, 0.01)))]
        if not set(self.held) & set(created_late):
            self.binding = replace(self.binding, warm_ups=0)
        self.places = {n: p for n, p in self.places.items() if n in self.held + self.inputs}
        self._moved.clear()

    def _warm_ups(self) -> int:
        """It takes two to see what a forward adds to a tape, and so to rewind it."""
        runs = (Instance(replace(self.binding, warm_ups=count), self.values) for count in (1, 2))
        once, rewound = (state.extents(run.holder) for run in runs)
        return 1 if once == rewound else 2

    def _lasting(self, binding: Binding) -> dict[tuple[Path, ...], Array] | None:
        """The held arrays that a forward leaves as they are. None if it cannot be warmed up."""
        try:
            run = Instance(binding, self.values)
        except Exception:
            return None
        places, before = defaultdict(list), {}
        for path, value in state.walk(run.holder).items():
            is_array = isinstance(value, np.ndarray) and is_float_array(value)
            if is_array or self._learns(path, value):
                key = id(value) if is_array else path
                places[key].append(path)
                before[key] = np.array(value, getattr(value, "dtype", float))
        run.forward(copies(run.inputs), {}, 0)
        return {
            tuple(paths): before[key]
            for key, paths in places.items()
            if np.array_equal(state.get(run.holder, paths[0]), before[key]) and before[key].size
        }

    def _learns(self, path: Path, value: Any) -> bool:
        """Whether a plain number is a parameter: the code steps it, or names its gradient."""
        if not isinstance(value, int | float) or not path or not isinstance(path[-1], str):
            return False
        name = re.escape(path[-1])
        is_named = re.search(rf"\b((d|grad)_?{name}|{name}_grad\w*)\b", self.guess.code.source)
        is_stepped = re.search(rf"\.{name} (-=|= self\.{name} -) .*\*", self.guess.code.source)
        return bool(is_named or is_stepped) and not isinstance(value, bool)

    def _input_equal_to(self, value: Array) -> str | None:
        """The array may have been handed to the constructor."""
        equal = (name for name in self.inputs if np.array_equal(self.values[name], value))
        return next((name for name in equal if name not in self.guess.code.forward.required), None)

    def _fresh_name(self, path: Path) -> str:
        short = tuple(key for key in path if key not in names.PARAMETER_STORE)
        spellings = [label(short), label(path), label(("self", *path))]
        return next(
            name for name in spellings if name[:1].isidentifier() and name not in self.values
        )


def _array_paths(run: Instance) -> set[Path]:
    return {path for path, value in state.walk(run.holder).items() if is_float_array(value)}


def _scale(value: Array) -> np.float64:
    return np.float64(min(0.3, 2 / max(value.shape, default=1)))


def _is_real_input(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and is_float_array(value)
    return is_array or isinstance(value, Floats) or getattr(value, "differentiable", False)


def _parts(run: Instance) -> list[Array]:
    result = run.stored_output() if run.result is None else run.result
    position = run.binding.code.loss_position
    if position is not None and isinstance(result, tuple | list):
        result = result[position]
    elif isinstance(result, tuple) and len(result) > 1:
        result = result[:-1]  # which may be a cache
    return [np.asarray(part) for part in flat_outputs(result).values()]
