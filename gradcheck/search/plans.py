"""The structure of a sequence of calls, and the concrete use that it gives."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeAlias

import numpy as np
from hypothesis import strategies as st

from gradcheck.judge.native import Stopped
from gradcheck.judge.sequences import FreshRuns, UseFault, sequence_fault
from gradcheck.model.example import Example
from gradcheck.model.training import Loss, Step, Use
from gradcheck.search.building import Builder
from gradcheck.strategies.recipes import Recipe

Backwards: TypeAlias = tuple[tuple[int, ...], ...]

ONCE: Backwards = ((0,),)
TWICE: Backwards = ((0,), (0,))
IN_ORDER: Backwards = ((0,), (1,))
LAST_FIRST: Backwards = ((1,), (0,))
ONE_GRAPH: Backwards = ((0, 1),)
MOST_STEPS = 4


@dataclass(frozen=True)
class Move:
    """A step without its values. Each forward gets new ones."""

    backwards: Backwards = ONCE
    loss: Loss = Loss.WEIGHTED
    frozen: tuple[str, ...] = ()
    updates: bool = False
    resize: tuple[str, int] | None = None  # an axis, and how much longer the last forward has it


Plan: TypeAlias = Sequence[Move]


class Planner:
    """Tries plans at the sizes and hyperparameters of one example, with generic values."""

    def __init__(self, builder: Builder, base: Example) -> None:
        self.builder, self.base = builder, base
        self.contract = builder.problem.layer.contract
        self._afresh = FreshRuns(builder.problem.layer)
        self._example = cache(self._new_example)

    def explicit(self) -> Iterator[Plan]:
        """Each way of use on its own, so that none hangs on the seed."""
        contract = self.contract
        if contract.has_graphs:
            yield from ([Move(backwards)] for backwards in (TWICE, IN_ORDER, ONE_GRAPH))
        yield from ([Move(loss=loss)] for loss in self._losses[1:])
        yield from ([Move(frozen=frozen)] for frozen in self._frozen[1:])
        if contract.has_steps:
            yield [Move(), Move()]
            yield from [[Move(), Move(updates=True)]] * contract.has_updates
            yield from ([Move(), Move(resize=resize)] for resize in self._resizes[1:])
            if contract.has_graphs:
                yield from ([Move(IN_ORDER, resize=resize)] for resize in self._resizes[1::2])
            yield [Move(updates=contract.has_updates)] * MOST_STEPS

    def plans(self) -> st.SearchStrategy[Plan]:
        """They shrink to few steps, each of one plain forward and backward."""
        orders = (
            [ONCE, TWICE, IN_ORDER, LAST_FIRST, ONE_GRAPH] if self.contract.has_graphs else [ONCE]
        )
        moves = st.builds(
            Move,
            st.sampled_from(orders),
            st.sampled_from(self._losses[:2]),  # a zero gradient would hide any other fault
            st.sampled_from(self._frozen),
            st.sampled_from([False, self.contract.has_updates]),
            st.sampled_from(self._resizes),
        )
        return st.lists(moves, min_size=1, max_size=MOST_STEPS)

    def fault(self, plan: Plan) -> UseFault | None:
        use = self._use(plan)
        return sequence_fault(use, self._afresh) if use else None

    def _use(self, plan: Plan) -> Use | None:
        """None if the layer cannot be built at these sizes."""
        steps: list[Step] = []
        counts = itertools.count()
        for move in plan:
            forwards = 1 + max(map(max, move.backwards))
            # The gradients of one graph are added up, so they must have one shape.
            first = move.resize if move.backwards == ONE_GRAPH else None
            resizes = [first, move.resize][-forwards:]
            examples = [self._example(next(counts), resize) for resize in resizes]
            if not all(examples):
                return None
            updates = move.updates and bool(steps)
            made = tuple(filter(None, examples))
            steps.append(Step(made, move.backwards, move.loss, move.frozen, updates))
        return Use(tuple(steps))

    def _new_example(self, count: int, resize: tuple[str, int] | None) -> Example | None:
        builder, base = self.builder, self.base
        options, wishes = builder.options(base), dict(base.sizes)
        if resize:
            wishes[resize[0]] += resize[1]
        sizes = builder.axes.resolve(wishes, {**builder.problem.inputs, **options}, exact=True)
        with suppress(Stopped):
            example = builder.at_sizes(Recipe(base.seed + count, sizes, options=options), sizes)
            # Given arrays get new values too, which mostly lie in the same domain.
            given = [
                k for k in builder.problem.wrt if example.inputs[k] is builder.problem.inputs[k]
            ]
            moved = {k: np.roll(example.inputs[k], count) * 0.875**count for k in given}
            return builder.with_values(example, moved) if moved else example
        return None

    @cached_property
    def _losses(self) -> list[Loss]:
        return list(Loss) if self.contract.takes_any_loss else [Loss.WEIGHTED]

    @cached_property
    def _frozen(self) -> list[tuple[str, ...]]:
        """None; then each gradient left out; then each alone."""
        names = tuple(dict.fromkeys(self.builder.problem.wrt + self.base.parameters))
        if not self.contract.sees_frozen or len(names) < 2:
            return [()]
        others = (tuple(other for other in names if other != name) for name in names)
        return list(dict.fromkeys([(), *((name,) for name in names), *others]))

    @cached_property
    def _resizes(self) -> list[tuple[str, int] | None]:
        """None, and each axis longer and shorter, if the parameters keep their shapes."""
        resizes: list[tuple[str, int] | None] = [None]
        for axis in self.builder.axes.free:
            other = self._example(0, (axis, 1)) or self._example(0, (axis, -1))
            if other and _parameter_shapes(other) == _parameter_shapes(self.base):
                resizes += [(axis, 1), (axis, -1)]
        return resizes


def _parameter_shapes(example: Example) -> dict[str, tuple[int, ...]]:
    return {name: example.inputs[name].shape for name in example.parameters}
