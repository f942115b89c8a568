"""The one protocol that every calling convention and array library is adapted to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = Mapping[str, Any]

# From one upstream gradient per output to gradients by input name. None stands for zero.
Pullback: TypeAlias = Callable[[Sequence[Any]], Mapping[str, Any]]


class BrokenContract(Exception):
    """The backward returned something that is not one gradient per input: verdict `wrong`."""


class BuildFailed(Exception):
    """The constructor or a setup method raised, before the forward could run."""

    def __init__(self, cause: Exception) -> None:
        super().__init__(cause)
        self.cause = cause


class Refusal(Exception):
    """The backward declines to run in this mode, as many do in eval mode. That is no fault."""


class Layer(ABC):
    """A forward and its backward, over a flat mapping of named values."""

    # The gradient of a real loss by z = x + iy is dL/dx + imaginary_sign * i * dL/dy.
    imaginary_sign = 1
    takes_none = False  # whether the pullback takes None for an unused output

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
        """Forward mode: the tangent of each output, from one for each differentiated input."""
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
