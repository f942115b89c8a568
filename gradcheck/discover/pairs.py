"""Which functions are a forward and its backward, by their names."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gradcheck.layers.names import DERIVATIVE_FLAG, GRADIENT, LOSS, snake
from gradcheck.layers.numpy.code import has_derivative_flag, loss_position
from gradcheck.layers.numpy.conventions import forward_spellings
from gradcheck.layers.signature import Method

Function = Callable[..., Any]

TRAINING_LOOP = re.compile(r"train|fit|optimi[sz]e|descent|step|test|check|main")


def pairs(namespace: Mapping[str, Any]) -> Iterator[tuple[str, Function, Function | None]]:
    """The name, forward and backward of each layer. A forward may be its own backward."""
    functions = {name: f for name, f in namespace.items() if inspect.isfunction(f)}
    by_spelling = {snake(name): name for name in functions}
    named = set()
    for name, function in functions.items():
        spellings = (by_spelling.get(spelling, name) for spelling in forward_spellings(snake(name)))
        forward = next((f for f in spellings if functions[f] is not function), None)
        if forward and Method.of(functions[forward]).parameters:
            yield name if forward in named else forward, functions[forward], function
            named.add(forward)
        elif _stands_alone(name, Method.of(function)):
            yield name, function, None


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
