"""Judging one problem at the point that the user gave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from gradcheck.engine.scope import Scope
from gradcheck.engine.tally import Tally
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import try_gradients
from gradcheck.judge.sequences import UseFault
from gradcheck.judge.systematic import least_seen
from gradcheck.judge.uses import cause_of_mismatch, judgement_of, root_cause, use_fault
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Derivative, Problem
from gradcheck.model.training import Loss, Step, Trial, Use
from gradcheck.model.vectors import signed
from gradcheck.oracle.oracle import Oracle
from gradcheck.report import Report
from gradcheck.search.given import given_example
from gradcheck.search.limits import AFFORDABLE, CHEAP, elements

Screening: TypeAlias = bool | Literal["always"]  # True leaves a small example to mpmath

# These only hold a batched call to a plain one, and another mode judges that.
COMPARISONS = (Derivative.BATCHED_GRADIENTS, Derivative.BATCHED_TANGENTS)
OPPOSITE = -2  # a factor that adds no rounding
MOVED = "The fault is at a point near yours, since yours lies on a kink or could hide a fault."


def check_problem(
    problem: Problem,
    dy: Sequence[Array],
    seed: int,
    screen: Screening,
    diagnose: bool,
    scope: Scope,
) -> Report:
    """`dy` is generated if it is empty, and for second order, whose outputs are others."""
    dy = () if problem.mode.derivative is Derivative.SECOND_ORDER else dy
    example = given_example(problem, dy, seed)
    judge, is_small = Judge(problem), elements(example) <= CHEAP
    tally = Tally(judge)
    watcher = scope.coverage if scope.awaits_rule else None
    is_screened = bool(screen) and (screen == "always" or not is_small)
    first = judge(example, is_screened, coverage=watcher)
    scope.add(first)
    tally.add(first)
    is_settled = first.verdict == "pass" and problem.mode.derivative in COMPARISONS
    vary_dy = bool(screen) and is_small and not dy
    for neighbour in [] if is_settled else _neighbours(first, vary_dy):
        if (
            tally.fault is None
            and (second := judge(neighbour, bool(screen))).verdict != "inconclusive"
        ):
            tally.add(second)
            if second.is_fault and _is_moved(neighbour, first.example):
                tally.remarks[MOVED] = None
    if fault := _use_fault(tally, first, is_quick=screen == "always"):
        tally.fault = judgement_of(problem, fault)
    return tally.explained() if diagnose else tally.report()


def _use_fault(tally: Tally, first: Judgement, is_quick: bool) -> UseFault | None:
    """A second backward, and for a small example whatever else needs no other inputs."""
    problem, example = tally.judge.problem, first.example
    if tally.fault:
        return cause_of_mismatch(problem, tally.fault)
    if first.verdict != "pass":
        return None
    contract, size, once = problem.layer.contract, elements(example), Step((example,))
    uses = [Use((replace(once, backwards=((0,), (0,))),))] * contract.has_graphs
    if contract.takes_any_loss and size <= AFFORDABLE:  # as torch's own checker sends them
        uses += [Use((replace(once, loss=Loss.ZERO),))]
        uses += [Use((replace(once, loss=Loss.UNDEFINED),))] * problem.sends_none
    if size <= CHEAP and not is_quick:  # beside mpmath, these are nearly free
        uses += [Use((replace(once, loss=Loss.SUM),))] * contract.takes_any_loss
        uses += [Use((once,), Trial.FILLED)] * contract.allocates
    fault = next(filter(None, (use_fault(problem, use) for use in uses)), None)
    return fault and root_cause(problem, fault)


def _is_moved(neighbour: Example, given: Example) -> bool:
    return any(x is not given.inputs[name] for name, x in neighbour.inputs.items())


def _is_opposite(oracle: Oracle, example: Example) -> bool:
    """Whether its gradients are exactly the multiples of those judged, and so no news."""
    judged = oracle.point.gradients
    found = try_gradients(oracle.layer, example, tuple(judged))
    return bool(found) and all(np.array_equal(found[k], OPPOSITE * g) for k, g in judged.items())


def _neighbours(first: Judgement, vary_dy: bool) -> list[Example]:
    """Examples close to the given one, for the faults that it alone would hide."""
    if first.oracle is None:
        return []
    example, point = first.example, first.oracle.point
    neighbours = []
    if vary_dy and any(dy.size < 32 for dy in example.dy):
        # So few values may all have the one sign that the backward gets right.
        opposite = replace(example, dy=tuple(OPPOSITE * dy for dy in example.dy))
        neighbours += [] if _is_opposite(first.oracle, opposite) else [opposite]
    if vary_dy and example.dy[1:]:  # a small output is judged at its own scale
        alone = (tuple(dy * (dy is kept) for dy in example.dy) for kept in example.dy)
        neighbours += [replace(example, dy=each) for each in alone]
    is_sharp = max(first.sensitivity.values(), default=1) <= least_seen(0)
    if first.oracle.precision.epsilon > 1e-4 and not is_sharp:  # more directions may see more
        neighbours += [replace(example, seed=example.seed + extra) for extra in (1, 2, 3)]
    moves = dict.fromkeys(example.parameters, 0.25)  # a gain of 1 hides its own omission
    if first.at_kink:  # entries on a kink allow several gradients
        moves = dict.fromkeys(point.values, first.oracle.precision.epsilon**0.25) | moves
    if moves:
        neighbours.append(
            point.stepped(
                {
                    name: size * signed(point.values[name].shape, example.seed + index)
                    for index, (name, size) in enumerate(moves.items())
                }
            )
        )
    return neighbours
