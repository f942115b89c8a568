"""What a worker does with one layer."""

from collections.abc import Sequence
from dataclasses import replace

# Loaded once here, and not again in every fork.
import gradcheck.engine.auditing
import gradcheck.infer  # noqa: F401
from gradcheck.blame import with_culprits
from gradcheck.discover import Config, Found
from gradcheck.model.codec import decode_example, encode_example
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.model.spec import Spec
from gradcheck.pipeline import audit_spec
from gradcheck.report import WORST_FIRST, Report
from gradcheck.runner import host


def audit_layer(
    found: Found, *, config: Config, seed: int, max_examples: int, replay: Sequence[Example]
) -> Report:
    spec, notes = config.complete(found.spec)
    worst = len(WORST_FIRST)

    def for_parent(report: Report) -> Report:
        named = replace(report, name=found.name, notes=(*report.notes, *notes, *found.notes))
        return portable_report(named)

    def keep(fault: Report) -> None:
        nonlocal worst
        if (rank := WORST_FIRST.index(fault.verdict)) < worst:
            worst = rank
            host.leave_interim(for_parent(fault))

    def blame(spec: Spec, problem: Problem, report: Report) -> Report:
        host.leave_interim(for_parent(report))
        return with_culprits(spec, problem, report)

    return for_parent(
        audit_spec(
            spec, seed=seed, max_examples=max_examples, replay=replay, on_fault=keep, blame=blame
        )
    )


def portable_report(report: Report) -> Report:
    failing, passing = report.counterexample, report.diagnosis.nearest_passing
    return replace(
        report,
        culprits=tuple(map(portable_report, report.culprits)),
        counterexample=failing and portable(failing),
        diagnosis=replace(report.diagnosis, nearest_passing=passing and portable(passing)),
    )


def portable(example: Example) -> Example:
    """Hyperparameters may be users' objects, which the parent must not unpickle."""
    return decode_example(encode_example(example))
