"""Which of the arrays that a backward leaves behind is the gradient of what.

Names come first and then position, so that two swapped gradients are a fault and no new reading.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradcheck.infer.backward.probe import Probe
from gradcheck.layers import names
from gradcheck.layers.signature import Method
from gradcheck.layers.source import returned_names
from gradcheck.model.trees import Path


@dataclass
class Pairing:
    probe: Probe
    written: Mapping[Path, Any]  # what the backward returned, stored, handed on or stepped by
    untouched: Mapping[Path, Any]  # what it left as it was, such as a gradient that it forgot
    agrees: Callable[[str, Any], bool]
    shape: Callable[[str, Any], tuple[int, ...]]  # of the gradient that an array would give
    pairs: dict[str, Path] = field(default_factory=dict)

    def solve(self) -> dict[str, Path]:
        self._by_name()
        self._by_position()
        self._by_behaviour()
        self._by_shape()
        return {name: self.pairs[name] for name in self._wanted if name in self.pairs}

    def value(self, path: Path) -> Any:
        return self.written[path] if path in self.written else self.untouched[path]

    @property
    def returned(self) -> list[Path]:
        return [path for path in self.written if path[0] == "returned"]

    @property
    def _wanted(self) -> list[str]:
        """A target has a gradient only where the backward returns several."""
        guess, probe = self.probe.guess, self.probe
        inputs = [n for n in probe.inputs if guess.role(n) != "target" or self.returned[1:]]
        return inputs + probe.held

    def _open(self) -> list[str]:
        return [name for name in self._wanted if name not in self.pairs]

    def _free(self) -> list[Path]:
        taken = [id(self.value(path)) for path in self.pairs.values() if path[0] != "returned"]
        free = [path for path in self.written if path not in self.pairs.values()]
        return [
            path for path in free if path[0] == "returned" or id(self.written[path]) not in taken
        ]

    def _by_name(self) -> None:
        for name in self._open():
            places = self.probe.places.get(name, ())
            spellings = places if name in self.probe.held else (*places, (name,))
            wanted = set(map(names.stem, spellings))
            offered = [*self._offered_for(name), *(self.untouched if places else ())]
            matches = [path for path in offered if self._is_named(path, wanted, places)]
            right = [
                path for path in matches if matches[1:] and self.agrees(name, self.value(path))
            ]
            self._take(name, next(iter(right or matches), None))

    def _is_named(self, path: Path, wanted: set[str], places: tuple[Path, ...]) -> bool:
        where, rest = path[0], path[1:]
        if where in ("step", "optimizer"):
            return rest[0] in places
        if where == "held":
            return (
                names.is_gradient(rest) and rest not in places and bool(names.stems(rest) & wanted)
            )
        code = self.probe.guess.code
        method = code.follow_up if where == "follow_up" and code.follow_up else code.backward
        stems = names.stems(_spelled(rest, method))
        if rest and isinstance(rest[-1], str):
            stems |= names.stems(rest[-1:])
        is_ending = any(len(stem) > 3 and name.endswith(stem) for stem in stems for name in wanted)
        return is_ending or bool(stems & wanted - {""})

    def _by_position(self) -> None:
        inputs = [name for name in self._open() if name in self.probe.inputs]
        untargeted = [name for name in inputs if self.probe.guess.role(name) != "target"]
        returned = [path for path in self._free() if path[0] == "returned"]
        for order in (untargeted, inputs):
            fits = all(self._fits(name, path) for name, path in zip(order, returned))
            if len(order) == len(returned) > 1 and fits:
                self.pairs.update(zip(order, returned))
                return

    def _by_behaviour(self) -> None:
        for name in self._open():
            if name in self.probe.held or self.probe.guess.role(name) != "target":
                offered = [path for path in self._offered_for(name) if np.any(self.written[path])]
                self._take(
                    name, next((p for p in offered if self.agrees(name, self.written[p])), None)
                )

    def _by_shape(self) -> None:
        """What is left is wrong if it is a gradient at all, so it must look like one."""
        for name in sorted(self._open(), key=self._priority):
            offered = [
                p for p in self._offered_for(name) if p[0] != "held" or names.is_gradient(p[1:])
            ]
            if name not in self.probe.held and self.probe.held:
                offered = [path for path in offered if path[0] == "returned"]
            self._take(name, next((path for path in offered if self._fits(name, path)), None))
        returned = [path for path in self._free() if path[0] == "returned"]
        inputs = [n for n in self._open() if n in self.probe.inputs and self._priority(n) < 3]
        if len(returned) == len(inputs) == 1 and np.ndim(self.written[returned[0]]):
            self.pairs[inputs[0]] = returned[0]  # of the wrong shape

    def _priority(self, name: str) -> int:
        """A loss of weights and data is differentiated for the weights; a layer, for its data."""
        role = "weight" if name in self.probe.held else self.probe.guess.role(name)
        is_loss = bool(self.probe.guess.named("target"))
        return {"weight": 0 if is_loss else 2, "target": 3}.get(role, 1)

    def _offered_for(self, name: str) -> list[Path]:
        """What it returns is what the layer before it gets, whatever it keeps besides."""
        may_be_kept = name in self.probe.places or not self.returned
        if name in self.probe.tables and len(self.returned) == 1:
            return [path for path in self._free() if path[0] != "returned"]
        return [path for path in self._free() if may_be_kept or path[0] == "returned"]

    def _fits(self, name: str, path: Path) -> bool:
        return bool(self.shape(name, self.written[path]) == self.probe.values[name].shape)

    def _take(self, name: str, path: Path | None) -> None:
        if path is not None:
            self.pairs[name] = path


def _spelled(path: Path, method: Method) -> Path:
    """The path below what was returned, with the variable's name in place of its position."""
    variables = returned_names(method.function)
    if len(variables) == 1:
        return (variables[0], *path)
    is_known = path and isinstance(path[0], int) and path[0] < len(variables)
    return (variables[path[0]] or "_", *path[1:]) if is_known else ()
