"""A layer and the inputs to try it on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from operator import attrgetter
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.model.dims import Size, validate_sizes
from gradcheck.model.problem import Derivative

__tracebackhide__ = True  # for pytest, a malformed declaration lies in the user's line


@dataclass(frozen=True)
class Tensors:
    """How to drive a library's tensors. The defaults suit `.data`, `.backward(dy)` and `.grad`."""

    wrap: Callable[[Any], Any]  # from an array to a tensor that collects a gradient
    data: Callable[[Any], Any] = attrgetter("data")
    backward: Callable[[Any, Any], object] = lambda output, dy: output.backward(dy)
    grad: Callable[[Any], Any] = attrgetter("grad")


@dataclass(frozen=True, eq=False)
class Call:
    """One real call of a layer. An audit judges it as it is, and then varies it."""

    inputs: Mapping[str, Any]  # concrete: the forward's arguments, and the backward's constants
    _: KW_ONLY
    forward: Any = None  # if not the Spec's, as when that is a class and this is a bound method
    backward: Callable[..., Any] | None = None
    wrt: Sequence[str] | None = None
    autocast: Any = None
    # For NumPy: what each parameter of the backward was given, and the methods called after it.
    takes: Mapping[str, str] = field(default_factory=dict)  # "dy", "output", "cache" or an input
    then: Sequence[str] = ()
    cost: Callable[..., Any] | None = None  # that the backward worked out from the output
    path: str = ""  # where the layer stands in its model
    made_up: Sequence[str] = ()  # the arrays of which only the shape and the dtype are real


@dataclass(frozen=True, eq=False)
class Spec:
    """A layer to audit. The CLI and pytest find a Spec wherever a module holds one."""

    forward: Any  # a function, a class or an instance
    backward: Callable[..., Any] | None = None
    _: KW_ONLY
    inputs: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, Size] = field(default_factory=dict)
    wrt: Sequence[str] | None = None
    rtol: float = 0.0
    framework: str | None = None
    reference: Callable[..., Any] | None = None
    surrogate: Callable[..., Any] | None = None  # the smooth forward that the backward stands for
    device: str | None = None  # where torch or JAX holds the generated inputs
    autocast: Any = None  # the dtype of a `torch.autocast` around the forward alone
    order: int = 1  # 2 also checks the gradient of the backward
    double_backward: Callable[..., Any] | None = None  # that gradient, for NumPy
    jvp: Callable[..., Any] | bool = False  # also check forward mode; for NumPy, its function
    vmap: bool = False  # also check the layer, its backward and any forward mode under `vmap`
    derivatives: Collection[str] | None = None  # the modes to check, in place of the usual ones
    cost: Callable[..., Any] | None = None  # cost(output, target), for a network that implies one
    assume: str | None = None  # a library's own convention, such as "mean over rows"
    tensors: Tensors | None = None  # how to drive a library that has its own tensor class
    calls: Sequence[Call] = ()  # in place of `inputs`
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Mapping):
            raise UsageError(
                f"inputs is a {type(self.inputs).__name__}. "
                'Map each argument name to its value: inputs={"x": floats("n")}.'
            )
        for key in (key for key in self.inputs if not isinstance(key, str)):
            raise UsageError(f"inputs has the key {key!r}. Use the name of the forward's argument.")
        if not isinstance(self.wrt, Collection | None):
            raise UsageError(f'wrt={self.wrt!r} names no input. Give a list, as in wrt=["x"].')
        if not (isinstance(self.calls, Sequence) and all(isinstance(c, Call) for c in self.calls)):
            raise UsageError("calls= takes a list, as in calls=[Call({'x': np.ones(3)})].")
        if self.calls and (self.inputs or self.sizes):
            raise UsageError("calls= and inputs= or sizes= both give the inputs. Give only one.")
        if not isinstance(self.name, str | None):
            raise UsageError(f"name={self.name!r} is no string. Put it in quotes.")
        if not (isinstance(self.rtol, int | float) and 0 <= self.rtol < 1):
            raise UsageError(f"rtol={self.rtol!r} is no relative error. Give one in [0, 1).")
        if self.reference is not None and self.surrogate is not None:
            raise UsageError("reference= and surrogate= both stand for the forward. Give only one.")
        if self.order not in (1, 2):
            raise UsageError(f"order={self.order!r} is not supported. Give 1 or 2.")
        if not isinstance(self.vmap, bool):
            raise UsageError(f"vmap={self.vmap!r} is no switch. Give True or False.")
        if self.derivatives is not None and not _names_derivatives(self.derivatives):
            raise UsageError(
                f"derivatives={self.derivatives!r} is no list of derivatives. "
                f"List some of: {', '.join(repr(str(kind)) for kind in Derivative)}."
            )
        if isinstance(self.wrt, str):
            object.__setattr__(self, "wrt", (self.wrt,))
        validate_sizes(self.sizes)

    @property
    def checks_backward(self) -> bool:
        """False if only forward mode is asked for."""
        others = {Derivative.FORWARD, Derivative.BATCHED_TANGENTS, Derivative.UNUSED_OUTPUTS}
        listed = set(self.derivatives or ())
        is_forward = bool(listed - {Derivative.UNUSED_OUTPUTS}) and listed <= others
        return self.vmap or self.order == 2 or not is_forward


def _names_derivatives(names: Any) -> bool:
    is_list = isinstance(names, Collection) and len(names) > 0
    return is_list and all(name in list(Derivative) for name in names)
