"""Which functions are a forward and its backward, by their names."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gradcheck.layers.names import DERIVATIVE_FLAG, GRADIENT, LOSS, snake
from gradcheck.layers.numpy.code import (
    further_pairs,
    has_derivative_flag,
    is_abstract,
    loss_position,
    of_object,
)
from gradcheck.layers.numpy.conventions import forward_spellings
from gradcheck.layers.numpy.formulas import Pairs, function_spellings, rows_of, spelt_by
from gradcheck.layers.numpy.methods import methods_of, mirrors
from gradcheck.layers.signature import Method

Function = Callable[..., Any]

TRAINING_LOOP = re.compile(r"train|fit|optimi[sz]e|descent|step|test|check|main")


def pairs(
    namespace: Mapping[str, Any], own: Pairs = ()
) -> Iterator[tuple[str, Function, Function | None]]:
    """The name, forward and backward of each layer. A forward may be its own backward."""
    functions = {name: f for name, f in namespace.items() if inspect.isfunction(f)}
    by_spelling = {snake(name): name for name in functions}
    named = set()
    for name, function in functions.items():
        spellings = (by_spelling.get(spelling, name) for spelling in function_spellings(name, own))
        others = (f for f in spellings if functions[f] is not function)
        forward = next((f for f in others if _may_pair(f, name, functions, own)), None)
        if forward and Method.of(functions[forward]).parameters:
            yield name if forward in named else forward, functions[forward], function
            named.add(forward)
        elif _stands_alone(name, Method.of(function)):
            yield name, function, None


def class_pairs(kind: type, own: Pairs = ()) -> Iterator[tuple[str, Function, Function | None]]:
    """The same for a class, besides the pair that makes it a layer, if one does."""
    named, backwards = set(), set()
    if not of_object(kind):  # it may be a mere namespace for functions
        static = {k: v.__func__ for k, v in vars(kind).items() if isinstance(v, staticmethod)}
        for name, forward, backward in pairs(static, own):
            named.add(name)
            backwards.add(backward)
            yield name, forward, backward
    for code in further_pairs(kind, own):
        first, second = code.forward.name, code.backward.name
        if code.backward.function not in backwards and not is_abstract(code):
            forward, backward = methods_of(kind, first, second)
            yield second if first in named else first, forward, backward
            named.add(first)


def _may_pair(forward: str, backward: str, functions: Mapping[str, Function], own: Pairs) -> bool:
    """Words such as "score" mean much else, so a formula's derivative must take its arguments."""
    is_plain = snake(forward) in (
        *spelt_by(rows_of(own), backward),
        *forward_spellings(snake(backward)),
    )
    return is_plain or mirrors(Method.of(functions[forward]), Method.of(functions[backward]))


def _stands_alone(name: str, method: Method) -> bool:
    """One that returns a loss and its gradients, unless it is the training that uses them."""
    # Its source is parsed only if it has a variable or an attribute that could be the loss.
    code = getattr(inspect.unwrap(method.function), "__code__", None)
    words = (*code.co_varnames, *code.co_cellvars, *code.co_names) if code else ()
    has_both = any(w in LOSS for w in words) and any(w in GRADIENT for w in words)
    is_joint = (
        has_both and loss_position(method) is not None and not TRAINING_LOOP.search(name.lower())
    )
    has_flag = any(w in DERIVATIVE_FLAG for w in words) and has_derivative_flag(method)
    return (is_joint or has_flag) and bool(method.required)
