"""The code under test: two functions, or an object with two methods."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from gradcheck.adapters import code, names
from gradcheck.adapters.names import Names
from gradcheck.adapters.state import GENERATORS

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
    def signature(self) -> list[Parameter]:
        try:
            listed = list(inspect.signature(self.function).parameters.values())[self.takes_self :]
        except ValueError:  # compiled
            return [Parameter("x", Parameter.POSITIONAL_ONLY)]
        is_bare = [p.kind for p in listed] == VARIADIC
        has_self = self.takes_self or isinstance(self.function, type)
        inner = _handed_to(self.function) if is_bare and has_self else None
        return Method(self.name, inner, takes_self=True).signature if inner else listed

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Those that have a name of their own, so neither *args nor **kwargs."""
        return {p.name: p for p in self.signature if p.kind not in VARIADIC or self.starred}

    @functools.cached_property
    def starred(self) -> str | None:
        """The `xs` of `forward(self, *xs)`, which counts as one parameter that takes a list."""
        is_alone = [p.kind for p in self.signature] == [Parameter.VAR_POSITIONAL]
        is_method = self.takes_self or isinstance(self.function, type)
        name = self.signature[0].name if is_alone and is_method else None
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
            items = given.pop(self.starred)
            leading += items if isinstance(items, list | tuple) else [items]
        function = getattr(holder, self.name) if self.on_object else self.function
        return function(*leading, **given)


@dataclass(frozen=True)
class Subject:
    forward: Method
    backward: Method  # the forward again, if that returns the gradients or has a flag for them
    owner: Any = None  # the class or instance
    setup: tuple[Method, ...] = ()  # to call between the constructor and the forward
    sequel: Method | None = None  # to call after the backward, for the parameters' gradients
    own_rate: float | None = None  # of an update whose learning rate is not ours to set

    @property
    def name(self) -> str:
        return self.forward.name if self.owner is None else self.kind.__name__

    @property
    def kind(self) -> type:
        return self.owner if isinstance(self.owner, type) else type(self.owner)

    @functools.cached_property
    def builders(self) -> tuple[Method, ...]:
        """The constructor, if it is ours to call, and the setup methods."""
        return (Method.of(self.owner), *self.setup) if self.owner is self.kind else ()

    @functools.cached_property
    def loss_position(self) -> int | None:
        """Where the loss stands, if the forward returns its gradients beside it."""
        is_one = self.forward == self.backward and not has_derivative_flag(self.forward)
        return (loss_position(self.forward) or 0) if is_one else None

    @functools.cached_property
    def source(self) -> str:
        """The two methods, and the helpers that they call."""
        functions = [method.function for method in (self.forward, self.backward, *self.setup)]
        functions += [self.kind.__init__] if self.builders else []  # type: ignore[misc]
        return "\n".join(map(code.source, code.with_helpers(functions, self.kind)))

    @functools.cached_property
    def generators(self) -> list[Any]:
        """The random generators that its module keeps."""
        scope = getattr(self.forward.function, "__globals__", {})
        return [value for value in scope.values() if isinstance(value, GENERATORS)]

    def build(self, values: Mapping[str, Any]) -> Any:
        """A fresh object, or None for functions."""
        if self.builders:
            holder = self.builders[0].call(None, values)
            for method in self.setup:
                method.call(holder, values)
            return holder
        holder = copy.deepcopy(self.owner)
        for method in self._resets:
            method.call(holder, {})
        return holder

    @functools.cached_property
    def _resets(self) -> list[Method]:
        return [method for method in methods(self.kind, names.RESET) if not method.required]


def _handed_to(function: Any) -> Callable[..., Any] | None:
    """What a `(*args, **kwargs)` method is likely to pass its arguments to."""
    bases = function.__mro__ if isinstance(function, type) else ()
    own, *inherited = [vars(b)["__init__"] for b in bases if "__init__" in vars(b)] or [function]
    wrapped = inspect.getclosurevars(own).nonlocals.values() if inspect.isfunction(own) else ()
    candidates = [f for f in (*wrapped, *inherited) if inspect.isfunction(f) and f is not own]
    return next(iter(candidates), None)


