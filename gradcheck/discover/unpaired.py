"""Backward passes that found no forward. They cannot be judged, and must not go unmentioned."""

import difflib
import inspect
import re
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

from gradcheck.discover.reach import reached_from, used_by
from gradcheck.layers import names
from gradcheck.layers.detect import backward_of, maker_of
from gradcheck.layers.numpy.code import of_object
from gradcheck.layers.numpy.conventions import forward_spellings
from gradcheck.layers.numpy.methods import methods
from gradcheck.layers.signature import Method
from gradcheck.layers.source import is_stub, returned_names
from gradcheck.model.spec import Spec
from gradcheck.report import Report

# Unlike "grad" or "d", these words seldom mean anything else.
ENDS_AS_BACKWARD = re.compile(r"(?!test_)(\w+_)?(backwards?|back_?prop|bwd|bprop|vjp)")
SAYS_BACKWARD = re.compile(
    r"(?!test_)(\w+_)?(backwards?|back_?prop|bwd|bprop|vjp)(_(?!.*hook)\w+)?"
)
FUNCTION = names.Names(r"fn fun func(tion)? forward backward")
REMEDY = "Name the two alike, pair them in a Spec, or exclude it in [tool.gradcheck]."


def unpaired(module: ModuleType, layers: Iterable[Spec]) -> dict[str, Report]:
    """A report on each function or class of the module with a backward that no layer runs."""
    own = {
        name: value
        for name, value in vars(module).items()
        if (inspect.isfunction(value) or inspect.isclass(value))
        and value.__module__ == module.__name__
    }
    strays = {name: f for name, value in own.items() if (f := _lone_backward(name, value, own))}
    if not strays:
        return {}
    parts = (p for spec in layers for p in (spec.forward, spec.backward, spec.double_backward))
    package = module.__name__.partition(".")[0]
    # What an unpaired backward calls is its helper, and needs no report of its own.
    helpers = [part for f in strays.values() for part in used_by(f) if part is not f]
    run = set(map(id, reached_from([*parts, *helpers], lambda part: _within(part, package))))
    return {name: _report(name, f, own) for name, f in strays.items() if id(own[name]) not in run}


def may_be_backward(name: str, parameters: Collection[str], others: Collection[str]) -> bool:
    """Whether a function with no forward is a backward even so. `others` stand beside it."""
    if any(parameter in FUNCTION for parameter in parameters):  # a transform, as `vjp(fun, x)` is
        return False
    spelling = names.snake(name)
    squeezed = {names.snake(other).replace("_", "") for other in others if other != name}
    is_misspelt = any(each.replace("_", "") in squeezed for each in forward_spellings(spelling))
    if any(parameter in names.UPSTREAM for parameter in parameters):
        return is_misspelt or bool(SAYS_BACKWARD.fullmatch(spelling))
    return bool(parameters) and (is_misspelt or bool(ENDS_AS_BACKWARD.fullmatch(spelling)))


def _lone_backward(name: str, value: Any, own: dict[str, Any]) -> Any:
    if inspect.isfunction(value):
        functions = [other for other, f in own.items() if inspect.isfunction(f)]
        gives_something = value.__name__ == "<lambda>" or returned_names(value)
        is_one = may_be_backward(name, Method.of(value).required, functions) and gives_something
        return value if is_one and not is_stub(value) else None
    is_base = type.__subclasses__(value) or any(each in names.FORWARD for each in dir(value))
    if is_base or maker_of(value) or of_object(value):
        return None
    backwards = methods(value, names.BACKWARD)
    return next(
        (m.function for m in backwards if any(p in names.UPSTREAM for p in m.required)), None
    )


def _within(part: Any, package: str) -> list[Any]:
    """What a part may run: also its rule, its methods and what a framework's wrapper holds."""
    is_ours = str(getattr(part, "__module__", "")).partition(".")[0] == package
    if inspect.isclass(part):
        members = [*vars(part).values(), *part.__bases__] if is_ours else []
        return [getattr(member, "__func__", member) for member in members]
    if inspect.isfunction(part):
        return used_by(part) if is_ours else []
    rule = backward_of(part) if maker_of(part) else None
    return [*used_by(part), rule, getattr(part, "__dict__", {}).get("__wrapped__")]


def _report(name: str, backward: Any, own: Collection[str]) -> Report:
    others = {names.snake(other): other for other in own if other != name}
    spellings = forward_spellings(names.snake(name))
    close = [c for each in spellings for c in difflib.get_close_matches(each, others, 1, 0.85)]
    hint = f" Is it {others[close[0]]}?" if close else ""
    code = getattr(inspect.unwrap(backward), "__code__", None)
    return Report(
        name,
        "inconclusive",
        reason=f"no forward was found for this backward.{hint} {REMEDY}",
        location=f"{code.co_filename}:{code.co_firstlineno}" if code else "",
    )
