"""Reading the parameters of a user's function, and calling it with named inputs."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import Any, TypeAlias

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.model.layer import Inputs

Arrangement: TypeAlias = Callable[[Inputs], tuple[tuple[Any, ...], dict[str, Any]]]

VARIADIC = [Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD]


@dataclass(frozen=True)
class Method:
    """A function, or the method of that name on each fresh object."""

    name: str
    function: Callable[..., Any]
    takes_self: bool = False
    on_object: bool = False

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Method":
        return cls(getattr(function, "__name__", type(function).__name__), function)

    @classmethod
    def on(cls, kind: type, name: str) -> "Method":
        takes_self = not isinstance(inspect.getattr_static(kind, name), staticmethod | classmethod)
        return cls(name, getattr(kind, name), takes_self, on_object=True)

    @functools.cached_property
    def signature(self) -> Signature | None:
        """Without `self`. None for compiled code that has no signature to read."""
        try:
            whole = inspect.signature(self.function)
        except (TypeError, ValueError):
            return None
        listed = list(whole.parameters.values())
        listed = listed[self.takes_self and listed[0].kind not in VARIADIC :] if listed else []
        is_bare = [p.kind for p in listed] == VARIADIC
        if is_bare and isinstance(self.function, np.ufunc):  # early NumPy shows no more of one
            return None
        has_self = self.takes_self or isinstance(self.function, type)
        if inner := _handed_to(self.function) if is_bare and has_self else None:
            return Method(self.name, inner, takes_self=True).signature
        return whole.replace(parameters=listed)

    @functools.cached_property
    def listed(self) -> list[Parameter]:
        """All its parameters. Compiled code is taken to have one."""
        if self.signature is None:
            return [Parameter("x", Parameter.POSITIONAL_ONLY)]
        return list(self.signature.parameters.values())

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those that have a name of their own, so neither *args nor **kwargs."""
        return {p.name: p for p in self.listed if p.kind not in VARIADIC or self.starred}

    @functools.cached_property
    def starred(self) -> str | None:
        """The `xs` of `forward(self, *xs)`, which counts as one parameter that takes a list."""
        is_alone = [p.kind for p in self.listed] == [Parameter.VAR_POSITIONAL]
        is_method = self.takes_self or isinstance(self.function, type)
        name = self.listed[0].name if is_alone and is_method else None
        return None if name in ("args", "_") else name

    @property
    def required(self) -> list[str]:
        return [name for name, p in self.parameters.items() if p.default is p.empty]

    def call(self, holder: Any, values: Mapping[str, Any]) -> Any:
        """Call it with those of `values` that it has a parameter for."""
        given = {name: values[name] for name in self.parameters if name in values}
        unnamed = [n for n in given if self.parameters[n].kind is Parameter.POSITIONAL_ONLY]
        leading = [given.pop(name) for name in unnamed]
        if self.starred in given:
            leading += _as_items(given.pop(self.starred))
        function = getattr(holder, self.name) if self.on_object else self.function
        return function(*leading, **given)

    def require(self, role: str, inputs: Iterable[str], *leading: str) -> None:
        """Refuse inputs that it cannot be called with by name, after the `leading` arguments."""
        if not callable(self.function):
            raise UsageError(
                f"The {role} is {self.function!r}, which cannot be called. Pass a function."
            )
        self._require_binds(role, leading, dict.fromkeys(inputs))

    def arrangement(self, role: str, names: list[str], gapless: bool = False) -> Arrangement:
        """How to pass all these inputs: by name where the names fit, and else in their order.

        If `gapless`, an argument that is skipped before a given one is passed its default.
        """
        signature, starred = self.signature, self.starred
        if starred and names == [starred]:
            return lambda inputs: (tuple(_as_items(inputs[starred])), {})
        if signature is None or not self._takes_by_name(signature, names):
            self._require_binds(role, names, {})
            return lambda inputs: (tuple(inputs[name] for name in names), {})

        def by_name(inputs: Inputs) -> tuple[tuple[Any, ...], dict[str, Any]]:
            bound = signature.bind(**{name: inputs[name] for name in names})
            if gapless and bound.kwargs:
                bound.apply_defaults()
            return bound.args, bound.kwargs

        return by_name

    def _takes_by_name(self, signature: Signature, names: list[str]) -> bool:
        is_starred = any(p.kind is p.VAR_POSITIONAL for p in self.listed)
        if is_starred and not set(names) & set(signature.parameters):
            return False  # (*args, **kwargs) is a wrapper that says nothing of the names
        with suppress(TypeError):
            return bool(signature.bind(**dict.fromkeys(names)))
        return False

    def _require_binds(self, role: str, leading: Sequence[str], named: Inputs) -> None:
        try:
            if self.signature is not None:
                self.signature.bind(*leading, **named)
        except TypeError as mismatch:
            call = ", ".join([*leading, *(f"{name}=..." for name in named)])
            raise UsageError(
                f"The {role} takes {self.signature}, so it cannot be called with ({call}): "
                f"{mismatch}. Make the keys of inputs match its parameters."
            ) from None


def _as_items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def _handed_to(function: Any) -> Callable[..., Any] | None:
    """What a `(*args, **kwargs)` method is likely to pass its arguments to."""
    bases = function.__mro__ if isinstance(function, type) else ()
    own, *inherited = [vars(b)["__init__"] for b in bases if "__init__" in vars(b)] or [function]
    wrapped = inspect.getclosurevars(own).nonlocals.values() if inspect.isfunction(own) else ()
    candidates = [f for f in (*wrapped, *inherited) if inspect.isfunction(f) and f is not own]
    return next(iter(candidates), None)