def of_functions(forward: Callable[..., Any], backward: Callable[..., Any] | None) -> Subject:
    owner = getattr(forward, "__self__", None)
    if inspect.ismethod(forward) and getattr(backward or forward, "__self__", None) is owner:
        kind = owner if isinstance(owner, type) else type(owner)
        first, second = (Method.on(kind, f.__name__) for f in (forward, backward or forward))
        return Subject(first, second, owner)
    return Subject(Method.of(forward), Method.of(backward or forward))


def of_object(owner: Any) -> Subject | None:
    """The pair of methods that makes a class or instance a layer, if it has one."""
    kind = owner if isinstance(owner, type) else type(owner)
    steps, values = methods(kind, names.FORWARD), methods(kind, names.VALUE)
    chained, local = methods(kind, names.BACKWARD), methods(kind, names.DERIVATIVE)
    alone = [m for m in steps + values if loss_position(m) is not None or has_derivative_flag(m)]
    for backwards, forwards in ((chained, steps + values), (local, values + steps)):
        if backwards and forwards:
            return Subject(forwards[0], backwards[0], owner)
    return Subject(alone[0], alone[0], owner) if alone else None


def methods(kind: type, wanted: Names) -> list[Method]:
    """The implemented methods with such a name: the public ones first, then the likeliest."""
    found = [
        Method.on(kind, name)
        for name in dir(kind)
        if name in wanted and inspect.isroutine(function := getattr(kind, name, None))
        if not code.is_stub(function) and (name == "__call__" or not name.startswith("__"))
    ]
    return sorted(found, key=lambda method: (_is_private(method.name), wanted.rank(method.name)))


def _is_private(name: str) -> bool:
    return name.startswith("_") and name != "__call__"


def setup_methods(subject: Subject) -> list[Method]:
    """Those by which a network would tell a layer its input shape, and then initialise it."""
    if not subject.builders:
        return []
    is_told = any(name in names.INPUT_SHAPE for name in subject.builders[0].parameters)
    setters = [] if is_told else methods(subject.kind, names.SHAPE_SETTER)[:1]
    return setters + [m for m in methods(subject.kind, names.INITIALISER) if m.name[0] != "_"]


def is_abstract(subject: Subject) -> bool:
    """Whether it is a base class, which leaves part of the work to its subclasses."""
    used = {n for m in (subject.forward, subject.backward) for n in code.names_used(m.function)}
    return inspect.isabstract(subject.kind) or any(_is_left_open(name, subject) for name in used)


def _is_left_open(name: str, subject: Subject) -> bool:
    helper = getattr(subject.kind, name, None)
    if inspect.isfunction(helper) and code.is_stub(helper):
        gives_output = f"return self.{name}(" in code.source(subject.forward.function)
        return gives_output or name in names.VALUE or "NotImplemented" in code.source(helper)
    heirs: list[type] = type.__subclasses__(subject.kind)
    is_inherited = any(inspect.isfunction(vars(heir).get(name)) for heir in heirs)
    is_called = f"self.{name}(" in subject.source and f"self.{name} =" not in subject.source
    return helper is None and is_inherited and is_called


def loss_position(method: Method) -> int | None:
    """For a function that ends like `return loss, dx`, where the loss stands."""
    returned = code.returned_names(method.function)
    losses = [i for i, name in enumerate(returned) if name in names.LOSS and name[0] != "d"]
    others = [name for i, name in enumerate(returned) if i not in losses[:1]]
    return losses[0] if losses and any(name in names.GRADIENT for name in others) else None


def has_derivative_flag(method: Method) -> bool:
    """As in `sigmoid(x, derivative=False)`."""
    return any(
        name in names.DERIVATIVE_FLAG and parameter.default is False
        for name, parameter in method.parameters.items()
    )
