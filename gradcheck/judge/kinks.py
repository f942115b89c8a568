"""Directions that stay on a kink, along which every valid subgradient gives the same slope."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from gradcheck.judge.directions import valid
from gradcheck.judge.finding import Aside, Finding
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, joined, signed, split_like
from gradcheck.oracle.point import Point

BUDGET = 8  # directions an example


def along_kinks(
    point: Point, names: Sequence[str], judge: Callable[[Direction], Finding]
) -> Iterator[Finding]:
    """Move equal entries together, and leave zeros alone; then close in on a single kink."""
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
            yield (finding := judge(direction))
            if finding.aside is Aside.KINK and len(entries) > 1:
                pending += _halves(entries, group[entries])


def _halves(entries: Array, groups: Array) -> list[Array]:
    """Split between groups while there are several, so that ties hold as long as they can."""
    starts = np.flatnonzero(np.diff(groups)) + 1
    middle = starts[len(starts) // 2] if len(starts) else len(entries) // 2
    return [entries[:middle], entries[middle:]]
