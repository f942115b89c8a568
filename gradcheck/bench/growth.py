"""Timing a user's forward and backward over growing sizes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradcheck.bench.results import Growth
from gradcheck.bench.stopwatch import Call, measure
from gradcheck.discover import Found
from gradcheck.model.example import Example
from gradcheck.model.layer import Layer, Refusal
from gradcheck.model.problem import Problem
from gradcheck.model.running import fresh_inputs, preserved_state
from gradcheck.prepare import prepare
from gradcheck.search.building import typical_example

BUDGET = 0.02  # seconds for each pass at each size
SLOW = 0.05  # seconds for one call, past which the sizes stop growing
FEWEST_INPUTS, MOST_INPUTS = 100, 10**6
MOST_REJECTIONS = 12  # lengths in a row, as a layer may need even ones or a power of two
LENGTHS = sorted({round(2 ** (step / 4)) for step in range(4, 81)})


def time_layer(found: Found, seed: int = 0) -> list[Growth] | str:
    """One result for each mode that has a backward, or else why there is none."""
    results = []
    for problem in prepare(found.spec):
        try:
            with preserved_state():
                results.append(_grow(f"{found.name} {problem.mode}".strip(), problem, seed))
        except Refusal:
            continue
        except Exception as error:
            return f"it raised {error!r}. `gradcheck audit` shows where"
    return results or "its backward refuses to run"


def _grow(name: str, problem: Problem, seed: int) -> Growth:
    rows = []
    for size, example in _doubling(problem, seed):
        seconds = measure(_passes(problem.layer, example), BUDGET)
        rows.append((size, seconds["forward"], seconds["backward"]))
        if max(seconds.values()) > SLOW:
            break
    return Growth(name, *zip(*rows))


def _doubling(problem: Problem, seed: int) -> Iterator[tuple[int, Example]]:
    """Examples with at least twice the inputs of the one before, or the largest that there is."""
    wanted, rejections = FEWEST_INPUTS, 0
    for length in LENGTHS:
        try:
            example = typical_example(problem, length, seed)
            names = (*problem.wrt, *example.parameters)
            size = sum(np.size(example.inputs[name]) for name in names)
            if size < wanted and (wanted > FEWEST_INPUTS or length < LENGTHS[-1]):
                continue
            problem.layer.run(fresh_inputs(example))
        except Exception:
            rejections += 1
            if rejections == MOST_REJECTIONS or length == LENGTHS[-1]:
                raise
            continue
        yield size, example
        wanted, rejections = 2 * size, 0
        if wanted > MOST_INPUTS:
            return


def _passes(layer: Layer, example: Example) -> dict[str, Call]:
    def after_forward() -> tuple[Any, ...]:
        outputs, pullback = layer.run(fresh_inputs(example))
        return pullback, [np.ones_like(y) for y in outputs]

    return {
        "forward": Call(layer.run, setup=lambda: (fresh_inputs(example),)),
        "backward": Call(lambda pullback, dy: pullback(dy), setup=after_forward),
    }
