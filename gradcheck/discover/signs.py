"""Whether a file's source shows a layer. To import a script that holds none would only run it."""

import ast
import builtins
import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradcheck.discover.outlines import (
    FUNCTIONS,
    Definition,
    Outline,
    bound_by,
    dotted_name,
    outline,
)
from gradcheck.discover.pairs import TRAINING_LOOP
from gradcheck.discover.sources import Source
from gradcheck.discover.unpaired import may_be_backward
from gradcheck.layers import names
from gradcheck.layers.numpy.conventions import CONVENTIONS, convention_of
from gradcheck.layers.numpy.formulas import Pairs, function_spellings, rows_of, spelt_by

DECLARES = frozenset({"Spec"})
MAKES_LAYER = DECLARES | {"custom_vjp", "custom_jvp", "custom_op", "triton_op", "register_autograd"}
HIDES_NAMES = frozenset({"exec", "globals"})  # what these define, no source shows


def shows_layer(source: Source, hand_written: bool = False) -> bool:
    """Errs towards yes: a file that does not parse, or a class of unknown descent, may hold one."""
    # Bases are looked up wherever they are installed, and helpers within the project alone.
    module = outline(source.path, (*source.roots, *(Path(entry) for entry in sys.path if entry)))
    local = outline(source.path, source.roots)
    if module is None or local is None:
        return True
    classes = (node for node in ast.walk(module.tree) if isinstance(node, ast.ClassDef))
    return (
        _has_backward_function(module, source.pairs)
        or any(
            _is_layer_class(Definition(module, node), hand_written, source.pairs)
            for node in classes
        )
        or _makes_layer(local, source.module.partition(".")[0])
        or (not hand_written and _holds_torch_module(module))
    )


def _has_backward_function(module: Outline, own: Pairs) -> bool:
    functions = {name: node for name, nodes in module.bound.items() for node in nodes}
    functions = {name: node for name, node in functions.items() if _is_function(node, module)}
    visible = {names.snake(name) for name in (*functions, *module.imported)}
    for name, node in functions.items():
        spellings = set(function_spellings(name, own))
        is_marked = convention_of(name) or spelt_by(rows_of(own), name)
        if spellings & visible or ("*" in visible and spellings and is_marked):
            return True
        if may_be_backward(name, _parameters(node), functions):
            return True
        if _is_own_backward(node, is_training=bool(TRAINING_LOOP.search(name.lower()))):
            return True
    return False


def _is_function(node: ast.stmt, module: Outline) -> bool:
    """A `def`, a lambda, an alias, or what one of the module's own factories returns."""
    value = getattr(node, "value", None)
    if isinstance(value, ast.Call):
        makers = module.bound.get(dotted_name(value.func), [])
        inner = (
            part for maker in (value, *makers) for part in ast.walk(maker) if part is not maker
        )
        return any(isinstance(part, (*FUNCTIONS, ast.Lambda)) for part in inner)
    if isinstance(value, ast.Name):
        return any(isinstance(other, FUNCTIONS) for other in module.bound.get(value.id, []))
    return isinstance(node, FUNCTIONS) or isinstance(value, ast.Lambda)


def _parameters(node: ast.AST) -> list[str]:
    signature = next((part for part in ast.walk(node) if isinstance(part, ast.arguments)), None)
    return [a.arg for a in ast.walk(signature) if isinstance(a, ast.arg)] if signature else []


def _is_own_backward(node: ast.stmt, is_training: bool = False) -> bool:
    """One with a flag such as `derivative=False`, or that returns a loss and its gradients."""
    if not isinstance(node, FUNCTIONS):
        return False
    positional = [*node.args.posonlyargs, *node.args.args]
    defaults = [*zip(positional[::-1], node.args.defaults[::-1])]
    keywords = zip(node.args.kwonlyargs, node.args.kw_defaults)
    flags = (a.arg for a, value in (*defaults, *keywords) if getattr(value, "value", 0) is False)
    if any(flag in names.DERIVATIVE_FLAG for flag in flags):
        return True
    for value in (part.value for part in ast.walk(node) if isinstance(part, ast.Return)):
        words = [getattr(e, "id", getattr(e, "attr", "")) for e in getattr(value, "elts", [])]
        if any(w in names.LOSS for w in words) and any(w in names.GRADIENT for w in words):
            return not is_training
    return False


def _is_layer_class(kind: Definition, hand_written: bool = False, own: Pairs = ()) -> bool:
    line = list(_ancestry(kind, set()))
    if None in line:
        return True
    members = [member for each in line if each for member in getattr(each.node, "body", [])]
    for member, name in ((each, name) for each in members for name in bound_by(each)):
        is_forward = name in names.FORWARD or name in names.VALUE
        if any(name in c.backward for c in CONVENTIONS) or (
            is_forward and _is_own_backward(member)
        ):
            return True
        if name == "forward" and not hand_written and _is_from_torch(line):
            return True
    # A class may be a mere namespace for functions.
    static = [m for m in members if "staticmethod" in _words(getattr(m, "decorator_list", []))]
    methods = [m for m in members if isinstance(m, FUNCTIONS) or _is_alias(m)]
    spelt = {names.snake(name) for member in methods for name in bound_by(member)}
    is_paired = any((spelt - {name}).intersection(function_spellings(name, own)) for name in spelt)
    return is_paired or any(map(_is_own_backward, static))


