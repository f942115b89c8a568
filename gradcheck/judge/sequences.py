"""The verdict on a sequence of calls. Each result must equal that of a fresh run."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gradcheck.judge.native import gradient_name
from gradcheck.model import running, tolerances
from gradcheck.model.example import Example, upstream_for
from gradcheck.model.layer import Array, BrokenContract, Layer, Refusal, Trainer
from gradcheck.model.sameness import differing, same_outputs
from gradcheck.model.training import Loss, Step, Use
from gradcheck.report import Verdict

ZEROS = (Loss.ZERO, Loss.UNDEFINED)
LOSSES = {
    Loss.SUM: "when dy is expanded, as y.sum() sends it",
    Loss.ZERO: "when dy is zero",
    Loss.UNDEFINED: "when dy is undefined",
}
HAS_STATE = (
    "The forward's result depends on earlier calls, so their later gradients were not checked."
)


class UseFault(NamedTuple):
    verdict: Verdict
    reason: str
    use: Use  # as it was really made, up to the step at fault


class _Forward(NamedTuple):
    example: Example  # with the parameters that the object held, and its dy
    outputs: list[Array]
    overwritten: Sequence[str]


@dataclass
class _Record:
    """What the calls of one step gave."""

    step: Step
    forwards: list[_Forward] = field(default_factory=list)
    gradients: list[dict[str, Array]] = field(default_factory=list)  # of each backward
    failure: BaseException | None = None  # of the backward after those
    changed: str = ""  # an earlier gradient that this step changed

    @property
    def starts_plainly(self) -> bool:
        """Whether its first forward and backward are those of a fresh run."""
        step = self.step
        return len(step.examples) == 1 and step.loss is Loss.WEIGHTED and not step.frozen

    @property
    def is_rightly_zero(self) -> bool:
        found = (gradient for each in self.gradients for gradient in each.values())
        return self.step.loss in ZEROS and not (self.failure or any(map(np.any, found)))


class FreshRuns:
    """What a new object gives. It remembers, so it serves one setting of the hyperparameters."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self._known: dict[Hashable, _Record] = {}

    def __call__(self, example: Example, loss: Loss = Loss.WEIGHTED) -> _Record:
        """One forward and one backward. It has no gradients if either fails."""
        if loss is Loss.SUM:
            example = replace(example, dy=tuple(map(np.ones_like, example.dy)))
        arrays = (x for x in (*example.inputs.values(), *example.dy) if isinstance(x, np.ndarray))
        key = (example.seed, *((x.shape, x.tobytes()) for x in arrays))
        if key not in self._known:
            step = Step((example,))
            record = next(_recorded(self.layer.trainer(), [step]), _Record(step))
            gradients = (g for found in record.gradients for g in found.values())
            is_finite = all(np.isfinite(g).all() for g in gradients)
            self._known[key] = record if is_finite else _Record(step)
        return self._known[key]


def sequence_fault(use: Use, afresh: FreshRuns) -> UseFault | None:
    """All the calls come first, since a fresh run between them might reset a shared state."""
    records = list(_recorded(afresh.layer.trainer(), use.steps))
    for index, record in enumerate(records):
        if record.is_rightly_zero:
            continue
        made = Use(tuple(each.step for each in records[: index + 1]))
        if not index and record.starts_plainly:
            fresh = [record]
        else:
            fresh = [afresh(each.example, record.step.loss) for each in record.forwards]
        if not all(each.gradients for each in fresh):
            return None  # these values lie outside the domain
        if not all(map(_has_same_output, record.forwards, fresh)):
            if index and _ignores_update(afresh, records[index - 1], record):
                reason = "the forward still uses the parameters as they were before their update"
                return UseFault("wrong", reason, made)
            running.remark(HAS_STATE)
            return None
        if fault := _step_fault(record, fresh, is_first=not index):
            return UseFault(*fault, made)
    return None


def _recorded(trainer: Trainer, steps: Sequence[Step]) -> Iterator[_Record]:
    """It ends where a forward raises, since an object may well refuse another shape."""
    returned: list[tuple[str, Any, bytes]] = []
    first = steps[0].examples[0]
    for step in steps:
        try:
            trainer.begin_step(step.updates, step.frozen)
            forwards = [_forward(trainer, example) for example in step.examples]
        except Refusal:
            return
        except running.LAYER_FAILURES as failure:
            is_alike = all(example.sizes == first.sizes for example in step.examples)
            if is_alike and not step.frozen and returned:
                running.remark(f"A later step was not checked: {running.describe(failure)}.")
            return
        record = _Record(replace(step, examples=tuple(f.example for f in forwards)), forwards)
        for count, added in enumerate(step.backwards, 1):
            upstream = {i: _upstream(forwards[i].example, step.loss) for i in added}
            try:
                live = trainer.backward(upstream, is_last=count == len(step.backwards))
            except Refusal:
                return
            except running.LAYER_FAILURES as failure:
                record.failure = failure
                break
            record.gradients.append({name: np.array(g) for name, g in live.items()})
            if count < len(step.backwards) or step is not steps[-1]:
                returned += [(k, live[k], g.tobytes()) for k, g in record.gradients[-1].items()]
        changed = (name for name, now, then in returned if np.asarray(now).tobytes() != then)
        record.changed = next(changed, "")
        yield record
        if record.failure:
            return


