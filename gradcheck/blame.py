"""Which layers within a faulty model are to blame. Each is recorded, and then judged alone."""

import operator
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from gradcheck.errors import Unjudgeable, UsageError
from gradcheck.judge.native import Stopped, run_natively
from gradcheck.layers.detect import backward_of
from gradcheck.model.running import as_the_program, preserved_state
from gradcheck.model.spec import Spec
from gradcheck.model.training import CALLS
from gradcheck.pipeline import audit_spec, home_of
from gradcheck.prepare import prepare
from gradcheck.recording.findings import Recorded, used
from gradcheck.recording.recorder import Recorder
from gradcheck.report import Report
from gradcheck.report.report import FAULTS

EXAMPLES = 20  # for each inner layer, which is known to be at fault at its first if at all


def with_culprits(spec: Spec, report: Report) -> Report:
    """The report, with the innermost faulty layers that its counterexample runs."""
    if report.verdict not in FAULTS or report.counterexample is None:
        return report
    inner = [layer for layer in _layers_within(spec, report) if not _is_itself(layer, spec)]
    faulty = [(layer, fault) for layer in inner if (fault := _fault(layer.found.spec, report.seed))]
    if not faulty:
        return report
    culprits = [
        replace(fault, name=layer.found.name)
        for layer, fault in faulty
        if _fails_without(
            layer.found.spec, [other for other, _ in faulty if other is not layer], report.seed
        )
    ]
    if not culprits or _fails_without(spec, [layer for layer, _ in faulty], report.seed):
        return replace(report, culprits=tuple(culprits))
    return replace(
        report, culprits=tuple(culprits), has_own_fault=False, location=culprits[0].location
    )


def _layers_within(spec: Spec, report: Report) -> list[Recorded]:
    recorder, example = Recorder(), report.counterexample
    assert example is not None
    example = replace(example, inputs={k: v for k, v in example.inputs.items() if k != CALLS})
    with suppress(Stopped, Unjudgeable, UsageError), preserved_state():
        if problem := home_of(example, prepare(spec)):
            with recorder.recording(), as_the_program():
                run_natively(problem.layer, example, problem.wrt + example.parameters)
    return used(recorder)


def _is_itself(layer: Recorded, spec: Spec) -> bool:
    own, owner = layer.found.spec, getattr(spec.forward, "__self__", spec.forward)
    is_same = any(own.forward is each for each in (spec.forward, owner, type(owner)))
    if is_same or layer.sighting.library != "jax":
        one, other = (getattr(s.backward, "__func__", s.backward) for s in (own, spec))
        return is_same or (one or ...) is other
    # A rule that is a closure is copied, or made anew at each call.
    rules = (getattr(backward_of(each.forward), "__code__", None) for each in (own, spec))
    return operator.is_(*rules)


class _Found(Exception):
    """Ends an audit at its first fault, since that needs no shrinking here."""


def _fault(spec: Spec, seed: int) -> Report | None:
    def stop(report: Report) -> NoReturn:
        raise _Found(report)

    try:
        report = audit_spec(spec, seed=seed, max_examples=EXAMPLES, on_fault=stop)
    except _Found as found:
        return found.args[0]  # type: ignore[no-any-return]
    except UsageError:
        return None
    return report if report.verdict in FAULTS else None


def _fails_without(spec: Spec, others: list[Recorded], seed: int) -> bool:
    """Whether it is still at fault once these layers give constant outputs."""
    if not others:
        return True
    recorder = Recorder()
    recorder.cut = {(o.sighting.module, o.sighting.attribute): o.sighting for o in others}
    with recorder.recording():
        return _fault(spec, seed) is not None
