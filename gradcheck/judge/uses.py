"""The verdict on one use of a layer. None of it needs an oracle."""

from collections.abc import Sequence

from gradcheck.judge.judge import Judgement
from gradcheck.judge.repeatability import FEW, MANY, has_changed, trial_fault, unrepeatable
from gradcheck.judge.sequences import FreshRuns, UseFault, sequence_fault
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.model.training import Trial, Use, as_counterexample


def use_fault(problem: Problem, use: Use) -> UseFault | None:
    if use.trial is Trial.ONCE:
        return sequence_fault(use, FreshRuns(problem.layer))
    return trial_fault(problem, next(use.examples), use.trial)


def root_cause(problem: Problem, fault: UseFault) -> UseFault:
    """A sequence also differs from a fresh run if no two runs agree, and then that is the fault."""
    if fault.use.trial is not Trial.ONCE:
        return fault
    again = (use_fault(problem, fault.use) for _ in range(FEW))
    runs = FEW if all(each and each.reason == fault.reason for each in again) else MANY
    causes = (unrepeatable(problem, example, runs) for example in fault.use.examples)
    return next(filter(None, causes), fault)


def cause_of_mismatch(
    problem: Problem, failure: Judgement, passed: Sequence[Example] = ()
) -> UseFault | None:
    """The unrepeatable backward behind an ordinary fault, if there is one.

    Extreme values may hide a race among the rounding of sums, so some that `passed` are tried too.
    """
    if failure.native is None or failure.direction is None:
        return None
    if not has_changed(problem, failure.example, failure.native.gradients):
        return unrepeatable(problem, failure.example, FEW)
    causes = (unrepeatable(problem, each, MANY) for each in (failure.example, *passed[:1]))
    return next(filter(None, causes), None)


def judgement_of(problem: Problem, fault: UseFault) -> Judgement:
    """It names no culprit, so it gets no other diagnosis."""
    example = as_counterexample(fault.use, problem.layer.contract.library)
    return Judgement(fault.verdict, example, fault.reason)