def _forward(trainer: Trainer, example: Example) -> _Forward:
    running.seed_generators(example.seed)
    forwarded = trainer.forward(running.fresh_inputs(example))
    outputs = [np.array(y) for y in forwarded.outputs]
    if not all(np.isfinite(y).all() for y in outputs):
        raise Refusal
    fits = [(dy.shape, dy.dtype) for dy in example.dy] == [(y.shape, y.dtype) for y in outputs]
    dy = example.dy if fits else upstream_for(outputs, example)
    return _Forward(
        replace(example, inputs={**example.inputs, **forwarded.held}, dy=dy),
        outputs,
        forwarded.overwritten,
    )


def _upstream(example: Example, loss: Loss) -> list[Array | None]:
    match loss:
        case Loss.SUM:
            return [np.broadcast_to(np.ones((), dy.dtype), dy.shape) for dy in example.dy]
        case Loss.ZERO:
            return [np.zeros_like(dy) for dy in example.dy]
        case Loss.UNDEFINED:
            return [None for _ in example.dy]
    return [dy.copy() for dy in example.dy]


def _has_same_output(forward: _Forward, fresh: _Record) -> bool:
    """Strictly, since a state that hardly moves the output may still move it across a kink."""
    return any(
        same_outputs(forward.outputs, each.outputs, is_strict=True) for each in fresh.forwards
    )


def _ignores_update(afresh: FreshRuns, before: _Record, record: _Record) -> bool:
    """Whether an output that is not that of the new parameters is that of the old."""
    old, forward = before.forwards[0].example, record.forwards[0]
    if not record.step.updates or _has_same_output(forward, afresh(forward.example)):
        return False
    inputs = {**forward.example.inputs, **{name: old.inputs[name] for name in old.parameters}}
    return _has_same_output(forward, afresh(replace(forward.example, inputs=inputs)))


def _step_fault(
    record: _Record, fresh: Sequence[_Record], is_first: bool
) -> tuple[Verdict, str] | None:
    step = record.step
    # A state that has nearly converged moves the gradient far more than it moves the output.
    outputs = (zip(a.outputs, b.forwards[0].outputs) for a, b in zip(record.forwards, fresh))
    is_exact = all(np.array_equal(*pair) for pairs in outputs for pair in pairs)
    slack = 0.0 if is_exact else tolerances.BLIND
    for count, (added, found) in enumerate(zip(step.backwards, record.gradients)):
        parts = [fresh[index].gradients[0] for index in added]
        expected = {
            name: np.asarray(sum((p[name] for p in parts[1:]), g)) for name, g in parts[0].items()
        }
        terms = [dy for index in added for dy in fresh[index].forwards[0].example.dy]
        terms += [gradient for part in parts for gradient in part.values()]
        if step.loss in ZEROS:
            expected, terms = {name: np.zeros_like(g) for name, g in expected.items()}, []
        comparable = {name: g for name, g in found.items() if name in expected}
        for name in differing(comparable, expected, terms, slack=slack):
            where = _circumstance(step, count, is_first)
            if _is_again(step, count):
                return "unsafe", (
                    f"{gradient_name(name)} changes {where}, as the first uses up what was saved. "
                    "Work on a copy"
                )
            what = "is not zero" if step.loss in ZEROS else "differs from that of a fresh run"
            return "wrong", f"{gradient_name(name)} {what} {where}"
    if record.failure:
        where = _circumstance(step, len(record.gradients), is_first)
        if isinstance(record.failure, BrokenContract):
            return "wrong", f"{where}, {record.failure}"
        return "error", f"{where}, the backward raised {running.describe(record.failure)}"
    if record.changed:
        name = gradient_name(record.changed)
        return "unsafe", f"a later call changes the {name} that was returned. Return a new array"
    for name in (name for forward in record.forwards for name in forward.overwritten):
        return "unsafe", (
            f"the forward overwrites {name} without declaring it. Work on a copy, or use mark_dirty"
        )
    return None


def _is_again(step: Step, count: int) -> bool:
    return len(step.examples) == 1 and count > 0


def _circumstance(step: Step, count: int, is_first: bool) -> str:
    """What sets this backward apart from that of a fresh run."""
    parts = []
    if _is_again(step, count):
        parts.append("in a second backward")
    if len(step.backwards[count]) > 1:
        parts.append("when the layer is used twice in one graph")
    elif len(step.examples) > 1:
        parts.append("after two forwards")
    if not is_first:
        parts.append("after an update" if step.updates else "in a later step")
    if step.frozen:
        parts.append(f"with {', '.join(step.frozen)} frozen")
    if step.loss in LOSSES:
        parts.append(LOSSES[step.loss])
    return ", ".join(parts) or "in the first step"
