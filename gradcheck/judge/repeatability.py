"""Whether a backward gives the same result each time, and the likely cause if it does not."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradcheck.judge.native import gradient_name
from gradcheck.judge.sequences import UseFault
from gradcheck.model import running
from gradcheck.model.example import Example, upstream_for
from gradcheck.model.layer import Array
from gradcheck.model.problem import Problem
from gradcheck.model.sameness import differing, same_outputs
from gradcheck.model.training import Step, Trial, Use
from gradcheck.model.unwritten import filled_with

FEW = 2  # runs that show a result which varies every time
MANY = 300  # show a race that strikes once in 20 runs, in all but one trial of a million
NUMBERS = 3_000_000  # a large example is run fewer times, to stay within this many in all

REASONS = {
    Trial.FILLED: "{} is not repeatable: it holds uninitialised memory, which was allocated and "
    "never written. Allocate zeros, or write every entry",
    Trial.REPEATED: "{} is not repeatable: it varies between identical runs, beyond reordered "
    "sums. The likely cause is a race, or else what earlier calls left behind",
    Trial.RESEEDED: "{} is not repeatable: the backward draws random numbers again. "
    "Save the forward's, or restore the state of its generator",
}


class _Run(NamedTuple):
    example: Example  # with its dy
    outputs: list[Array]
    gradients: dict[str, Array]


def unrepeatable(problem: Problem, example: Example, runs: int) -> UseFault | None:
    """Each cause is told by changing it alone. A race needs no change, so it comes before seeds."""
    trials = (Trial.FILLED, Trial.REPEATED, Trial.RESEEDED)
    return next(filter(None, (trial_fault(problem, example, t, runs) for t in trials)), None)


def has_changed(problem: Problem, example: Example, gradients: dict[str, Array]) -> bool:
    """Whether the example now gives other gradients than these, if only in their last bit."""
    run = _run(problem, example)
    return run is not None and not all(
        np.array_equal(run.gradients[name], gradient, equal_nan=True)
        for name, gradient in gradients.items()
    )


def trial_fault(
    problem: Problem, example: Example, trial: Trial, runs: int = MANY
) -> UseFault | None:
    if trial is Trial.FILLED:
        found = _unwritten(problem, example)
    elif trial is Trial.RESEEDED:
        found = _varying(lambda count: _run(problem, example, count), range(1 + FEW))
    else:
        size = sum(np.size(example.inputs[name]) for name in _names(problem, example))
        affordable = max(FEW, NUMBERS // max(size, 1))
        _run(problem, example)  # so that no run meets what another example left behind
        found = _varying(lambda _: _run(problem, example), range(1 + min(runs, affordable)))
    if found is None:
        return None
    run, name = found
    reason = REASONS[trial].format(gradient_name(name))
    return UseFault("wrong", reason, Use((Step((run.example,)),), trial))


def _unwritten(problem: Problem, example: Example) -> tuple[_Run, str] | None:
    def filled(value: float) -> _Run | None:
        with filled_with(value, problem.sources):
            return _run(problem, example)

    if (poisoned := filled(math.nan)) is None:
        return None
    spoilt = {name: nan for name, g in poisoned.gradients.items() if (nan := np.isnan(g)).any()}
    if spoilt and (clean := filled(0.0)):
        for name, nan in spoilt.items():
            if (gradient := clean.gradients[name]).shape == nan.shape and np.isfinite(
                gradient[nan]
            ).any():
                return clean, name
    return None


def _varying(run: Callable[[int], _Run | None], counts: Iterable[int]) -> tuple[_Run, str] | None:
    """A forward that varies too is random, which is no fault of the backward's."""
    runs = filter(None, map(run, counts))
    if first := next(runs, None):
        for other in runs:
            if not same_outputs(other.outputs, first.outputs):
                return None
            for name in _differing(other, first):
                return first, name
    return None


def _differing(run: _Run, other: _Run) -> list[str]:
    shared = {name: g for name, g in run.gradients.items() if name in other.gradients}
    return differing(shared, other.gradients, run.example.dy)


def _run(problem: Problem, example: Example, reseed: int = 0) -> _Run | None:
    try:
        returned, pullback = running.run(problem.layer, running.fresh_inputs(example), example.seed)
        outputs = [np.array(y) for y in returned]
        example = replace(example, dy=example.dy or upstream_for(outputs, example))
        if reseed:
            running.seed_generators(example.seed + reseed)
        found = pullback([running.fresh(dy, example.layouts.get("dy")) for dy in example.dy])
        gradients = {
            name: np.zeros_like(example.inputs[name])
            if found.get(name) is None
            else np.array(found[name])
            for name in _names(problem, example)
        }
        is_finite = all(np.isfinite(y).all() for y in outputs)
        is_numeric = all(g.dtype != object for g in gradients.values())
    except running.LAYER_FAILURES:
        return None
    return _Run(example, outputs, gradients) if is_finite and is_numeric else None


def _names(problem: Problem, example: Example) -> tuple[str, ...]:
    return problem.wrt + example.parameters
