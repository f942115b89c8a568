"""Which of a module's functions and classes a Spec runs, through any glue."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from gradcheck.layers.detect import is_framework_layer
from gradcheck.layers.numpy.code import of_object
from gradcheck.layers.source import names_used
from gradcheck.model.spec import Spec


def runs_backward_of(specs: Iterable[Spec]) -> Callable[[Spec], bool]:
    """A test for the layers that these Specs stand for. To call a forward is not enough."""
    reaches = [_Reach(spec) for spec in specs]
    return lambda layer: any(reach.includes(layer) for reach in reaches)


def reached_from(parts: Iterable[Any], refers_to: Callable[[Any], list[Any]]) -> list[Any]:
    reached = [part for part in parts if part is not None]
    seen = set(map(id, reached))
    for part in reached:
        for child in refers_to(part):
            if id(child) not in seen and (callable(child) or of_object(child)):
                seen.add(id(child))
                reached.append(child)
    return reached


def used_by(part: Any) -> list[Any]:
    """What a function mentions, or what an object wraps."""
    if isinstance(part, functools.partial):
        return [part.func]
    if inspect.ismethod(part):
        return [part.__self__]
    if inspect.isfunction(part):
        function = inspect.unwrap(part)
        bound = inspect.getclosurevars(part).nonlocals.values()
        return [*bound, *map(getattr(function, "__globals__", {}).get, names_used(part))]
    return [] if inspect.isclass(part) else [type(part)]


class _Reach:
    def __init__(self, spec: Spec) -> None:
        # With no backward of its own, a Spec runs whichever its forward brings along.
        self.is_whole = spec.backward is None
        rules = [spec.backward or spec.forward, spec.double_backward]
        backward = reached_from(rules, used_by)
        self.by_backward = set(map(id, backward))
        self.by_either = self.by_backward | set(map(id, reached_from([spec.forward], used_by)))
        routines = list(filter(inspect.isroutine, backward))
        self.calls = {name for f in routines for name in (f.__name__, *names_used(f))}

    def includes(self, layer: Spec) -> bool:
        if inspect.ismethod(function := layer.backward or layer.forward):
            return id(function.__self__) in self.by_either and function.__name__ in self.calls
        if inspect.isroutine(function):
            return id(function) in self.by_backward
        code = None if is_framework_layer(layer.forward) else of_object(layer.forward)
        method = code.backward.name if code else "backward"
        return id(layer.forward) in self.by_either and (self.is_whole or method in self.calls)
