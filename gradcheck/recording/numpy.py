"""The calls of NumPy layers: pairs of methods or functions, found as their modules are imported."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any

from gradcheck.discover.operations import is_tensor_class
from gradcheck.discover.pairs import class_pairs, pairs
from gradcheck.layers import names
from gradcheck.layers.detect import maker_of
from gradcheck.layers.numpy.code import is_abstract, of_functions, of_object
from gradcheck.layers.numpy.conventions import convention_of
from gradcheck.layers.numpy.formulas import FORMULAS, Pairs, rows_of, spelt_by
from gradcheck.layers.numpy.methods import methods
from gradcheck.model.running import IS_CHECKING
from gradcheck.model.spec import Spec
from gradcheck.recording.pairs import Pair
from gradcheck.recording.recorder import Recorder
from gradcheck.recording.sightings import sighting_of

__tracebackhide__ = True
UPKEEP = (names.RESET, names.UPDATE, names.PARAMETER_GRADIENTS)
Role = Callable[..., Any]  # a method of a Pair, which makes the call


class Observer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        # What each function is to its layers: by the function, and then by the class of `self`.
        self._roles: dict[Any, dict[type | None, dict[Any, Role]]] = {}
        self._pairs: dict[Any, Pair] = {}
        self._members: dict[type, list[Any]] = {}  # of each layer's class, when it was searched
        self._modules: dict[int, tuple[Mapping[str, Any], list[Any]]] = {}  # and their functions
        self._open: list[Any] = []  # see `Pair`
        for kind in _all_classes() if recorder.is_whole else ():
            with suppress(Exception):
                self._search_class(kind)

    def search(self, namespace: Mapping[str, Any]) -> None:
        module = str(namespace.get("__name__", "__main__"))
        if not self.recorder.is_wanted(module):
            return
        self._search_functions(namespace)
        for value in list(namespace.values()):
            if issubclass(type(value), type) and type(value.__module__) is str:
                self._search_class(value)
        if module == "__main__":  # which may have replaced a part of some layer
            for kind in list(self._members):
                self._search_class(kind)
            for other, _ in list(self._modules.values()):
                self._search_functions(other)

    def _search_functions(self, namespace: Mapping[str, Any]) -> None:
        functions = {k: v for k, v in list(namespace.items()) if type(v) is FunctionType}
        known = self._modules.get(id(namespace))
        if (known and known[1] == list(functions.values())) or _compiles(namespace):
            return
        for name, forward, backward in pairs(functions, self.recorder.pairs):
            self._modules[id(namespace)] = namespace, list(functions.values())
            self._add(Spec(forward, backward), backward or forward, name, None)

    def _search_class(self, kind: type) -> None:
        if kind in self._members:
            if self._members[kind] == _members(kind):
                return
        elif not (
            _may_be_layer(kind, self.recorder.pairs) and self.recorder.is_wanted(kind.__module__)
        ):
            return
        self._members[kind] = _members(kind)
        if maker_of(kind) or is_tensor_class(kind):
            return
        if (code := of_object(kind)) and not is_abstract(code):
            self._add(Spec(kind), kind, "", kind)
        for name, forward, backward in class_pairs(kind, self.recorder.pairs):
            label = f"{kind.__qualname__.replace('<locals>.', '')}.{name}"
            self._add(Spec(forward, backward), kind, label, getattr(forward, "__self__", None))

    def _add(self, spec: Spec, named: Any, name: str, kind: type | None) -> None:
        code = (
            of_object(kind) if kind is spec.forward else of_functions(spec.forward, spec.backward)
        )
        assert code is not None
        sighting = sighting_of(self.recorder, spec, named, code.backward.function, "numpy", name)
        if sighting is None:
            return
        sighting.spec = spec
        pair = self._pairs.setdefault((sighting, kind), Pair(self.recorder, sighting, self._open))
        pair.code = code
        is_layer = kind and kind is spec.forward
        upkeep = [m for group in UPKEEP for m in methods(kind, group)] if kind and is_layer else []
        roles: list[tuple[Any, Role]] = [(m, partial(pair.upkeep, m.name)) for m in upkeep]
        is_joint = code.forward == code.backward
        roles += (
            [(code.forward, pair.both)]
            if is_joint
            else [(code.forward, pair.forward), (code.backward, pair.backward)]
        )
        for method, role in roles:
            function = getattr(method.function, "__func__", method.function)
            takes_self = method.takes_self or inspect.ismethod(method.function)
            by_class = self._roles.setdefault(function, {})
            by_class.setdefault(kind if takes_self else None, {})[sighting] = partial(
                role, takes_self
            )
            self.recorder.taps.add(function, partial(self._called, by_class))

    def _called(
        self, by_class: dict[type | None, dict[Any, Role]], call: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        if IS_CHECKING.get() and not self.recorder.cut:
            return call(*args, **kwargs)
        if (roles := by_class.get(None)) is None and args:
            kind = args[0] if isinstance(args[0], type) else type(args[0])
            if kind not in by_class:  # a class that was defined since, within a function
                with suppress(Exception):
                    self._search_class(kind)
            roles = by_class.setdefault(kind, {})
        for role in roles.values() if roles else ():
            call = partial(role, call)
        return call(*args, **kwargs)


def _all_classes() -> Iterator[type]:
    """Those that were defined within functions, so that no module holds them."""
    found: list[type] = [object]
    seen = {id(object)}
    for kind in found:
        heirs: list[type] = type.__subclasses__(kind)
        found += [heir for heir in heirs if id(heir) not in seen]
        seen.update(map(id, heirs))
        yield from [kind] * ("<locals>" in type.__getattribute__(kind, "__qualname__"))


def _members(kind: type) -> list[Any]:
    return [
        member for base in kind.__mro__[:-1] for member in vars(base).values() if callable(member)
    ]


def _may_be_layer(kind: type, own: Pairs) -> bool:
    """A quick look, since every class of every library comes by."""
    return any(_may_start_a_layer(name, own) for base in kind.__mro__[:-1] for name in vars(base))


@cache
def _may_start_a_layer(name: str, own: Pairs) -> bool:
    is_forward = name in names.FORWARD or (name in names.VALUE and name != "__call__")
    is_formula = bool(spelt_by((*FORMULAS, *rows_of(own)), name))
    return is_forward or is_formula or convention_of(name) is not None


def _compiles(namespace: Mapping[str, Any]) -> bool:
    """numba reads the bytecode of a function, so one that it may be given must keep its own."""
    return "numba" in sys.modules and any(
        str(
            value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
        ).startswith("numba")
        for value in namespace.values()
        if isinstance(value, ModuleType | FunctionType)
    )
