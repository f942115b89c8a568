"""The scalar that a backward differentiates, where the forward stops short of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

Reduction = Callable[[Any], Any]

REDUCTIONS: dict[str, Reduction] = {
    "sum": lambda terms: terms.sum(),
    "mean": lambda terms: terms.sum() / terms.size,
    "sum over the number of rows": lambda terms: terms.sum() / terms.shape[0],
    "sum over the number of columns": lambda terms: terms.sum() / terms.shape[-1],
}
COSTS: dict[str, Callable[[Any, Any], Any]] = {
    "(a - y)**2 / 2": lambda a, y: (a - y) ** 2 / 2,
    "(a - y)**2": lambda a, y: (a - y) ** 2,
    "-y log(a)": lambda a, y: -y * np.log(a),
    "-y log(a) - (1 - y) log(1 - a)": lambda a, y: -y * np.log(a) - (1 - y) * np.log(1 - a),
}


@dataclass(frozen=True)
class Objective:
    text: str
    function: Callable[[Any, Any], Any]  # of the output and the target


def reductions() -> list[Objective]:
    """For a loss that returns one term for each sample or entry."""
    return [
        Objective(f"the {name} of the output", lambda a, y, reduce=reduce: reduce(a))  # type: ignore[misc]
        for name, reduce in list(REDUCTIONS.items())[:3]
    ]


def costs() -> list[Objective]:
    """For a network whose backward takes the target, and whose cost is only implied."""
    return [_cost(formula, reduction) for formula in COSTS for reduction in REDUCTIONS]


def _cost(formula: str, reduction: str) -> Objective:
    def function(output: Any, target: Any) -> Any:
        if target.dtype.kind == "i":
            target = np.eye(output.shape[-1])[target]
        if target.shape != output.shape:
            raise ValueError(f"the target has shape {target.shape}, the output {output.shape}")
        return REDUCTIONS[reduction](COSTS[formula](output, target))

    return Objective(f"the {reduction} of {formula}", function)
