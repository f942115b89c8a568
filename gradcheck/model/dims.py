"""Shape strings such as "batch 3 2*n", and the sizes of their axes."""

import ast
import functools
import keyword
import operator
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

from gradcheck.errors import UsageError

__tracebackhide__ = True  # for pytest, a malformed declaration lies in the user's line

Size: TypeAlias = int | tuple[int | str | None, int | str | None]

OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


def parse_dims(dims: str) -> tuple[str, ...]:
    if not isinstance(dims, str):
        raise UsageError(f'The shape {dims!r} is not a string. Name its axes, as in "batch n 3".')
    axes_in(dims.split())
    return tuple(dims.split())


def axes_in(terms: Iterable[str]) -> list[str]:
    """The axis names that these terms use, in order of first use."""
    return list(dict.fromkeys(axis for term in terms for axis in _names(term)))


def length(term: str, sizes: Mapping[str, int]) -> int:
    return sizes[term] if term in sizes else _evaluate(_parse(term), sizes)


def validate_sizes(sizes: Mapping[str, Size]) -> None:
    if not isinstance(sizes, Mapping):
        raise UsageError(f'sizes={sizes!r} is no mapping. Write sizes={{"n": 3}}.')
    for axis, size in sizes.items():
        ends = _ends(size)
        valid = len(ends) == 2 and all(
            end is None or isinstance(end, str) or (isinstance(end, int) and end >= 0)
            for end in ends
        )
        if not valid or (
            isinstance(ends[0], int) and isinstance(ends[1], int) and ends[0] > ends[1]
        ):
            raise UsageError(
                f"sizes[{axis!r}] is {size!r}. Give a length such as 3, or a (least, most) pair "
                'such as (2, None) or ("kernel+1", 9).'
            )
        axes_in(end for end in ends if isinstance(end, str))


def ends_of(size: Size) -> tuple[int | str | None, int | str | None]:
    least, most = _ends(size)
    return least, most


def _ends(size: Any) -> list[Any]:
    ends = size if isinstance(size, tuple | list) else (size, size)
    return [int(end) if isinstance(end, Integral) else end for end in ends]


@functools.cache
def _names(term: str) -> tuple[str, ...]:
    return tuple(node.id for node in ast.walk(_parse(term)) if isinstance(node, ast.Name))


@functools.cache
def _parse(term: str) -> ast.expr:
    if keyword.iskeyword(term):  # "in" is a natural name for an axis
        return ast.Name(term)
    try:
        tree = ast.parse(term, mode="eval").body
    except (SyntaxError, ValueError):
        tree = None
    if tree is None or not _is_arithmetic(tree):
        raise UsageError(
            f"The axis {term!r} is malformed. Separate axes by spaces, and write each as a name, "
            'a whole number, or a sum or product of those, as in "batch 3 2*n".'
        )
    return tree


def _is_arithmetic(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        divides_by_zero = isinstance(node.op, ast.FloorDiv) and ast.unparse(node.right) == "0"
        return (
            type(node.op) in OPERATORS
            and not divides_by_zero
            and all(map(_is_arithmetic, (node.left, node.right)))
        )
    return isinstance(node, ast.Name) or (
        isinstance(node, ast.Constant) and type(node.value) is int
    )


def _evaluate(node: ast.expr, sizes: Mapping[str, int]) -> int:
    if isinstance(node, ast.BinOp):
        return OPERATORS[type(node.op)](_evaluate(node.left, sizes), _evaluate(node.right, sizes))
    return sizes[node.id] if isinstance(node, ast.Name) else int(ast.literal_eval(node))
