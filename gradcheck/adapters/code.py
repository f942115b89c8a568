"""The little that is read from a layer's source, where there is any."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any


def source(function: Any) -> str:
    """The code of a function, without comments or docstring."""
    return "\n".join(map(ast.unparse, _body(function)))


def returned_names(function: Any) -> tuple[str, ...]:
    """("loss", "dx") for a function whose last return is `return loss, dx`."""
    returns = [
        node.value
        for statement in _body(function)
        for node in ast.walk(statement)
        if isinstance(node, ast.Return) and node.value
    ]
    if not returns:
        return ()
    last = max(returns, key=lambda node: node.lineno)
    parts = last.elts if isinstance(last, ast.Tuple | ast.List) else [last]
    return tuple(getattr(part, "id", getattr(part, "attr", "")) for part in parts)


def is_stub(function: Any) -> bool:
    """Whether all that it does is pass or raise."""
    body = _body(function)
    is_empty = bool(body) and all(isinstance(node, ast.Pass | ast.Raise) for node in body)
    return is_empty or getattr(function, "__isabstractmethod__", False)


def names_used(function: Any) -> Iterator[str]:
    """The globals and attributes that a function mentions."""
    codes = [getattr(inspect.unwrap(function), "__code__", None)]
    for code in codes:
        if isinstance(code, CodeType):
            yield from code.co_names
            codes.extend(code.co_consts)


def _body(function: Any) -> list[ast.stmt]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return _parse(code) if isinstance(code, CodeType) else []


@functools.lru_cache(maxsize=1024)
def _parse(code: CodeType) -> list[ast.stmt]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda within a longer statement
        return []
    if not isinstance(definition, ast.FunctionDef):
        return [definition]
    is_text = lambda node: isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)  # noqa: E731
    return [node for node in definition.body if not is_text(node)] or [ast.Pass()]
