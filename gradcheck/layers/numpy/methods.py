"""Finding a class's methods by what they are called."""

import inspect

from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.names import Names
from gradcheck.layers.signature import Method
from gradcheck.layers.source import is_stub


def methods(kind: type, wanted: Names) -> list[Method]:
    """The implemented methods with such a name: the public ones first, then the likeliest."""
    found = [
        Method.on(kind, name)
        for name in dir(kind)
        if name in wanted and inspect.isroutine(function := getattr(kind, name, None))
        if not is_stub(function) and (name == "__call__" or not name.startswith("__"))
    ]
    return sorted(found, key=lambda method: (_is_private(method.name), wanted.rank(method.name)))


def _is_private(name: str) -> bool:
    return name.startswith("_") and name != "__call__"


def setup_methods(code: Code) -> list[Method]:
    """Those by which a network would tell a layer its input shape, and then initialise it."""
    if not code.builders:
        return []
    is_told = any(name in names.INPUT_SHAPE for name in code.builders[0].parameters)
    setters = [] if is_told else methods(code.kind, names.SHAPE_SETTER)[:1]
    return setters + [m for m in methods(code.kind, names.INITIALISER) if m.name[0] != "_"]
