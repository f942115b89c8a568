"""The one protocol that every calling convention and framework is adapted to."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Inputs: TypeAlias = Mapping[str, Any]
Size: TypeAlias = int | tuple[int | str | None, int | str | None]

# From one upstream gradient per output to gradients by input name. None stands for zero.
Pullback: TypeAlias = Callable[[Sequence[Any]], Mapping[str, Any]]


class BrokenContract(Exception):
    """The backward returned something that is not one gradient per input: verdict `wrong`."""


class Refusal(Exception):
    """The backward declines to run in this mode, as many do in eval mode. That is no fault."""


class Unjudgeable(Exception):
    """An adapter could not build or run the layer from what it inferred: `inconclusive`."""

    def __init__(self, reason: str, guess: str = "") -> None:
        super().__init__(reason)
        self.guess = guess  # a Spec to paste, which lacks only the missing fact


class Layer(ABC):
    """A forward and its backward, over a flat mapping of named values."""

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


@dataclass(frozen=True)
class Problem:
    """One mode of one layer, with all that the engine needs to audit it."""

    layer: Layer
    inputs: Inputs  # flat: each is a declaration, a Hypothesis strategy or a plain value
    wrt: tuple[str, ...]  # the inputs to differentiate; parameters always are
    sizes: Mapping[str, Size] = field(default_factory=dict)
    mode: str = ""  # such as "eval"; tells the problems of one Spec apart
    rtol: float = 0.0
    reference: Layer | None = None  # a plain forward, for the oracle to run in place of a kernel
    max_shapes: int | None = None  # for frameworks that compile anew for each shape
    unchecked: Sequence[str] = ()  # what cannot be checked, and why; runs may add to it
    guess: str = ""  # if the inputs were inferred, a Spec to paste when the guess does not run
    doubt: str = ""  # why a pass would not be the whole truth; it then becomes `inconclusive`
