"""The ways in which training uses a layer, beyond one forward and one backward on a new object."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from gradcheck.model.example import Example

CALLS = "<calls>"  # the input under which a counterexample holds its use; no argument is so named


class Loss(StrEnum):
    """What a backward is sent."""

    WEIGHTED = "weighted"  # the example's dy
    SUM = "sum"  # ones that all share one place in memory, as from `y.sum()`
    ZERO = "zero"
    UNDEFINED = "undefined"  # no dy at all, as from a later layer that returns None


class Trial(StrEnum):
    """How the calls of a use are made."""

    ONCE = "once"
    REPEATED = "repeated"  # many times, each from the start
    RESEEDED = "reseeded"  # with other random numbers for the backward alone
    FILLED = "filled"  # with NaN in all memory that is allocated and not written


@dataclass(frozen=True)
class Step:
    """One step of training: a forward for each example, and then the backwards."""

    examples: tuple[Example, ...]
    backwards: tuple[tuple[int, ...], ...] = ((0,),)  # for each, the forwards that its loss adds up
    loss: Loss = Loss.WEIGHTED
    frozen: tuple[str, ...] = ()  # the inputs and parameters that need no gradient
    updates: bool = False  # whether an optimiser first changes the parameters


@dataclass(frozen=True)
class Use:
    """Steps on one object."""

    steps: tuple[Step, ...]
    trial: Trial = Trial.ONCE

    @property
    def examples(self) -> Iterator[Example]:
        return (example for step in self.steps for example in step.examples)

    def mapped(self, change: Callable[[Example], Example | None]) -> "Use | None":
        """The same calls on changed examples. None if any of those is."""
        steps = []
        for step in self.steps:
            examples = tuple(filter(None, map(change, step.examples)))
            if len(examples) < len(step.examples):
                return None
            steps.append(replace(step, examples=examples))
        return replace(self, steps=tuple(steps))


def as_counterexample(use: Use, library: str) -> Example:
    """Its first example, with the whole use as one more input, of data that JSON can store."""
    steps = [
        (
            [
                (dict(e.inputs), e.dy, e.parameters, dict(e.layouts), dict(e.sizes), e.seed)
                for e in s.examples
            ],
            s.backwards,
            s.loss.value,
            s.frozen,
            s.updates,
        )
        for s in use.steps
    ]
    first = next(use.examples)
    return replace(first, inputs={**first.inputs, CALLS: (library, use.trial.value, steps)}, dy=())


def use_of(counterexample: Example) -> tuple[Use, str]:
    """The inverse of `as_counterexample`. Raises LookupError for any other example."""

    def step(examples: Any, backwards: Any, loss: str, frozen: Any, updates: bool) -> Step:
        made = (Example(*fields, counterexample.mode, seed) for *fields, seed in examples)  # type: ignore[call-arg]
        return Step(tuple(made), backwards, Loss(loss), frozen, updates)

    try:
        library, trial, steps = counterexample.inputs[CALLS]
        return Use(tuple(step(*fields) for fields in steps), Trial(trial)), library
    except (TypeError, ValueError) as malformed:
        raise LookupError(CALLS) from malformed
