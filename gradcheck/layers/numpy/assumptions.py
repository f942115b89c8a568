"""Backward passes that are no gradient alone, but are right within the library they belong to.

Each looks just like a common slip, so only the user can confirm it, with `Spec(assume=...)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Assumption:
    """What `assume=` may confirm, and how it turns the backward's result into a gradient."""

    meaning: str
    applies_to: Literal["parameters", "probabilities", "argument"]
    of_data: Callable[[Any, Any], Any] = lambda gradient, x: gradient
    of_parameter: Callable[[Any, Any], Any] = lambda gradient, x: gradient


# `x` is the first data input.
ASSUMPTIONS = {
    "mean over rows": Assumption(
        "the parameter gradients are averaged over the rows of the batch, not summed",
        "parameters",
        of_parameter=lambda gradient, x: gradient * x.shape[0],
    ),
    "mean over columns": Assumption(
        "the parameter gradients are averaged over the columns of the batch, not summed",
        "parameters",
        of_parameter=lambda gradient, x: gradient * x.shape[-1],
    ),
    "softmax logits": Assumption(
        "the gradient is for the logits of a softmax that comes before the loss",
        "probabilities",
        of_data=lambda gradient, p: gradient / p,
    ),
    "sigmoid logits": Assumption(
        "the gradient is for the logits of a sigmoid that comes before the loss",
        "probabilities",
        of_data=lambda gradient, p: gradient / (p * (1 - p)),
    ),
    "takes output": Assumption(
        "the derivative is given the forward's output, not its input", "argument"
    ),
}
