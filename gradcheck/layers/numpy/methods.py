"""Finding a class's methods by what they are called."""

import inspect
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.names import Names
from gradcheck.layers.numpy.conventions import may_take_upstream
from gradcheck.layers.numpy.formulas import Pairs, formula_of, function_spellings, rows_of, spelt_by
from gradcheck.layers.signature import Method
from gradcheck.layers.source import is_stub, returned_names


def methods(kind: type, wanted: Names) -> list[Method]:
    """The implemented methods with such a name: the public ones first, then the likeliest."""
    found = [
        Method.on(kind, name)
        for name in dir(kind)
        if name in wanted and inspect.isroutine(function := getattr(kind, name, None))
        if not is_stub(function) and (name == "__call__" or not name.startswith("__"))
    ]
    return sorted(found, key=lambda method: (_is_private(method.name), wanted.rank(method.name)))


def derivative_methods(kind: type, own: Pairs = ()) -> Iterator[tuple[Method, Method]]:
    """Each method that has a derivative beside it, and that derivative. `own` go by name alone."""
    stated = {name for pair in own for name in pair}
    written = {
        names.snake(name): name
        for name in dir(kind)
        if name in stated or not _is_private(name)
        if type(inspect.getattr_static(kind, name, None))
        in (FunctionType, staticmethod, classmethod)
    }
    for name in written.values():
        spellings = function_spellings(name, own, may_lead=False)
        others = (written[each] for each in spellings if written.get(each, name) != name)
        for function, derivative in ((Method.on(kind, n), Method.on(kind, name)) for n in others):
            is_stated = names.snake(function.name) in spelt_by(rows_of(own), name)
            if is_stated or mirrors(function, derivative):
                if not (is_stub(function.function) or is_stub(derivative.function)):
                    yield function, derivative
                break


def mirrors(function: Method, derivative: Method) -> bool:
    """Whether the derivative takes the function's own arguments, and neither dy nor its output."""
    theirs, own = function.required, derivative.required
    roles = (names.UPSTREAM, names.CACHE, names.OUTPUT)
    is_other = any(name in role for name in own if name not in theirs for role in roles)
    row = formula_of(function.name, derivative.name)
    last = "".join(returned_names(derivative.function)[1:])
    if row and row.gives_both and row.is_shared and last not in names.CURVATURE:
        return False
    takes_rest = any(p.kind is p.VAR_POSITIONAL for p in derivative.listed)
    takes_all = len(own) == len(theirs) or (takes_rest and len(own) < len(theirs))
    return bool(own) and takes_all and not (is_other or may_take_upstream(derivative.name))


def methods_of(kind: type, forward: str, backward: str) -> tuple[Callable[..., Any], ...]:
    """Two methods of a class, for a Spec whose objects are to be built as for the class itself.

    As in `Spec(*methods_of(Link, "inverse", "inverse_deriv"))`.
    """
    if not isinstance(kind, type):
        raise UsageError(f"{kind!r} is no class. For an instance, pass its two bound methods.")
    found = {name: getattr(kind, str(name), None) for name in (forward, backward)}
    for name in (name for name, method in found.items() if not inspect.isroutine(method)):
        raise UsageError(f"{kind.__name__} has no method named {name!r}. Check the spelling.")
    pair: list[Any] = [found[forward], found[backward]]
    return tuple(MethodType(getattr(f, "__func__", f), kind) for f in pair)


def bound(kind: type, method: Any) -> Method:
    """The class may hold it under another name than its own, as an alias or behind a decorator."""
    held = (
        (name, inspect.getattr_static(kind, name, None)) for name in (method.__name__, *dir(kind))
    )
    function = getattr(method, "__func__", None)
    named = (name for name, each in held if getattr(each, "__func__", each) is function)
    return Method.on(kind, next(named, method.__name__))


def _is_private(name: str) -> bool:
    return name.startswith("_") and name != "__call__"


def setup_methods(code: Code) -> list[Method]:
    """Those by which a network would tell a layer its input shape, and then initialise it."""
    if not code.builders:
        return []
    is_told = any(name in names.INPUT_SHAPE for name in code.builders[0].parameters)
    setters = [] if is_told else methods(code.kind, names.SHAPE_SETTER)[:1]
    return setters + [m for m in methods(code.kind, names.INITIALISER) if m.name[0] != "_"]
