"""The one description of a user's code and of how to call it, for every array library."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gradcheck.layers.signature import Method
from gradcheck.layers.source import source_of, with_helpers
from gradcheck.model.dims import Size
from gradcheck.model.flat import flat_inputs
from gradcheck.model.layer import Inputs, Layer
from gradcheck.model.problem import Derivative, Gaps
from gradcheck.model.trees import Path, is_within

# What a parameter of a NumPy backward may stand for.
Kind = Literal[
    "upstream", "input", "output", "stored output", "cache", "result", "rate", "optimizer",
    "context", "true",
]  # fmt: skip


@dataclass(frozen=True)
class Library:
    """What gradcheck needs of NumPy, torch or JAX. Each has one of these, in its own folder."""

    name: str
    code: Callable[[Any, Any], "Code"]  # from a Spec's forward and backward
    layer: Callable[["Binding"], Layer]
    held: Callable[["Code", Inputs], list[Any]]  # what fixes lengths: arrays, shapes, numbers
    flatten: Callable[[Inputs], dict[str, Any]] = flat_inputs  # with NumPy's arrays for its own
    frozen: Callable[[Inputs], list[str]] = lambda inputs: []  # given arrays that want no gradient
    has_autodiff: bool = True  # it calls the backward itself, and supplies further derivatives
    differentiates_numbers: bool = True  # a plain Python number can have a gradient
    has_autocast: bool = False
    max_shapes: int | None = None  # if each shape costs a compilation


@dataclass(frozen=True)
class Code:
    """The user's code: two functions, or a class or instance with two methods."""

    library: Library
    name: str
    forward: Method
    backward: Method  # the forward again, if that is all that the user wrote
    owner: Any = None  # the class or instance
    original: Any = None  # what torch or JAX calls
    has_modes: bool = False  # it has a train mode and an eval mode, whatever its arguments
    rules: frozenset[Derivative] = frozenset()  # the further ones that it writes by hand
    static: tuple[str, ...] = ()  # the arguments that are declared not to be arrays
    loss_position: int | None = None  # in what the forward returns, if gradients stand beside it
    setup: tuple[Method, ...] = ()  # to call between the constructor and the forward
    follow_up: Method | None = None  # to call after the backward, for the parameters' gradients
    resets_first: bool = False  # whether an instance needs its own methods to clear old steps
    upkeep: frozenset[str] | None = None  # the only other methods to call, if those are known
    own_rate: float | None = None  # of an update whose learning rate is not ours to set
    variables: tuple[str, ...] = ()  # what a formula's derivative is by; all else is constant
    stacked: int | None = None  # the axis of its result that runs over several variables
    siblings: tuple[str, ...] = ()  # the object's other derivatives, which are judged apart

    @property
    def kind(self) -> type:
        return self.owner if isinstance(self.owner, type) else type(self.owner)

    def may_call(self, method: Method) -> bool:
        return self.upkeep is None or method.name in self.upkeep

    @functools.cached_property
    def builders(self) -> tuple[Method, ...]:
        """The constructor, if it is ours to call, and the setup methods."""
        return (Method.of(self.owner), *self.setup) if self.owner is self.kind else ()

    @functools.cached_property
    def source(self) -> str:
        """The two methods, and the helpers that they call."""
        functions = [method.function for method in (self.forward, self.backward, *self.setup)]
        functions += [self.kind.__init__] if self.builders else []  # type: ignore[misc]
        return "\n".join(map(source_of, with_helpers(functions, self.kind)))


@dataclass(frozen=True)
class Argument:
    """What is passed for one parameter of a NumPy backward."""

    kind: Kind
    key: Any = None  # which input, or which of several outputs


@dataclass(frozen=True)
class Objective:
    """The scalar that a backward differentiates, where the forward stops short of it."""

    text: str
    function: Callable[[Any, Any], Any]  # of the output and the target
    is_logarithmic: bool = False


@dataclass(frozen=True)
class BackwardCall:
    """What a NumPy backward is called with, and what it gives the gradient of."""

    arguments: Mapping[str, Argument] = field(default_factory=dict)
    outputs: slice | int | None = None  # the part of a returned tuple that is differentiated
    objective: Objective | None = None
    target: str | None = None  # the input that the objective compares the output with
    certain: bool = True  # False if a mismatch would more likely be our misreading
    # Of a backward that returns (grad, hess), the one to judge. hess is the derivative of grad.
    part: Literal["grad", "hess"] | None = None
    length: int | None = None  # the only one that the variable may have

    def takes(self, kind: Kind) -> bool:
        return any(argument.kind == kind for argument in self.arguments.values())

    def passing(self, inputs: Iterable[str]) -> "BackwardCall":
        more = {name: Argument("input", name) for name in inputs}
        return replace(self, arguments={**self.arguments, **more})


@dataclass(frozen=True)
class Binding:
    """How to build and call the code, and where its gradients are."""

    code: Code
    tree: Inputs  # the arguments of the constructor, the setup methods and the forward
    training: bool | None = True  # None leaves the layer's own flag alone
    constants: frozenset[str] = frozenset()  # the inputs that are not differentiated
    wrt: Sequence[str] | None = None  # narrows the parameters; None keeps them all
    device: str | None = None
    autocast: str | None = None  # the name of a dtype, for torch

    # The rest is for NumPy, where no autodiff calls the backward or knows the parameters.
    call: BackwardCall | None = None  # None for the plain `backward(dy, **inputs)`
    jvp: Callable[..., Any] | None = None
    double_backward: Callable[..., Any] | None = None
    warm_ups: int = 0  # for a layer that creates its parameters in its first forward
    held: Mapping[str, Sequence[Path]] = field(default_factory=dict)  # the parameters' places
    gradients: Mapping[str, Path] = field(default_factory=dict)  # where the backward leaves each
    data: Sequence[str] = ()  # the inputs that flow through, as opposed to weights
    assumption: str | None = None
    dtype: Any = np.float64  # of the parameters

    def layer(self) -> Layer:
        return self.code.library.layer(self)

    def wants(self, name: str) -> bool:
        """Whether `wrt` keeps this input or parameter."""
        return self.wrt is None or any(is_within(name, wanted) for wanted in self.wrt)


@dataclass(frozen=True)
class Reading:
    """One mode of a layer with all its inputs known, whether they were declared or inferred."""

    binding: Binding
    sizes: Mapping[str, Size]
    setting: str = ""  # tells it from the layer's other readings
    gaps: Gaps = field(default_factory=Gaps)
