"""Seeing the calls of a Python function, by whatever name or reference they are made."""

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

FILE = "<gradcheck>"  # of the code that stands in a function's place
LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE
Hook = Callable[..., Any]  # takes the function as it was, and then its arguments


class Taps:
    """Swaps the code of functions, so that each stays the same object."""

    def __init__(self) -> None:
        self._originals: dict[FunctionType, FunctionType] = {}

    def add(self, function: Any, hook: Hook) -> None:
        """Compiled code and generators get none. A function that has a tap keeps that one."""
        function = getattr(function, "__func__", function)
        if type(function) is not FunctionType or function.__code__.co_flags & LAZY:
            return
        if function not in self._originals:
            original = self._originals[function] = with_closure(function, function.__closure__)
            own, relay = function.__code__, _relay(len(function.__code__.co_freevars))
            constants = tuple(_Tap(hook, original) if c is ... else c for c in relay.co_consts)
            vars(function).update(__wrapped__=original)
            function.__code__ = relay.replace(
                co_consts=constants, co_name=own.co_name, co_qualname=own.co_qualname
            )

    def remove_all(self) -> None:
        for function, original in self._originals.items():
            function.__code__ = original.__code__
            vars(function).pop("__wrapped__", None)
            vars(function).update({k: v for k, v in vars(original).items() if k == "__wrapped__"})
        self._originals.clear()


class _Tap(functools.partial[Any]):
    def __reduce__(self) -> Any:
        """A function that is pickled by value, as for joblib, travels without its hook."""
        return functools.partial, self.args


def with_closure(function: FunctionType, closure: Any) -> FunctionType:
    """A copy of the function, with these cells."""
    code, defaults = function.__code__, function.__defaults__
    twin = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
    twin.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(twin, function)
    del twin.__wrapped__  # type: ignore[attr-defined]
    vars(twin).update(vars(function))
    return twin


@functools.cache
def _relay(cells: int) -> CodeType:
    """Code that calls its constant `...`. It must have as many cells as the code it replaces."""
    names = "".join(f"cell{number}, " for number in range(cells))
    source = f"""
def outer({names}):
    def relay(*args, **kwargs):
        if False:
            ({names})
        tap = ...
        return tap(*args, **kwargs)
    return relay
"""
    namespace: dict[str, Any] = {}
    exec(compile(source, FILE, "exec"), namespace)
    code: CodeType = namespace["outer"](*[None] * cells).__code__
    return code
