"""Which layers within a faulty model are to blame. Each is recorded, and then judged alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from gradcheck.errors import UsageError
from gradcheck.judge.native import Stopped, run_natively
from gradcheck.layers.detect import backward_of, library_for, maker_of
from gradcheck.model.problem import Problem
from gradcheck.model.running import as_the_program
from gradcheck.model.spec import Spec
from gradcheck.model.training import CALLS
from gradcheck.pipeline import audit_spec
from gradcheck.precise.patcher import frames_of
from gradcheck.precise.watch import is_user_code
from gradcheck.prepare import prepare
from gradcheck.recording.findings import Recorded, used
from gradcheck.recording.recorder import Recorder
from gradcheck.report import Report
from gradcheck.report.report import FAULTS

EXAMPLES = 20  # for each layer, whose first is the very call at which the model failed


def with_culprits(spec: Spec, problem: Problem, report: Report) -> Report:
    """The report, with the innermost faulty layers that its counterexample runs."""
    assert report.counterexample is not None
    if maker_of(spec.forward) == "jax" and backward_of(spec.forward):
        return report  # its own rule replaces any within it
    inputs = {name: x for name, x in report.counterexample.inputs.items() if name != CALLS}
    example = replace(report.counterexample, inputs=inputs)

    if problem.max_shapes:  # what it has compiled would run no Python
        problem = next(each for each in prepare(spec) if each.mode == problem.mode)

    def run() -> None:
        with suppress(Stopped, UsageError):
            run_natively(problem.layer, example, problem.wrt + example.parameters)

    is_numpy = problem.layer.contract.library == "numpy"  # torch and JAX show every rule unasked
    model = _Model(spec, report.seed, _namespaces(run) if is_numpy else ())
    with model.recorded() as recorder, as_the_program():
        run()
    inner = [layer for layer in used(recorder) if not _is_itself(layer, spec)]
    for examples in (1, EXAMPLES):  # a shrunk call says little of what its layer is meant to take
        found = ((layer, model.fault(layer.found.spec, [], examples)) for layer in inner)
        if faulty := [(layer, fault) for layer, fault in found if fault]:
            break
    layers = [layer for layer, _ in faulty]
    culprits = tuple(
        fault
        for layer, fault in faulty
        if len(layers) == 1 or model.fault(layer.found.spec, [x for x in layers if x is not layer])
    )
    if not culprits or model.fault(spec, layers):
        return replace(report, culprits=culprits)
    return replace(report, culprits=culprits, has_own_fault=False, location=culprits[0].location)


class _Found(Exception):
    """Ends an audit at its first fault, since that needs no shrinking here."""


@dataclass(frozen=True)
class _Model:
    spec: Spec
    seed: int
    namespaces: Sequence[Mapping[str, Any]]  # of the code that it runs

    @contextmanager
    def recorded(self, cut: Sequence[Recorded] = ()) -> Iterator[Recorder]:
        spec, recorder = self.spec, Recorder()
        recorder.cut = {(x.sighting.module, x.sighting.attribute): x.sighting for x in cut}
        library = library_for(spec.forward, spec.inputs, spec.framework).name
        with recorder.recording_within(library, self.namespaces):
            yield recorder

    def fault(self, spec: Spec, cut: Sequence[Recorded], examples: int = EXAMPLES) -> Report | None:
        """The first fault of a layer, while these others give constant outputs."""

        def stop(report: Report) -> NoReturn:
            raise _Found(report)

        try:
            with self.recorded(cut):
                report = audit_spec(spec, seed=self.seed, max_examples=examples, on_fault=stop)
        except _Found as found:
            return found.args[0]  # type: ignore[no-any-return]
        except UsageError:
            return None
        return report if report.verdict in FAULTS else None


def _namespaces(run: Callable[[], None]) -> list[Mapping[str, Any]]:
    """The modules of the user's functions that run, and the classes of their objects."""
    frames = [frame for frame in frames_of(run) if is_user_code(frame.f_globals)]
    modules = {id(frame.f_globals): frame.f_globals for frame in frames}
    kinds = {type(frame.f_locals.get("self")) for frame in frames}
    return [*modules.values(), *({"__name__": k.__module__, k.__name__: k} for k in kinds)]


def _is_itself(layer: Recorded, spec: Spec) -> bool:
    own, owner = layer.found.spec, getattr(spec.forward, "__self__", spec.forward)
    is_same = any(own.forward is each for each in (spec.forward, owner, type(owner)))
    one, other = (getattr(each.backward, "__func__", each.backward) for each in (own, spec))
    return is_same or (one or ...) is other
