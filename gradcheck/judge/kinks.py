"""Directions that stay on a kink, along which every valid subgradient gives the same slope."""

from collections.abc import Iterator, Sequence

import numpy as np

from gradcheck.judge.comparison import Comparison
from gradcheck.judge.directions import signed, valid
from gradcheck.judge.finding import Finding
from gradcheck.layer import Array
from gradcheck.oracle.point import Direction
from gradcheck.spec.trees import joined, split_like

BUDGET = 8  # directions an example


def along_kinks(
    comparison: Comparison, names: Sequence[str]
) -> Iterator[tuple[Direction, Finding]]:
    """Move equal entries together, and leave zeros alone; then close in on a single kink."""
    point = comparison.panel.point
    arrays = [point.values[name] for name in names]
    values = joined(arrays)
    distinct, group = np.unique(values, return_inverse=True)
    speeds = signed(distinct.shape, point.example.seed + 1)[group]

    def moving(entries: Array) -> Direction:
        flat = np.zeros(len(values))
        flat[entries] = speeds[entries]
        parts = ((k, valid(point, k, part)) for k, part in zip(names, split_like(flat, arrays)))
        return {name: part for name, part in parts if part.any()}

    by_value = np.argsort(group, kind="stable")
    is_zero = values[by_value] == 0
    pending = [by_value[is_zero], by_value[~is_zero]]
    budget = BUDGET
    while pending and budget:
        entries = pending.pop()
        if direction := moving(entries):
            budget -= 1
            finding = comparison.along(direction, at_kink=True)
            yield direction, finding
            if finding.outcome == "kink" and len(entries) > 1:
                pending += _halves(entries, group[entries])


def _halves(entries: Array, groups: Array) -> list[Array]:
    """Split between groups while there are several, so that ties hold as long as they can."""
    starts = np.flatnonzero(np.diff(groups)) + 1
    middle = starts[len(starts) // 2] if len(starts) else len(entries) // 2
    return [entries[:middle], entries[middle:]]
