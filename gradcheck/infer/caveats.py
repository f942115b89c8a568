"""What a pass would not cover. A note is listed beside it; a doubt turns it into `inconclusive`."""

import inspect
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gradcheck.adapters import code, names, state
from gradcheck.adapters.conventions import CONVENTIONS
from gradcheck.adapters.flat import is_float_array
from gradcheck.adapters.subject import Subject
from gradcheck.infer.children import given_stand_ins
from gradcheck.infer.fit import Fit, unclear
from gradcheck.infer.guess import Signs
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats

NETWORK = re.compile(r"net|model|mlp|sequential", re.IGNORECASE)
MENTIONS_LOG_COST = re.compile(r"entropy|softmax|log\(|logistic|binary", re.IGNORECASE)


@dataclass(frozen=True)
class Doubt:
    reason: str
    remedy: str = ""  # a field for the Spec


def convention_of(fit: Fit) -> str | None:
    """The convention that the layer is right under, if it is not right as it stands."""
    wiring = fit.layer.wiring
    is_misnamed = wiring.takes("output") and not wiring.certain and len(wiring.arguments) == 1
    takes_cache = any(name in names.CACHE for name in wiring.arguments)
    return "takes output" if is_misnamed and not takes_cache else fit.layer.convention


def obstacle(fit: Fit, spec: Spec) -> Doubt | None:
    """Why not to audit it at all: a mismatch would more likely be our misreading than a fault."""
    wiring = fit.layer.wiring
    if not fit.probe.is_repeatable():
        return Doubt("the forward draws random numbers that cannot be held fixed; give it a seed")
    if fit.agrees:
        # Such a gradient knows nothing of a guard within the loss's logarithm.
        is_fused = (fit.layer.convention or "").endswith("logits") and not spec.assume
        return next(doubts(fit, spec)) if is_fused else None
    if wiring.target and not wiring.certain and not fit.right:
        return Doubt("its backward fits none of the usual costs", "cost=lambda output, target: ...")
    if not wiring.certain and fit.guess.subject.loss_position is not None:
        return Doubt("no guess at its inputs made its loss a single number")
    if not wiring.target and not wiring.certain:
        return Doubt(unclear(wiring.arguments))
    if children := given_stand_ins(fit.guess):
        return Doubt(f"it disagrees with stand-ins for {', '.join(children)}; audit an instance")
    if fit.misleading_shape:
        return Doubt(f"no guess at {fit.misleading_shape} gave gradients of the right shape")
    if unset := _unset_attributes(fit):
        return Doubt(f"its backward reads {unset}, which nothing has set; audit an instance")
    if "softmax" in fit.guess.subject.name.lower() and _passes_dy_on(fit):
        return Doubt("it passes dy on unchanged, which is right only if its loss does its work")
    return None


def doubts(fit: Fit, spec: Spec) -> Iterator[Doubt]:
    convention, wiring = convention_of(fit), fit.layer.wiring
    if convention and convention != spec.assume:
        meaning = CONVENTIONS[convention].meaning
        yield Doubt(f"it is right only if {meaning}", f"assume={convention!r}")
    # A quadratic cost's backward that forgets the last activation looks like a logarithmic one's.
    cost = wiring.objective.text if wiring.objective else ""
    if "log" in cost and not _states_a_log_cost(fit.guess.subject):
        yield Doubt(f"it is right only if its cost is {cost}", "cost=...")
    if missing := [name for name in _without_gradient(fit, spec) if _should_have_one(name, fit)]:
        wanted = list(fit.layer.gradients)
        yield Doubt(f"no gradient was found for {', '.join(missing)}", f"wrt={wanted!r}")
    if swapped := _swapped(fit):
        yield Doubt(f"it returns the gradients of {swapped} the other way round from its inputs")
    if _is_empty_container(fit):
        yield Doubt(
            "it holds no layers, so there was nothing to check; audit an instance that does"
        )


def notes(fit: Fit, spec: Spec) -> Iterator[str]:
    if missing := _without_gradient(fit, spec):
        yield f"Not checked, as the backward gives no gradient for it: {', '.join(missing)}."
    if fit.spare:
        spare = ", ".join(state.label(("result", *path[1:])) for path in fit.spare)
        yield f"Not checked, as it is the gradient of nothing that was found: {spare}."
    if skipped := _skipped_outputs(fit):
        yield f"Not checked, as the backward takes no gradient for it: {skipped}."
    if children := given_stand_ins(fit.guess):
        yield f"Checked with stand-ins, which have no parameters, for {', '.join(children)}."
    for name in fit.guess.named("data"):
        x = fit.guess.flat[name]
        if isinstance(x, Floats) and x.min is not None and fit.guess.slot(name).origin != "spec":
            low, high = x.span
            yield f"Checked for {name} in [{low:g}, {high:g}], which seems to be its domain."
    if signs := [name for name, value in fit.guess.flat.items() if isinstance(value, Signs)]:
        yield f"Checked for labels of -1 and 1 in {', '.join(signs)}."
    if (objective := fit.layer.wiring.objective) and objective.text:
        yield f"Checked as the gradient of {objective.text}."


