"""The methods that training calls between one step of a NumPy object and the next."""

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from gradcheck.layers import names
from gradcheck.layers.binding import Binding, Code
from gradcheck.layers.numpy.methods import methods
from gradcheck.layers.signature import Method
from gradcheck.layers.source import names_used, source_of


def updaters(binding: Binding) -> list[Method]:
    """The methods that may change the parameters and something else too, the likeliest first."""
    code = binding.code
    parameters = {str(path[0]) for paths in binding.held.values() for path in paths}
    parameters |= set(binding.gradients) - set(code.forward.parameters)
    others = _other_methods(code)
    found = [method for method in methods(code.kind, names.UPDATE) if method in others]
    found += [method for method in others if _assigned(method.function) & parameters]
    return [
        method
        for method in filter(code.may_call, found)
        if _assigned(method.function) - parameters
        or _makes_a_call(method.function)
        or not source_of(method.function)
    ]


def can_clear(code: Code, attribute: str) -> bool:
    """Whether some other method has to do with this attribute, and so may be what empties it."""
    return any(attribute in names_used(method.function) for method in _other_methods(code))


def _other_methods(code: Code) -> list[Method]:
    """Those that no forward or backward of ours starts with."""
    called = {method.name for method in (code.forward, code.backward, *code.setup)}
    return [
        Method.on(code.kind, name)
        for name, _ in inspect.getmembers(code.kind, inspect.isfunction)
        if not name.startswith("_") and name not in called
    ]


def _assigned(function: Any) -> set[str]:
    """The attributes that it assigns to, or into."""
    targets = (
        n for n in _nodes(function) if isinstance(getattr(n, "ctx", None), ast.Store | ast.Del)
    )
    return {n.attr for target in targets for n in ast.walk(target) if isinstance(n, ast.Attribute)}


def _makes_a_call(function: Any) -> bool:
    return any(isinstance(node, ast.Call) for node in _nodes(function))


def _nodes(function: Any) -> Iterator[ast.AST]:
    return ast.walk(ast.parse(source_of(function)))