def _is_alias(member: ast.stmt) -> bool:
    return isinstance(getattr(member, "value", None), ast.Name | ast.Attribute | ast.Lambda)


def _ancestry(kind: Definition, seen: set[ast.stmt]) -> Iterator[Definition | None]:
    """The class and its bases outside Python's library. None stands for one that is not found."""
    module, node = kind
    if node in seen:
        return
    seen.add(node)
    if isinstance(node, ast.ClassDef):
        yield kind
    for base in node.bases if isinstance(node, ast.ClassDef) else [getattr(node, "value", node)]:
        while isinstance(base, ast.Subscript | ast.Call):  # as Generic[T], or namedtuple(...)
            base = base.value if isinstance(base, ast.Subscript) else base.func
        name = dotted_name(base)
        if module.is_standard(name):
            continue
        definitions = list(module.define(name))
        if not definitions and not hasattr(builtins, name):
            yield None
        for definition in definitions:
            yield from _ancestry(definition, seen)


def _is_from_torch(line: Iterable[Definition | None]) -> bool:
    return any(each and "torch" in each.outline.path.parts for each in line)


def _makes_layer(module: Outline, package: str) -> bool:
    """Whether an import may make a Spec or a custom rule, itself or by the project's helpers."""
    own = (part for node in module.statements for part in _run_at_once(node))
    pending: list[tuple[Outline, ast.AST, frozenset[str]]]
    pending = [(module, part, MAKES_LAYER | HIDES_NAMES) for part in own]
    seen: set[ast.stmt] = set()
    for home, node, makers in pending:
        mentioned = _mentioned(node)
        origins = [origin for name in mentioned for origin in home.imported.get(name, ())]
        if any(name.rpartition(".")[2] in makers for name in (*mentioned, *origins)):
            return True
        helpers = (name for name in mentioned if not _is_library(home, name, package))
        for name, (other, found) in ((k, each) for k in helpers for each in home.define(k)):
            for part in _used_parts(found, name):
                # To use a custom rule makes no new one, but a Spec may be copied with changes.
                inner = makers & MAKES_LAYER if isinstance(found, FUNCTIONS) else DECLARES
                pending += [(other, part, inner)] * (part not in seen)
                seen.add(part)
    return False


def _used_parts(definition: ast.stmt, name: str) -> list[ast.stmt]:
    """What this name may run: of a class, the member that it names and any that mention a Spec."""
    if isinstance(definition, ast.ClassDef):
        wanted = name.rpartition(".")[2]
        return [m for m in definition.body if wanted in bound_by(m) or DECLARES & _mentioned(m)]
    return definition.body if isinstance(definition, FUNCTIONS) else [definition]


@functools.lru_cache(maxsize=2**16)
def _mentioned(node: ast.AST) -> frozenset[str]:
    """Each chain of names within, and each attribute of something that has no name."""
    chains = (dotted_name(part) or getattr(part, "attr", "") for part in ast.walk(node))
    return frozenset(filter(None, chains))


def _is_library(module: Outline, dotted: str, package: str) -> bool:
    """Whether the name is another package's, seen from an installed one."""
    origins = module.imported.get(dotted.partition(".")[0], ())
    is_foreign = any(origin.partition(".")[0] not in ("", package) for origin in origins)
    return is_foreign and "site-packages" in module.path.parts


def _run_at_once(node: ast.stmt) -> list[ast.expr]:
    """The expressions of a statement, less the bodies of what it defines."""
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return node.decorator_list
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def _holds_torch_module(module: Outline) -> bool:
    """A model that is made and then left alone. One that a script goes on to use does not count."""
    makers = [node for node in module.statements if _is_torch_instance(node, module)]
    made = {name for node in makers for name in bound_by(node)}
    others = (node for node in module.statements if node not in makers)
    return bool(made) and not made & _words(part for node in others for part in _run_at_once(node))


def _is_torch_instance(node: ast.stmt, module: Outline) -> bool:
    if not isinstance(call := getattr(node, "value", None), ast.Call):
        return False
    kinds = module.define(dotted_name(call.func))
    classes = (each for each in kinds if isinstance(each.node, ast.ClassDef))
    return any(_is_from_torch(_ancestry(each, set())) and _is_layer_class(each) for each in classes)


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    """Every name and attribute that they mention."""
    parts = (part for node in nodes for part in ast.walk(node))
    return {getattr(part, "id", getattr(part, "attr", "")) for part in parts}