def _states_a_log_cost(subject: Subject) -> bool:
    """In its own code, in a default of its constructor, or in every cost that is defined nearby."""
    defaults = [p.default for method in subject.builders for p in method.signature]
    own = [subject.name, subject.source, *(getattr(d, "__name__", str(d)) for d in defaults)]
    nearby = {**getattr(subject.forward.function, "__globals__", {}), **vars(subject.kind)}
    costs = [code.source(f) for n, f in nearby.items() if n in names.LOSS and inspect.isfunction(f)]
    are_all_logarithmic = bool(costs) and all(map(MENTIONS_LOG_COST.search, costs))
    return are_all_logarithmic or any(map(MENTIONS_LOG_COST.search, own))


def _unset_attributes(fit: Fit) -> str:
    """Those that another method sets, which its network would have called."""
    subject, holder = fit.guess.subject, fit.probe.centre.holder
    read = re.findall(r"\bself\.(\w+)", code.source(subject.backward.function))
    methods = [method for _, method in inspect.getmembers(subject.kind, inspect.isfunction)]
    everything = "\n".join(map(code.source, methods))
    unset = [
        name
        for name in dict.fromkeys(read)
        if not hasattr(holder, name) and _assigns(everything, name)
        if not _assigns(subject.source, name)
    ]
    return ", ".join(unset)


def _assigns(source: str, attribute: str) -> bool:
    return bool(re.search(rf"^[^=\n]*\bself\.{attribute}\b[^=\n]* = ", source, re.MULTILINE))


def _skipped_outputs(fit: Fit) -> str:
    wiring, result = fit.layer.wiring, fit.probe.centre.result
    if not isinstance(wiring.outputs, int) or not wiring.takes("upstream"):
        return ""
    outputs = enumerate(result[: len(result) - wiring.takes("cache")])
    used = [wiring.outputs, *(a.key for a in wiring.arguments.values() if a.kind == "result")]
    return ", ".join(f"output {i}" for i, y in outputs if i not in used and is_float_array(y))


def _passes_dy_on(fit: Fit) -> bool:
    layer, run = fit.layer, fit.probe.run()
    dy = layer.wiring.differentiated(run)
    returned = layer.backward(run, [part.copy() for part in dy])["returned"]
    if not isinstance(returned, np.ndarray | int | float):
        return False
    return np.array_equal(layer.wiring.chain(returned, dy, dy[0].shape), dy[0])


def _without_gradient(fit: Fit, spec: Spec) -> list[str]:
    """What the output depends on, bar the target and whatever `wrt` leaves out."""
    inputs = [name for name in fit.probe.inputs if fit.guess.role(name) != "target"]
    missing = [name for name in inputs + fit.probe.held if name not in fit.layer.gradients]
    return [n for n in missing if (spec.wrt is None or n in spec.wrt) and fit.depends_on(n)]


def _should_have_one(name: str, fit: Fit) -> bool:
    """Running statistics and masks need no gradient, nor does the input of a whole network."""
    if name in fit.probe.held:
        path = fit.probe.places[name][0]
        keys = [key for key in path if isinstance(key, str)]
        if any(re.search(r"running|moving|mean|var|mask|nt_", key) for key in keys):
            return False
        is_stored = any(key in names.PARAMETER_STORE for key in keys)
        is_named = any(key in names.WEIGHT or key in names.BIAS for key in keys[-1:])
        return (is_stored or is_named or bool(fit.spare)) and not _is_loss(fit)
    if fit.guess.role(name) == "weight":
        return name in fit.guess.subject.forward.parameters or not _is_loss(fit) or "." in name
    is_network = name in fit.guess.named("data")[:1] and NETWORK.search(fit.guess.subject.name)
    return fit.layer.wiring.takes("upstream") and fit.guess.role(name) == "data" and not is_network


def _is_loss(fit: Fit) -> bool:
    """The `weights` of a loss are those of its classes."""
    data = fit.guess.named("data")[:1]
    return bool(fit.guess.named("target")) and list(fit.layer.gradients) == data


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
