"""The layers that a module holds."""

import difflib
import functools
import inspect
import symtable
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from gradcheck.discover.loading import load
from gradcheck.discover.operations import is_tensor_class, operations
from gradcheck.discover.pairs import pairs
from gradcheck.discover.sources import Source
from gradcheck.errors import UsageError
from gradcheck.layers import names
from gradcheck.layers.detect import is_framework_layer
from gradcheck.layers.numpy.code import is_abstract, of_object
from gradcheck.layers.source import names_used
from gradcheck.model.spec import Spec
from gradcheck.model.trees import children


@dataclass(frozen=True)
class Found:
    name: str  # "dotted.module:Name"
    spec: Spec


def find(source: Source) -> list[Found]:
    """Import one module and list its layers: its Specs, then what they leave uncovered."""
    module = load(source)
    specs = _requested(module, source) if source.attribute else _defined_in(module)
    named = {f"{source.label}:{name}": spec for name, spec in specs.items()}
    return [Found(name, replace(spec, name=name)) for name, spec in named.items()]


def _defined_in(module: ModuleType) -> dict[str, Spec]:
    namespace = dict(vars(module))
    imported = _imported_names(module)
    explicit = _named(_explicit({k: v for k, v in namespace.items() if k not in imported}))
    covered = {id(part) for spec in explicit.values() for part in _reached_by(spec)}
    implicit = {}
    for name, spec in _implicit(namespace):
        parts = [part for part in (spec.forward, spec.backward) if part is not None]
        is_own = getattr(parts[-1], "__module__", None) == module.__name__
        if not inspect.isclass(parts[-1]) and not inspect.isroutine(parts[-1]):
            is_own = name not in imported  # a framework's object, which reports its class's module
        if is_own and name not in explicit and not any(id(part) in covered for part in parts):
            implicit[name] = spec
            covered.add(id(parts[-1]))  # so that an alias is not listed again
    return explicit | implicit


def _requested(module: ModuleType, source: Source) -> dict[str, Spec]:
    """A layer that is asked for by name may also be an import, an instance or a base class."""
    wanted, namespace = source.attribute or "", dict(vars(module))
    target = namespace.get(wanted)
    listed = _defined_in(module)
    if wanted in listed:
        return {wanted: listed[wanted]}
    if specs := _named(_explicit({wanted: target})):
        return specs
    for name, spec in _implicit(namespace):
        if wanted in (name, name.replace("_forward", "")) or (target and target is spec.backward):
            return {name: spec}
    if target is not None and of_object(target):
        return {wanted: Spec(target)}
    choices = difflib.get_close_matches(wanted, listed, n=5, cutoff=0)
    remedy = f"Closest: {', '.join(choices)}." if choices else "It holds none; write a Spec."
    raise UsageError(f"{source.label} has no layer named {wanted!r}. {remedy}")


def _explicit(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Spec]]:
    """Specs, on their own or in a list or dict."""
    for name, value in namespace.items():
        if isinstance(value, Spec):
            yield name, value
    for name, value in namespace.items():
        if not name.startswith("__"):
            items = children(value, name) if type(value) in (list, tuple, dict) else ()
            yield from ((path, item) for _, path, item in items if isinstance(item, Spec))


def _named(specs: Iterator[tuple[str, Spec]]) -> dict[str, Spec]:
    """Each Spec once, under its own name unless another has taken that."""
    named: dict[str, Spec] = {}
    seen = set()
    for variable, spec in specs:
        if spec not in seen:
            seen.add(spec)
            name = spec.name or variable
            named[f"{variable}.{name}" if name in named else name] = spec
    return named


def _implicit(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Spec]]:
    for name, value in namespace.items():
        if is_framework_layer(value):
            yield name, Spec(value)
        elif inspect.isclass(value):
            yield from _in_class(name, value)
    for name, forward, backward in pairs(namespace):
        yield name, Spec(forward, backward)


def _in_class(name: str, kind: type) -> Iterator[tuple[str, Spec]]:
    if is_tensor_class(kind):
        yield from ((f"{name}.{method}", spec) for method, spec in operations(kind))
        return
    if found := of_object(kind):
        if not is_abstract(found):
            yield name, Spec(kind)
        return
    # A class may be a mere namespace for functions.
    static = {k: v.__func__ for k, v in vars(kind).items() if isinstance(v, staticmethod)}
    for method, forward, backward in pairs(static):
        if method not in names.FORWARD:
            yield f"{name}.{method}", Spec(forward, backward)


def _reached_by(spec: Spec) -> list[Any]:
    """The functions and classes that a Spec wraps, through any glue."""
    reached = [spec.forward, spec.backward, spec.reference]
    seen = set(map(id, reached))
    for part in reached:
        for child in _refers_to(part):
            if id(child) not in seen and (callable(child) or of_object(child)):
                seen.add(id(child))
                reached.append(child)
    return [part for part in reached if part is not None]


def _refers_to(part: Any) -> list[Any]:
    if isinstance(part, functools.partial):
        return [part.func]
    if inspect.ismethod(part):
        return [part.__self__]
    if inspect.isfunction(part):
        bound = inspect.getclosurevars(part).nonlocals.values()
        return [*bound, *map(part.__globals__.get, names_used(part))]
    return [] if inspect.isclass(part) else [type(part)]


def _imported_names(module: ModuleType) -> set[str]:
    """A Spec does not know where it was made, but the source says which names are imports."""
    try:
        symbols = symtable.symtable(inspect.getsource(module), "", "exec").get_symbols()
    except (OSError, TypeError):
        return set()
    return {s.get_name() for s in symbols if s.is_imported() and not s.is_assigned()}
