"""From a problem at one real call to the problem of all the calls that are like it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gradcheck.errors import Unjudgeable, UsageError
from gradcheck.infer.inputs.guess import same
from gradcheck.infer.varying import arrays
from gradcheck.infer.varying.coefficients import coefficients
from gradcheck.judge.judge import Judge
from gradcheck.judge.native import Stopped
from gradcheck.layers.numpy import state
from gradcheck.model import running
from gradcheck.model.declarations import UNBOUNDED, Floats, PositiveDefinite
from gradcheck.model.dims import Size
from gradcheck.model.dtypes import is_array
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.model.spec import Call
from gradcheck.search.axes import SHORT
from gradcheck.search.building import Builder
from gradcheck.search.given import given_example
from gradcheck.search.limits import CHEAP
from gradcheck.search.literals import numbers_in
from gradcheck.strategies.recipes import Recipe

MOST_UNITS = 7  # of which an axis may have to be a multiple
MOST_COUNT = 8  # of those units that its shortest length may be
MADE_UP = "Only shapes and dtypes were recorded for {}, so their values are our own."


def generalised(problem: Problem, call: Call) -> Problem:
    """Its parameters are declared too, so that a failure can shrink them."""
    try:
        real = given_example(problem, (), seed=0)
    except UsageError:
        raise
    except running.LAYER_FAILURES as failure:
        raise Unjudgeable(
            f"a real call cannot be made again: {running.describe(failure)}"
        ) from None
    names = tuple(dict.fromkeys(problem.wrt + real.parameters))
    gaps = replace(problem.gaps, remedy=problem.gaps.remedy or "Declare its inputs in a Spec.")
    problem = replace(problem, inputs=real.inputs, wrt=names, gaps=gaps)
    real = replace(real, parameters=())
    if call.made_up:
        problem, real = _with_likely_values(problem, real, call)
    if running.try_forward(problem.layer, real) is None:
        return replace(problem, real_examples=(real,))
    reach = 2 * max((n for n in numbers_in(*problem.sources) if n <= UNBOUNDED), default=0)
    domains = {
        name: arrays.like(real.inputs[name], reach, _Response(problem, real, name))
        for name in names
    }
    domains |= coefficients(problem.layer, real.inputs)
    shapes = _Shapes(problem, real, domains, _numbers_held(call))
    shapes.free_axes()
    real = replace(real, sizes={_axis(n): n // unit for n, unit in shapes.units.items()})
    return replace(shapes.declared(), real_examples=(real,))


def _with_likely_values(problem: Problem, real: Example, call: Call) -> tuple[Problem, Example]:
    """A square matrix that we made up is positive definite, if the layer is right only so."""
    gaps = replace(
        problem.gaps, notes=(*problem.gaps.notes, MADE_UP.format(", ".join(call.made_up)))
    )
    made_up = {k: real.inputs[k] for k in call.made_up if k in problem.wrt}
    squares = {k: x for k, x in made_up.items() if x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1}
    if squares and (verdict := Judge(problem)(real).verdict) != "pass":
        definite = PositiveDefinite(())
        values = {
            k: definite.constrain(x.astype(float)).astype(x.dtype) for k, x in squares.items()
        }
        other = replace(real, inputs={**real.inputs, **values})
        declared = replace(problem, inputs={**problem.inputs, **dict.fromkeys(squares, definite)})
        if Judge(declared)(other).verdict == "pass":
            doubt = (
                f"it is right only for symmetric {', '.join(squares)}, whose values were not seen"
            )
            doubts = (*gaps.doubts, *[doubt] * (verdict != "inconclusive"))
            problem, real, gaps = (
                replace(problem, inputs=other.inputs),
                other,
                replace(gaps, doubts=doubts),
            )
    return replace(problem, gaps=gaps), real


@dataclass(frozen=True)
class _Response:
    """Whether the forward is finite at such values of one array, and moves with them."""

    problem: Problem
    real: Example
    name: str

    def __call__(self, values: Array) -> bool:
        one, other = (self._outputs(each) for each in (values, np.flip(values) * 1.125))
        return one is not None and other is not None and not same(one, other)

    def _outputs(self, values: Array) -> list[Array] | None:
        changed = {self.name: np.asarray(values, self.real.inputs[self.name].dtype)}
        return running.try_forward(
            self.problem.layer, replace(self.real, inputs={**self.real.inputs, **changed})
        )


@dataclass
class _Shapes:
    """Finds the real lengths that may change, by changing each in every array that has it."""

    problem: Problem
    real: Example
    domains: dict[str, Floats]
    held: set[int]
    units: dict[int, int] = field(default_factory=dict)  # that each free length is a multiple of
    least: dict[int, int] = field(default_factory=dict)  # of those units
    capped: set[int] = field(default_factory=set)  # the lengths that may only shrink
    tied: set[int] = field(default_factory=set)  # the lengths that options follow

    def __post_init__(self) -> None:
        inputs = self.real.inputs
        given = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray) and is_array(x)}
        self.constants = {name: x for name, x in given.items() if name not in self.domains}
        self.lengths = sorted({n for x in given.values() for n in x.shape if n > 1}, reverse=True)

    def free_axes(self) -> None:
        rigid = {n for x in self.constants.values() for n in arrays.rigid_lengths(x, self.lengths)}
        for length in (n for n in self.lengths if n not in rigid):
            if not self._frees(length):
                self.tied.add(length)
                if not (length in self.held and self._frees(length)):
                    self.tied.remove(length)
        shortest = Builder(self.declared()).axes.elements(
            {_axis(n): k for n, k in self.least.items()}
        )
        for length, count in self.least.items():
            longer = self._example(length, count + SHORT)
            if shortest > CHEAP or not (longer and running.try_forward(self.problem.layer, longer)):
                self.capped.add(length)

    def declared(self) -> Problem:
        inputs: dict[str, Any] = {}
        for name, value in self.real.inputs.items():
            if name in self.domains:
                inputs[name] = replace(self.domains[name], dims=tuple(map(self._term, value.shape)))
            elif name in self.constants:
                inputs[name] = arrays.constant_like(value, self._term, self.lengths)
            else:
                inputs[name] = arrays.option_like(value, self._term, self.tied)
        # A constant can be cut short, but what it would hold further on is unknown.
        capped = self.capped | {n for x in self.constants.values() for n in x.shape}
        sizes: dict[str, Size] = {
            _axis(n): (self.least.get(n, 1), n // unit if n in capped else None)
            for n, unit in self.units.items()
        }
        return replace(self.problem, inputs=inputs, sizes=sizes)

    def _term(self, length: int) -> str:
        if length not in self.units:
            return str(length)
        return _axis(length) if self.units[length] == 1 else f"{self.units[length]}*{_axis(length)}"

    def _frees(self, length: int) -> bool:
        for unit, count in _shorter(length):
            self.units[length] = unit
            examples = (self._example(length, each) for each in (count, count + 1))
            if all(each and running.try_forward(self.problem.layer, each) for each in examples):
                if self._is_built_for(length, count + 1 + (unit * (count + 1) == length)):
                    break
                self.least[length] = count
                return True
        self.units.pop(length, None)
        return False

    def _is_built_for(self, length: int, count: int) -> bool:
        """Whether it holds this length as a number, and is right only there."""
        if length not in self.held or (other := self._example(length, count)) is None:
            return False
        judge, own = Judge(self.declared()), self._example(length, length // self.units[length])
        return judge(other).is_fault and not (own and judge(own).is_fault)

    def _example(self, length: int, count: int) -> Example | None:
        """The lengths that are already free are kept short, to save time."""
        sizes = {_axis(n): min(least + 1, n // self.units[n]) for n, least in self.least.items()}
        sizes[_axis(length)] = count
        with suppress(Stopped):
            return Builder(self.declared()).at_sizes(Recipe(0, sizes), sizes)
        return None


def _shorter(length: int) -> Iterator[tuple[int, int]]:
    """Each unit that divides it, with each count of them that might be the least."""
    units = [n for n in range(1, min(length // 2, 256) + 1) if length % n == 0][:MOST_UNITS]
    for unit in units:
        yield from ((unit, count) for count in range(1, min(length // unit, MOST_COUNT) + 1))


def _axis(length: int) -> str:
    return f"n{length}"


def _numbers_held(call: Call) -> set[int]:
    held = state.walk([dict(call.inputs), getattr(call.forward, "__self__", None)])
    return {int(n) for n in held.values() if isinstance(n, int | np.integer)}
