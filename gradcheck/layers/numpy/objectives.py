"""The scalar that a backward differentiates, where the forward stops short of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradcheck.layers.binding import Objective

Reduction = Callable[[Any], Any]

REDUCTIONS: dict[str, Reduction] = {
    "sum": lambda terms: terms.sum(),
    "mean": lambda terms: terms.sum() / terms.size,
    "sum over the number of rows": lambda terms: terms.sum() / terms.shape[0],
    "sum over the number of columns": lambda terms: terms.sum() / terms.shape[-1],
}
QUADRATIC: dict[str, Callable[[Any, Any], Any]] = {
    "(a - y)**2 / 2": lambda a, y: (a - y) ** 2 / 2,
    "(a - y)**2": lambda a, y: (a - y) ** 2,
}
LOGARITHMIC: dict[str, Callable[[Any, Any], Any]] = {
    "-y log(a)": lambda a, y: -y * np.log(a),
    "-y log(a) - (1 - y) log(1 - a)": lambda a, y: -y * np.log(a) - (1 - y) * np.log(1 - a),
}
COSTS = QUADRATIC | LOGARITHMIC


def reductions() -> list[Objective]:
    """For a loss that returns one term for each sample or entry."""
    return [_reduction(name) for name in REDUCTIONS]


def costs() -> list[Objective]:
    """For a network whose backward takes the target, and whose cost is only implied."""
    return [_cost(formula, reduction) for formula in COSTS for reduction in REDUCTIONS]


def as_rows(target: Any, output: Any) -> Any:
    """The target in the shape of the output. Class labels become rows with a single one."""
    rows = np.eye(output.shape[-1])[target] if target.dtype.kind == "i" else target
    if rows.shape != output.shape:
        raise ValueError(f"the target has shape {target.shape}, and the output {output.shape}")
    return rows


def _reduction(name: str) -> Objective:
    return Objective(f"the {name} of the output", lambda output, _: REDUCTIONS[name](output))


def _cost(formula: str, reduction: str) -> Objective:
    def function(output: Any, target: Any) -> Any:
        return REDUCTIONS[reduction](COSTS[formula](output, as_rows(target, output)))

    return Objective(f"the {reduction} of {formula}", function, formula in LOGARITHMIC)
