"""The axes of a problem, and lengths for them that respect their bounds."""

import math
from collections.abc import Mapping
from numbers import Integral

from gradcheck.errors import UsageError
from gradcheck.model.declarations import Derived, Floats, Indices, OneHot, is_strategy
from gradcheck.model.dims import axes_in, ends_of, length
from gradcheck.model.layer import Inputs
from gradcheck.model.problem import Problem

SHORT = 7  # a wish up to this counts from the least length, so that it leaves room for a kernel


class Axes:
    def __init__(self, problem: Problem) -> None:
        self.bounds = {axis: ends_of(size) for axis, size in problem.sizes.items()}
        declared = problem.inputs.values()
        self.shapes = [d.dims for d in declared if isinstance(d, Floats | Indices | OneHot)]
        used = axes_in(
            [
                *(term for dims in self.shapes for term in dims),
                *(d.below for d in declared if isinstance(d, Indices)),
                *(end for ends in self.bounds.values() for end in ends if isinstance(end, str)),
            ]
        )
        needed = [name for d in declared if isinstance(d, Derived) for name in d.needs]
        # An integer input, such as a kernel size, may stand in a shape.
        self.given = [name for name in used if _may_be_integer(problem.inputs.get(name, ""))]
        self.names = list(
            dict.fromkeys(
                [name for name in used if name not in self.given]
                + [name for name in needed if name not in problem.inputs or name in self.bounds]
            )
        )
        self.free = [name for name in self.names if not self._is_fixed(name)]
        for unknown in (axis for axis in self.bounds if axis not in self.names):
            raise UsageError(
                f"sizes names {unknown!r}, which is not an axis of any input. "
                f"The axes are: {', '.join(self.names) or 'none'}."
            )

    def resolve(self, wishes: Mapping[str, int], values: Inputs, exact: bool) -> dict[str, int]:
        """The lengths nearest to those wished for."""
        sizes = {name: _as_length(name, values[name]) for name in self.given}

        def settle(axis: str, waiting: tuple[str, ...]) -> None:
            if axis in waiting:
                raise UsageError(f"The sizes of {' and '.join(waiting)} depend on each other.")
            ends = self.bounds.get(axis, (None, None))
            for other in axes_in(end for end in ends if isinstance(end, str)):
                if other not in sizes:
                    settle(other, (*waiting, axis))
            least, most = (length(end, sizes) if isinstance(end, str) else end for end in ends)
            least = min(1, 1 if most is None else most) if least is None else least
            wish = wishes.get(axis, 1)
            if not exact and wish <= SHORT:
                room = SHORT if most is None else max(most - least + 1, 1)
                wish = least + (wish - 1) % room
            sizes[axis] = max(least, wish if most is None else min(wish, most))

        for axis in self.names:
            settle(axis, ())
        return sizes

    def fit(self, wishes: Mapping[str, int], values: Inputs, limit: int) -> dict[str, int]:
        """Lengths that keep an example near `limit` numbers. The longest axis gives way last."""
        sizes = self.resolve(wishes, values, exact=False)
        longest = max(wishes, key=wishes.__getitem__, default="")
        if self.elements(sizes) <= limit or wishes.get(longest, 0) <= SHORT:
            return sizes
        limit = max(limit, 70 * self.elements(self.resolve({}, values, exact=False)))
        wishes = {axis: wish if axis == longest else min(wish, 2) for axis, wish in wishes.items()}
        while self.elements(sizes := self.resolve(wishes, values, exact=False)) > limit:
            if wishes[longest] <= SHORT:
                break
            wishes[longest] = wishes[longest] // 2 + 1
        return sizes

    def elements(self, sizes: Mapping[str, int]) -> int:
        return sum(math.prod(length(term, sizes) for term in dims) for dims in self.shapes)

    def _is_fixed(self, axis: str) -> bool:
        least, most = self.bounds.get(axis, (1, None))
        return least == most and least is not None


def _may_be_integer(value: object) -> bool:
    return isinstance(value, Integral) or is_strategy(value)


def _as_length(name: str, value: object) -> int:
    if not isinstance(value, Integral):
        raise UsageError(f"A shape names the input {name}, which is {value!r}. Rename the axis.")
    return int(value)
