"""Backward passes that are no gradient alone, but are right within the library they belong to.

Each looks just like a common slip, so only the user can confirm it, with `Spec(assume=...)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Convention:
    meaning: str
    of_data: Callable[[Any, Any], Any] = lambda gradient, x: gradient
    of_parameter: Callable[[Any, Any], Any] = lambda gradient, x: gradient


# Each rule turns what the backward gave into the gradient proper. `x` is the first data input.
CONVENTIONS = {
    "mean over rows": Convention(
        "the parameter gradients are averaged over the rows of the batch, not summed",
        of_parameter=lambda gradient, x: gradient * x.shape[0],
    ),
    "mean over columns": Convention(
        "the parameter gradients are averaged over the columns of the batch, not summed",
        of_parameter=lambda gradient, x: gradient * x.shape[-1],
    ),
    "softmax logits": Convention(
        "the gradient is for the logits of a softmax that comes before the loss",
        of_data=lambda gradient, p: gradient / p,
    ),
    "sigmoid logits": Convention(
        "the gradient is for the logits of a sigmoid that comes before the loss",
        of_data=lambda gradient, p: gradient / (p * (1 - p)),
    ),
    "takes output": Convention("the derivative is given the forward's output, not its input"),
}
