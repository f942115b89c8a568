"""Searching one problem for a fault that shows only as training uses the layer."""

from collections.abc import Iterator, Sequence

from gradcheck.engine.tally import Tally
from gradcheck.judge.repeatability import trial_fault
from gradcheck.judge.sequences import UseFault
from gradcheck.judge.uses import cause_of_mismatch, judgement_of, root_cause
from gradcheck.model import running
from gradcheck.model.example import Example, name_of
from gradcheck.model.training import Trial
from gradcheck.search.building import Builder
from gradcheck.search.drawing import simplest
from gradcheck.search.limits import CHEAP, elements
from gradcheck.search.plans import Plan, Planner
from gradcheck.search.shrink_use import shrunk_use

# The examples of an audit's budget that pay for one of each.
PER_SETTING = 12  # of the hyperparameters, to try the explicit plans at
PER_DRAWN_PLAN = 33
PER_FILLED_RUN = 12


def audit_use(
    tally: Tally, builder: Builder, passed: Sequence[Example], seed: int, budget: int
) -> bool:
    """Follow the ordinary search. True if it gave the tally a fault of use, already shrunk.

    An ordinary fault stands, unless its cause is that the backward is not repeatable.
    """
    problem = builder.problem
    with running.remarks() as remarks:
        if tally.fault:
            fault = cause_of_mismatch(problem, tally.fault, passed)
        else:
            fault = next(filter(None, _faults(builder, passed, seed, budget)), None)
    tally.remarks |= dict.fromkeys(remarks)
    if fault:
        tally.fault = judgement_of(problem, shrunk_use(builder, root_cause(problem, fault)))
    return fault is not None


def _faults(
    builder: Builder, passed: Sequence[Example], seed: int, budget: int
) -> Iterator[UseFault | None]:
    contract = builder.problem.layer.contract
    if contract.allocates:
        for example in passed[: 1 + budget // PER_FILLED_RUN]:
            yield trial_fault(builder.problem, example, Trial.FILLED)
    planners = [Planner(builder, base) for base in _bases(builder, passed)]
    for planner in planners[: 1 + budget // PER_SETTING]:
        yield from (planner.fault(plan) for plan in planner.explicit())
    if planners and contract.has_steps:
        yield _drawn_fault(planners[seed % len(planners)], seed, 1 + budget // PER_DRAWN_PLAN)


def _bases(builder: Builder, passed: Sequence[Example]) -> list[Example]:
    """For each setting of the hyperparameters, the first example with no axis too long or short."""

    def awkwardness(example: Example) -> tuple[int, int]:
        short = sum(example.sizes[axis] < 2 for axis in builder.axes.free)
        return short, max(elements(example), CHEAP)

    bases: dict[str, Example] = {}
    for example in sorted(passed, key=awkwardness):
        bases.setdefault(name_of(builder.options(example)), example)
    return list(bases.values())


def _drawn_fault(planner: Planner, seed: int, count: int) -> UseFault | None:
    """The last fault that Hypothesis meets is that of the simplest plan."""
    faults = []

    def fails(plan: Plan) -> bool:
        if fault := planner.fault(plan):
            faults.append(fault)
        return fault is not None

    simplest(planner.plans(), fails, seed, count, shrinks=100)
    return faults[-1] if faults else None
