"""Which functions are a forward and its backward, by their names."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gradcheck.layers.names import snake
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
    is_joint = loss_position(method) is not None and not TRAINING_LOOP.search(name.lower())
    return bool(method.required) and (is_joint or has_derivative_flag(method))
