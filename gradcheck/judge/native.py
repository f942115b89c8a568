"""One native run of forward and backward, and the parts of the contract that need no oracle."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.judge.finding import Aside
from gradcheck.model import running
from gradcheck.model.dtypes import coarsest, is_real
from gradcheck.model.example import Example, upstream_for
from gradcheck.model.layer import Array, BrokenContract, Layer, Pullback, Refusal
from gradcheck.report import Verdict


@dataclass
class Stopped(Exception):
    """The example ends before any numbers are compared: as a fault, or set aside."""

    example: Example
    aside: Aside | None = None
    verdict: Verdict = "inconclusive"
    reason: str = ""  # for the fault, or the detail of why it is set aside


@dataclass(frozen=True)
class NativeRun:
    """What the user's code did with an example, as it ships."""

    example: Example  # with dy filled in
    outputs: list[Array]  # as float64
    gradients: dict[str, Array]  # as returned
    dtype: np.dtype[Any]  # the coarsest among the differentiated inputs and the outputs
    overwritten: tuple[str, ...]
    ignored: tuple[str, ...]  # inputs that got a gradient, but are not differentiated
    remarks: tuple[str, ...]  # on what the layer left out


def run_natively(layer: Layer, example: Example, names: tuple[str, ...]) -> NativeRun:
    inputs = running.fresh_inputs(example)
    with running.remarks() as remarks:
        outputs, pullback, example = run_forward(layer, inputs, example, names)
    kept = [np.array(y, float) for y in outputs]  # the backward may reuse the buffers
    dy = [running.fresh(part, example.layouts.get("dy")) for part in example.dy]
    gradients, ignored = _run_backward(pullback, dy, example, names)
    overwritten = _overwritten_inputs(layer, example, inputs)
    if any(map(_differ, dy, example.dy)):
        overwritten = ("dy", *overwritten)
    dtype = coarsest(x.dtype for x in (*outputs, *(inputs[name] for name in names)))
    return NativeRun(example, kept, gradients, dtype, overwritten, ignored, tuple(remarks))


def try_gradients(layer: Layer, example: Example, names: tuple[str, ...]) -> dict[str, Array]:
    """The gradients as float64; empty if there are none, or their shapes are off."""
    try:
        native = run_natively(layer, example, names)
    except (Stopped, UsageError):
        return {}
    return (
        {} if misshapen(native) else {k: np.asarray(g, float) for k, g in native.gradients.items()}
    )


def misshapen(native: NativeRun) -> list[str]:
    inputs = native.example.inputs
    return [name for name, g in native.gradients.items() if g.shape != inputs[name].shape]


def gradient_name(name: str) -> str:
    return f"d{name}"


def run_forward(
    layer: Layer, inputs: Any, example: Example, names: tuple[str, ...] = ()
) -> tuple[list[Array], Pullback, Example]:
    """Also gives the example with its dy, whose shape only the outputs tell.

    An empty batch leaves nothing to compare, but the gradients in `names` must still be zeros.
    """
    try:
        returned, pullback = running.run(layer, inputs, example.seed)
    except UsageError:
        raise
    except running.LAYER_FAILURES as failure:
        raise Stopped(example, Aside.FORWARD_RAISED, reason=running.describe(failure)) from None
    outputs = [np.asarray(y) for y in returned]
    if not any(y.size for y in outputs):
        is_empty_batch = any(np.size(example.inputs[name]) == 0 for name in names)
        if names and outputs and (is_empty_batch or 0 in example.sizes.values()):
            _require_zeros(pullback, replace(example, dy=upstream_for(outputs, example)), names)
        raise Stopped(example, Aside.EMPTY_OUTPUT)
    if not all(np.isfinite(y).all() for y in outputs):
        raise Stopped(example, Aside.NOT_FINITE)
    return outputs, pullback, replace(example, dy=_fitted_upstream(outputs, example))


def _require_zeros(pullback: Pullback, example: Example, names: tuple[str, ...]) -> None:
    gradients, _ = _run_backward(pullback, [dy.copy() for dy in example.dy], example, names)
    for name, gradient in gradients.items():
        if gradient.shape != example.inputs[name].shape or gradient.any():
            reason = (
                f"the output is empty, so {gradient_name(name)} must be zeros of shape "
                f"{example.inputs[name].shape}, and is not"
            )
            raise Stopped(example, verdict="wrong", reason=reason)


def _fitted_upstream(outputs: list[Array], example: Example) -> tuple[Array, ...]:
    if not example.dy:
        return upstream_for(outputs, example)
    given, wanted = ([np.shape(a) for a in arrays] for arrays in (example.dy, outputs))
    if given != wanted:
        raise UsageError(
            f"dy has shape {', '.join(map(str, given))}, but the forward's output has shape "
            f"{', '.join(map(str, wanted))}. Give one value for each output element."
        )
    return tuple(np.asarray(dy, y.dtype) for dy, y in zip(example.dy, outputs))


def _run_backward(
    pullback: Pullback, dy: list[Array], example: Example, names: tuple[str, ...]
) -> tuple[dict[str, Array], tuple[str, ...]]:
    try:
        returned = pullback(dy)
        ignored = tuple(k for k, g in returned.items() if k not in names and g is not None)
        return {name: _as_gradient(returned, name, example) for name in names}, ignored
    except UsageError:
        raise
    except Refusal:
        raise Stopped(example, Aside.REFUSED) from None
    except BrokenContract as breach:
        raise Stopped(example, verdict="wrong", reason=str(breach)) from None
    except running.LAYER_FAILURES as failure:
        reason = f"the backward raised {running.describe(failure)}"
        raise Stopped(example, verdict="error", reason=reason) from None


def _as_gradient(returned: Mapping[str, Any], name: str, example: Example) -> Array:
    if returned.get(name) is None:
        return np.zeros(example.inputs[name].shape)
    gradient = np.asarray(returned[name])
    if not (is_real(gradient.dtype) or gradient.dtype.kind in "biu"):
        raise BrokenContract(
            f"{gradient_name(name)} has dtype {gradient.dtype}, but {name} is "
            f"{example.inputs[name].dtype}. Return a real array"
        )
    return gradient


def _overwritten_inputs(layer: Layer, example: Example, used: Mapping[str, Any]) -> tuple[str, ...]:
    changed = [name for name, value in example.inputs.items() if _differ(used[name], value)]
    if changed:  # a forward that works in place is not the backward's fault
        after_forward = running.fresh_inputs(example)
        running.run(layer, after_forward, example.seed)
        changed = [name for name in changed if _differ(used[name], after_forward[name])]
    return tuple(changed)


def _differ(now: Any, before: Any) -> bool:
    if not isinstance(before, np.ndarray):
        return False
    same = now.shape == before.shape and (
        (now == before).all() or now.tobytes() == before.tobytes()
    )
    return not same
