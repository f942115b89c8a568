"""What may be our misreading of a NumPy layer, and what a pass of it would leave out."""

import inspect
import itertools
import re
from collections.abc import Iterator

import numpy as np

from gradcheck.infer.backward.costs import cost_doubts
from gradcheck.infer.backward.fit import Fit, unclear
from gradcheck.infer.inputs.children import given_stand_ins
from gradcheck.infer.inputs.guess import Given
from gradcheck.infer.inputs.misreadings import trivial_columns
from gradcheck.infer.omissions import Doubt
from gradcheck.layers import names
from gradcheck.layers.numpy.assumptions import ASSUMPTIONS
from gradcheck.layers.numpy.backward import chained, outputs_of
from gradcheck.layers.source import source_of
from gradcheck.model.dtypes import is_float_array
from gradcheck.model.trees import label


def assumption_of(fit: Fit) -> str | None:
    """The assumption that the layer is right under, if it is not right as it stands."""
    call = fit.layer.call
    is_misnamed = call.takes("output") and not call.certain and len(call.arguments) == 1
    takes_cache = any(name in names.CACHE for name in call.arguments)
    return "takes output" if is_misnamed and not takes_cache else fit.layer.binding.assumption


def obstacle(fit: Fit, given: Given) -> Doubt | None:
    """Why not to audit it at all: a mismatch would more likely be our misreading than a fault."""
    call = fit.layer.call
    if not fit.probe.is_repeatable():
        return Doubt("the forward draws random numbers that cannot be held fixed; give it a seed")
    if fit.agrees:
        assumed = fit.layer.binding.assumption
        # Such a gradient knows nothing of a guard within the loss's logarithm.
        is_fused = (
            bool(assumed and ASSUMPTIONS[assumed].applies_to == "probabilities")
            and not given.assume
        )
        return next(doubts(fit, given)) if is_fused else None
    if call.target and not call.certain and not fit.right:
        return Doubt("its backward fits none of the usual costs", "cost=lambda output, target: ...")
    if not call.certain and fit.guess.code.loss_position is not None:
        return Doubt("no guess at its inputs made its loss a single number")
    if not call.target and not call.certain:
        return Doubt(unclear(call.arguments))
    if children := given_stand_ins(fit.guess):
        return Doubt(f"it disagrees with stand-ins for {', '.join(children)}; audit an instance")
    if fit.misleading_shape:
        return Doubt(f"no guess at {fit.misleading_shape} gave gradients of the right shape")
    if unset := _unset_attributes(fit):
        return Doubt(f"its backward reads {unset}, which nothing has set; audit an instance")
    if "softmax" in fit.guess.code.name.lower() and _passes_dy_on(fit):
        return Doubt("it passes dy on unchanged, which is right only if its loss does its work")
    return None


def doubts(fit: Fit, given: Given) -> Iterator[Doubt]:
    assumption = assumption_of(fit)
    if assumption and assumption != given.assume:
        meaning = ASSUMPTIONS[assumption].meaning
        yield Doubt(f"it is right only if {meaning}", f"assume={assumption!r}")
    yield from cost_doubts(fit)
    if not (fit.probe.held or fit.guess.named("weight", "target")):
        for name in (name for name in trivial_columns(fit.guess) if name in fit.layer.gradients):
            yield Doubt(f"it is right only where {name} is one column, but its forward takes more")
    if swapped := _swapped(fit):
        yield Doubt(f"it returns the gradients of {swapped} the other way round from its inputs")
    if _is_empty_container(fit):
        yield Doubt(
            "it holds no layers, so there was nothing to check; audit an instance that does"
        )


def notes(fit: Fit) -> Iterator[str]:
    code = fit.guess.code
    if code.variables:
        yield f"Checked {code.backward.name} as the derivative of {code.forward.name}."
    if code.siblings:
        yield f"Not part of this result: {', '.join(code.siblings)}. `gradcheck audit` judges each."
    if fit.spare:
        spare = ", ".join(label(("result", *path[1:])) for path in fit.spare)
        yield f"Not checked, as it is the gradient of nothing that was found: {spare}."
    if skipped := _skipped_outputs(fit):
        yield f"Not checked, as the backward takes no gradient for it: {skipped}."
    if children := given_stand_ins(fit.guess):
        yield f"Checked with stand-ins, which have no parameters, for {', '.join(children)}."
    if (objective := fit.layer.call.objective) and objective.text:
        yield f"Checked as the gradient of {objective.text}."


def _unset_attributes(fit: Fit) -> str:
    """Those that another method sets, which its network would have called."""
    code, holder = fit.guess.code, fit.probe.centre.holder
    read = re.findall(r"\bself\.(\w+)", source_of(code.backward.function))
    methods = [method for _, method in inspect.getmembers(code.kind, inspect.isfunction)]
    everything = "\n".join(map(source_of, methods))
    unset = [
        name
        for name in dict.fromkeys(read)
        if not hasattr(holder, name) and _assigns(everything, name)
        if not _assigns(code.source, name)
    ]
    return ", ".join(unset)


def _assigns(source: str, attribute: str) -> bool:
    return bool(re.search(rf"^[^=\n]*\bself\.{attribute}\b[^=\n]* = ", source, re.MULTILINE))


def _skipped_outputs(fit: Fit) -> str:
    call, result = fit.layer.call, fit.probe.centre.result
    if not isinstance(call.outputs, int) or not call.takes("upstream"):
        return ""
    outputs = enumerate(result[: len(result) - call.takes("cache")])
    used = [call.outputs, *(a.key for a in call.arguments.values() if a.kind == "result")]
    return ", ".join(f"output {i}" for i, y in outputs if i not in used and is_float_array(y))


def _passes_dy_on(fit: Fit) -> bool:
    layer, run = fit.layer, fit.probe.run()
    dy = outputs_of(layer.call, run)
    returned = layer.backward(run, [part.copy() for part in dy])["returned"]
    if not isinstance(returned, np.ndarray | int | float):
        return False
    return np.array_equal(chained(layer.call, returned, dy, dy[0].shape), dy[0])


def _swapped(fit: Fit) -> str:
    """Two of one shape, which a caller who goes by position would mix up unawares."""
    values, paths = fit.probe.values, fit.layer.gradients
    inputs = [name for name in fit.probe.inputs if name in paths and paths[name][0] == "returned"]
    places = {n: paths[n][1] for n in inputs if len(paths[n]) == 2 and isinstance(paths[n][1], int)}
    for first, second in itertools.combinations(places, 2):
        if places[first] > places[second] and values[first].shape == values[second].shape:
            return f"{first} and {second}"
    return ""


def _is_empty_container(fit: Fit) -> bool:
    held = getattr(fit.probe.centre.holder, "__dict__", {})
    lists = [value for name, value in held.items() if name in names.CHILDREN]
    return any(isinstance(value, list | tuple | dict) and not value for value in lists)
