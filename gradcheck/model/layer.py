"""The one protocol that every calling convention and array library is adapted to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = Mapping[str, Any]

# From one upstream gradient per output to gradients by input name. None stands for zero.
Pullback: TypeAlias = Callable[[Sequence[Any]], Mapping[str, Any]]

# For some forwards of a step, by their order, the upstream gradient of each output.
Upstreams: TypeAlias = Mapping[int, Sequence[Any]]


class BrokenContract(Exception):
    """The backward returned something that is not one gradient per input: verdict `wrong`."""


class BuildFailed(Exception):
    """The constructor or a setup method raised, before the forward could run."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(cause)
        self.cause = cause


class Refusal(Exception):
    """The backward declines to run in this mode, as many do in eval mode. That is no fault."""


@dataclass(frozen=True)
class Contract:
    """What training may ask of a layer, beyond one forward and one backward on a new object."""

    library: str = ""  # in whose words a report spells the calls
    has_steps: bool = False  # further steps may meet what an earlier one left behind
    has_updates: bool = False  # its parameters change between steps
    has_graphs: bool = False  # any forward's backward may run later, and more than once
    sees_frozen: bool = False  # it can tell which gradients are needed
    takes_any_loss: bool = False  # dy may be expanded, zero or undefined
    allocates: bool = False  # it can get memory that nothing has written
    usual_dtype: str = "float64"  # the widest that its author can be taken to have meant


@dataclass(frozen=True)
class Forwarded:
    """What one forward of a `Trainer` gave."""

    outputs: list[Any]
    held: Inputs = field(default_factory=dict)  # what the object used in place of what it was given
    overwritten: Sequence[str] = ()  # the inputs that it changed without declaring so


class Trainer(ABC):
    """One object of a layer, which lasts through native calls. Any of them may raise `Refusal`."""

    def begin_step(self, updates: bool, frozen: Collection[str]) -> None:  # noqa: B027
        """With `updates`, the object takes new parameters. Else it keeps those that it has."""

    @abstractmethod
    def forward(self, inputs: Inputs) -> Forwarded: ...

    @abstractmethod
    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        """The sum of these forwards' gradients, in the memory that the user's code returned."""


class Layer(ABC):
    """A forward and its backward, over a flat mapping of named values."""

    # The gradient of a real loss by z = x + iy is dL/dx + imaginary_sign * i * dL/dy.
    imaginary_sign = 1
    takes_none = False  # whether the pullback takes None for an unused output

    @property
    def contract(self) -> Contract:
        return Contract()

    @abstractmethod
    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        """The real floating-point outputs, and the backward of this very run.

        Each call starts from fresh state and owns its arrays. They are NumPy arrays in a native
        run. In a precise run the differentiated ones, and the upstream gradients, are `Lifted`.
        The pullback is called at most once, and often never. Whatever it overwrites must show in
        the arrays that were passed in.
        """

    def outputs(self, inputs: Inputs) -> list[Any]:
        """The forward alone, for layers that can do that more cheaply."""
        return self.run(inputs)[0]

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        """The trainable arrays that the layer holds for these inputs. `run` gets them by name."""
        return {}

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        """Forward mode: the tangent of each output, from one for each differentiated input.

        If the layer `takes_none`, an input may be left without one.
        """
        raise NotImplementedError

    def run_batched(self, inputs: Inputs, axes: Mapping[str, int]) -> tuple[list[Any], Pullback]:
        """`run` under `vmap`, along these axes of these inputs. Each output has the batch first."""
        raise NotImplementedError

    def pull_batched(self, inputs: Inputs, dy: Sequence[Array]) -> Mapping[str, Any]:
        """One forward, and its backward under `vmap`. dy and the gradients have the batch first."""
        raise NotImplementedError

    def push_batched(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        """`push` under `vmap`. All tangents have the batch first."""
        raise NotImplementedError

    def trainer(self) -> Trainer:
        """A new object, for the uses that `contract` allows."""
        raise NotImplementedError

    def gradient(self) -> "Layer":
        """The backward as a layer of its own, with the upstream gradients as further inputs."""
        raise NotImplementedError


def upstream_name(index: int) -> str:
    return f"upstream[{index}]"


def split_upstream(inputs: Inputs) -> tuple[dict[str, Any], list[Any]]:
    """The inputs of `Layer.gradient()`, as those of the forward and the upstream gradients."""
    rest = dict(inputs)
    upstream: list[Any] = []
    while upstream_name(len(upstream)) in rest:
        upstream.append(rest.pop(upstream_name(len(upstream))))
    return rest, upstream
