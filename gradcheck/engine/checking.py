"""Judging one problem at the point that the user gave."""

from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck import frameworks
from gradcheck.adapters.flat import flat_outputs
from gradcheck.engine.tally import Tally
from gradcheck.errors import UsageError
from gradcheck.example import Example
from gradcheck.judge.directions import signed
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.layer import Array, Problem
from gradcheck.oracle import native
from gradcheck.report import Report
from gradcheck.search.limits import CHEAP, elements, refuse_if_too_large
from gradcheck.spec.declarations import is_generated


def check_problem(problem: Problem, dy: Any, seed: int, screen: bool, diagnose: bool) -> Report:
    dy = None if problem.mode.endswith("second order") else dy  # whose outputs are others
    example = given_example(problem, dy, seed)
    judge, is_small = Judge(problem), elements(example) <= CHEAP
    tally = Tally(judge)
    first = judge(example, screen and not is_small)
    tally.add(first)
    for variant in _variants(first, vary_dy=screen and is_small and dy is None):
        if tally.fault is None and (second := judge(variant, screen)).verdict != "inconclusive":
            tally.add(second)
    return tally.explained() if diagnose else tally.report()


def given_example(problem: Problem, dy: Any, seed: int) -> Example:
    for name, value in problem.inputs.items():
        if is_generated(value):
            raise UsageError(
                f"The input {name} is declared or inferred, not given. Pass a concrete value for "
                "it in inputs, or call audit, which generates inputs."
            )
    refuse_if_too_large(elements(Example(problem.inputs)))
    native.seed_generators(seed)
    parameters = {
        k: v for k, v in problem.layer.parameters(problem.inputs).items() if k not in problem.inputs
    }
    upstream = () if dy is None else _flat_upstream(dy)
    arrays = {name: problem.inputs[name] for name in problem.wrt} | dict(zip(["dy"], upstream))
    layouts = {name: native.layout_of(array) for name, array in arrays.items()}
    return Example(
        {**problem.inputs, **parameters},
        upstream,
        tuple(parameters),
        {name: layout for name, layout in layouts.items() if layout},
        mode=problem.mode,
        seed=seed,
    )


def _flat_upstream(dy: Any) -> tuple[Array, ...]:
    """Several outputs take a tuple or dict, or a list of arrays. A list of numbers is one array."""
    if (converted := frameworks.upstream_arrays(dy)) is not None:
        return converted
    is_list_of_arrays = isinstance(dy, list) and any(isinstance(part, np.ndarray) for part in dy)
    parts = flat_outputs(dy).values() if is_list_of_arrays or isinstance(dy, tuple | dict) else [dy]
    try:
        return tuple(np.asarray(part, float) for part in parts)
    except (TypeError, ValueError):
        raise UsageError(f"dy is {dy!r:.60}. Give an array of the output's shape.") from None


def _variants(first: Judgement, vary_dy: bool) -> list[Example]:
    """What one look at the point would miss, tried as near to it as can be."""
    if first.panel is None:
        return []
    example, point = first.example, first.panel.point
    variants = []
    if vary_dy and any(dy.size < 32 for dy in example.dy):
        # So few values may all have the one sign that the backward gets right.
        variants.append(replace(example, dy=tuple(-2 * dy for dy in example.dy)))
    if first.panel.precision.epsilon > 1e-4:  # so wide an allowance needs more directions
        variants += [replace(example, seed=example.seed + extra) for extra in (1, 2, 3)]
    moves = dict.fromkeys(example.parameters, 0.25)  # a gain of 1 hides its own omission
    if first.at_kink:  # entries on a kink allow several gradients
        moves = dict.fromkeys(point.values, first.panel.precision.epsilon**0.25) | moves
    if moves:
        variants.append(
            point.stepped(
                {
                    name: size * signed(point.values[name].shape, example.seed + index)
                    for index, (name, size) in enumerate(moves.items())
                }
            )
        )
    return variants
