"""From a failing use to one that a person can retype."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from gradcheck.judge.sequences import UseFault
from gradcheck.judge.uses import use_fault
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.training import Step, Use
from gradcheck.search.building import Builder

LENGTHS = (*range(1, 9), 16, 17, 33, 65, 129, 257)  # to try for an axis, the shortest first


def shrunk_use(builder: Builder, fault: UseFault) -> UseFault:
    """Fewer calls, then shorter axes, then rounder values, while the verdict stays."""

    def first_failing(candidates: Iterable[Use | None]) -> UseFault:
        found = (use_fault(builder.problem, use) for use in candidates if use)
        return next((each for each in found if each and each.verdict == fault.verdict), fault)

    while (simpler := first_failing(_fewer_calls(fault.use))) is not fault:
        fault = simpler
    if any(example.layouts for example in fault.use.examples):
        fault = first_failing([fault.use.mapped(partial(replace, layouts={}))])
    for axis in builder.axes.free:
        fault = first_failing(_shorter(builder, fault.use, axis))
    return first_failing(fault.use.mapped(partial(_rounded, builder, n)) for n in (0, 1, 2))


def _fewer_calls(use: Use) -> Iterator[Use]:
    for index, step in enumerate(use.steps):
        before, after = use.steps[:index], use.steps[index + 1 :]
        if after:
            yield replace(
                use,
                steps=(
                    *before,
                    replace(after[0], updates=after[0].updates and bool(before)),
                    *after[1:],
                ),
            )
        for other in _simpler(step):
            yield replace(use, steps=(*before, other, *after))


def _simpler(step: Step) -> Iterator[Step]:
    if len(step.backwards) > 1:
        yield replace(step, backwards=step.backwards[:-1])
    if len(step.examples) > 1:
        yield replace(step, examples=step.examples[:1], backwards=((0,),))
    for name in step.frozen:
        yield replace(step, frozen=tuple(other for other in step.frozen if other != name))


def _shorter(builder: Builder, use: Use, axis: str) -> Iterator[Use | None]:
    """Every example loses as much, so that those of different lengths stay so."""
    least = min(example.sizes[axis] for example in use.examples)

    def cut(drop: int, skip: int, example: Example) -> Example | None:
        return builder.altered(example, {axis: example.sizes[axis] - drop}, skip={axis: skip})

    for drop in (least - length for length in LENGTHS if length < least):
        yield from (use.mapped(partial(cut, drop, skip)) for skip in (0, drop))


def _rounded(builder: Builder, decimals: int, example: Example) -> Example | None:
    def rounded(array: Array) -> Array:
        if array.dtype.kind == "c":
            return array
        return np.asarray(np.round(array.astype(float), decimals) + 0.0, array.dtype)

    values = {name: rounded(example.inputs[name]) for name in builder.editable(example)}
    return builder.with_values(replace(example, dy=tuple(map(rounded, example.dy))), values)
