"""The layers that a module holds."""

import difflib
import inspect
import symtable
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, NamedTuple

from gradcheck.discover.loading import load
from gradcheck.discover.operations import is_tensor_class, operations
from gradcheck.discover.pairs import class_pairs, pairs
from gradcheck.discover.reach import runs_backward_of
from gradcheck.discover.sources import Source
from gradcheck.discover.unpaired import unpaired
from gradcheck.errors import UsageError
from gradcheck.layers import names
from gradcheck.layers.detect import is_framework_layer, maker_of
from gradcheck.layers.numpy.code import is_abstract, of_object
from gradcheck.layers.numpy.formulas import Pairs
from gradcheck.model.spec import Spec
from gradcheck.model.trees import children
from gradcheck.report import Report


@dataclass(frozen=True)
class Found:
    name: str  # "dotted.module:Name"
    spec: Spec
    notes: tuple[str, ...] = ()  # on what the Spec leaves out

    @property
    def is_automatic(self) -> bool:
        """Whether it is a torch module, which has no gradient of its own."""
        forward = self.spec.forward
        return maker_of(forward) == "torch" and hasattr(forward, "parameters")


class Contents(NamedTuple):
    layers: list[Found]  # the Specs, then what they leave uncovered
    unpaired: list[Report]  # an `inconclusive` for each backward that has no forward


def search(source: Source) -> Contents:
    """Import one module, and say what it holds."""
    module = load(source)
    specs = _defined_in(module, source.pairs)
    strays = unpaired(module, specs.values())
    if wanted := source.attribute:
        strays = {name: report for name, report in strays.items() if name == wanted}
        specs = {} if strays else _requested(module, source, specs)
    named = {f"{source.label}:{name}": spec for name, spec in specs.items()}
    return Contents(
        [Found(name, replace(spec, name=name)) for name, spec in named.items()],
        [replace(report, name=f"{source.label}:{name}") for name, report in strays.items()],
    )


def find(source: Source) -> list[Found]:
    """The layers of one module that can be run."""
    return search(source).layers


def _defined_in(module: ModuleType, own: Pairs) -> dict[str, Spec]:
    namespace = dict(vars(module))
    imported = _imported_names(module)
    explicit = _named(_explicit({k: v for k, v in namespace.items() if k not in imported}))
    is_covered = runs_backward_of(explicit.values())
    implicit, seen = {}, set()
    for name, spec in _implicit(namespace, own):
        holder = spec.backward or spec.forward  # of the backward
        # A method belongs to the class that it is bound to, which may have inherited it.
        home, key = (holder.__self__, holder) if inspect.ismethod(holder) else (holder, id(holder))
        is_own = getattr(home, "__module__", None) == module.__name__
        if not inspect.isclass(holder) and not inspect.isroutine(holder):
            is_own = name not in imported  # a framework's object, which reports its class's module
        if is_own and key not in seen and not is_covered(spec):
            implicit[f"{name}.backward" if name in explicit else name] = spec
            seen.add(key)  # so that an alias is not listed again
    return explicit | implicit


def _requested(module: ModuleType, source: Source, listed: Mapping[str, Spec]) -> dict[str, Spec]:
    """A layer that is asked for by name may also be an import, an instance or a base class."""
    wanted, namespace = source.attribute or "", dict(vars(module))
    target = namespace.get(wanted)
    if wanted in listed:
        return {wanted: listed[wanted]}
    if specs := _named(_explicit({wanted: target})):
        return specs
    for name, spec in _implicit(namespace, source.pairs):
        if wanted in (name, name.replace("_forward", "")) or (target and target is spec.backward):
            return {name: spec}
    if target is not None and of_object(target):
        return {wanted: Spec(target)}
    if parts := {name: spec for name, spec in listed.items() if name.startswith(f"{wanted}.")}:
        return parts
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


def _implicit(namespace: Mapping[str, Any], own: Pairs) -> Iterator[tuple[str, Spec]]:
    for name, value in namespace.items():
        if is_framework_layer(value):
            yield name, Spec(value)
        elif inspect.isclass(value):
            yield from _in_class(name, value, own)
    for name, forward, backward in pairs(namespace, own):
        yield name, Spec(forward, backward)


def _in_class(name: str, kind: type, own: Pairs) -> Iterator[tuple[str, Spec]]:
    if is_tensor_class(kind):
        yield from ((f"{name}.{method}", spec) for method, spec in operations(kind))
        return
    if (found := of_object(kind)) and not is_abstract(found):
        yield name, Spec(kind)
    for method, forward, backward in class_pairs(kind, own):
        is_on_tensors = inspect.ismethod(forward) and maker_of(kind)
        if (method not in names.FORWARD or inspect.ismethod(forward)) and not is_on_tensors:
            yield f"{name}.{method}", Spec(forward, backward)


def _imported_names(module: ModuleType) -> set[str]:
    """A Spec does not know where it was made, but the source says which names are imports."""
    try:
        symbols = symtable.symtable(inspect.getsource(module), "", "exec").get_symbols()
    except (OSError, TypeError):
        return set()
    return {s.get_name() for s in symbols if s.is_imported() and not s.is_assigned()}
