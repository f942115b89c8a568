"""Judging one problem at the point that the user gave."""

from collections.abc import Sequence
from dataclasses import replace

from gradcheck.engine.scope import Scope
from gradcheck.engine.tally import Tally
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.sequences import UseFault
from gradcheck.judge.uses import cause_of_mismatch, judgement_of, root_cause, use_fault
from gradcheck.model.example import Example
from gradcheck.model.layer import Array
from gradcheck.model.problem import Derivative, Problem
from gradcheck.model.training import Loss, Step, Trial, Use
from gradcheck.model.vectors import signed
from gradcheck.report import Report
from gradcheck.search.given import given_example
from gradcheck.search.limits import AFFORDABLE, CHEAP, elements

MOVED = "The fault is at a point near yours, since yours lies on a kink or could hide a fault."


def check_problem(
    problem: Problem, dy: Sequence[Array], seed: int, screen: bool, diagnose: bool, scope: Scope
) -> Report:
    """`dy` is generated if it is empty, and for second order, whose outputs are others."""
    dy = () if problem.mode.derivative is Derivative.SECOND_ORDER else dy
    example = given_example(problem, dy, seed)
    judge, is_small = Judge(problem), elements(example) <= CHEAP
    tally = Tally(judge)
    watcher = scope.coverage if scope.awaits_rule else None
    first = judge(example, screen and not is_small, coverage=watcher)
    scope.add(first)
    tally.add(first)
    for neighbour in _neighbours(first, vary_dy=screen and is_small and not dy):
        if tally.fault is None and (second := judge(neighbour, screen)).verdict != "inconclusive":
            tally.add(second)
            if second.is_fault and _is_moved(neighbour, first.example):
                tally.remarks[MOVED] = None
    if fault := _use_fault(tally, first):
        tally.fault = judgement_of(problem, fault)
    return tally.explained() if diagnose else tally.report()


def _use_fault(tally: Tally, first: Judgement) -> UseFault | None:
    """A second backward, and for a small example whatever else needs no other inputs."""
    problem, example = tally.judge.problem, first.example
    if tally.fault:
        return cause_of_mismatch(problem, tally.fault)
    if first.verdict != "pass":
        return None
    contract, size, once = problem.layer.contract, elements(example), Step((example,))
    uses = [Use((replace(once, backwards=((0,), (0,))),))] * contract.has_graphs
    if contract.takes_any_loss and size <= AFFORDABLE:  # as torch's own checker sends them
        uses += [Use((replace(once, loss=loss),)) for loss in (Loss.ZERO, Loss.UNDEFINED)]
    if size <= CHEAP:  # beside mpmath, these are nearly free
        uses += [Use((replace(once, loss=Loss.SUM),))] * contract.takes_any_loss
        uses += [Use((once,), Trial.FILLED)] * contract.allocates
    fault = next(filter(None, (use_fault(problem, use) for use in uses)), None)
    return fault and root_cause(problem, fault)


def _is_moved(neighbour: Example, given: Example) -> bool:
    return any(x is not given.inputs[name] for name, x in neighbour.inputs.items())


def _neighbours(first: Judgement, vary_dy: bool) -> list[Example]:
    """Examples close to the given one, for the faults that it alone would hide."""
    if first.oracle is None:
        return []
    example, point = first.example, first.oracle.point
    neighbours = []
    if vary_dy and any(dy.size < 32 for dy in example.dy):
        # So few values may all have the one sign that the backward gets right.
        neighbours.append(replace(example, dy=tuple(-2 * dy for dy in example.dy)))
    if vary_dy and example.dy[1:]:  # a small output is judged at its own scale
        alone = (tuple(dy * (dy is kept) for dy in example.dy) for kept in example.dy)
        neighbours += [replace(example, dy=each) for each in alone]
    if first.oracle.precision.epsilon > 1e-4:  # so wide an allowance needs more directions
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
