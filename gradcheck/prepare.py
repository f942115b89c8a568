"""From a Spec to its problems. This is the one place that reads a Spec's options.

Each option is applied here, or handed to inference as a fact, or refused by name.
"""

import difflib
from dataclasses import replace
from functools import partial
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.layers import names
from gradcheck.layers.autocast import autocast_dtype, in_float32
from gradcheck.layers.binding import Binding, Code, Library, Reading
from gradcheck.layers.detect import library_for
from gradcheck.layers.numpy.assumptions import ASSUMPTIONS
from gradcheck.layers.numpy.methods import setup_methods
from gradcheck.layers.numpy.plain import is_plain
from gradcheck.layers.numpy.tensors import tensor_code
from gradcheck.layers.wrappers.batched import Batched
from gradcheck.layers.wrappers.batched_derivatives import BatchedGradients, BatchedTangents
from gradcheck.layers.wrappers.complex import as_real, merge
from gradcheck.layers.wrappers.forward_mode import ForwardMode
from gradcheck.layers.wrappers.second_order import SecondOrder
from gradcheck.layers.wrappers.unused_outputs import UnusedOutputs
from gradcheck.model import running
from gradcheck.model.dtypes import is_complex
from gradcheck.model.example import Example
from gradcheck.model.flat import differentiable, flat_inputs
from gradcheck.model.layer import Inputs, Layer
from gradcheck.model.problem import Derivative, Mode, Problem
from gradcheck.model.running import fresh_inputs
from gradcheck.model.spec import Call, Spec
from gradcheck.model.trees import is_within
from gradcheck.search.ordinary import ordinary_run

STOPPED_GRADIENTS = "stopped gradients"  # the one assumption for torch and JAX


def prepare(spec: Spec, forward_only: bool = False, varies: bool = True) -> list[Problem]:
    """One problem for each mode of the layer, and for each of its calls.

    With `forward_only`, a function needs no backward. Without `varies`, a call stays as it is.
    """
    if not spec.calls:
        return _prepared(spec, forward_only, None)
    from gradcheck.infer.varying import of_calls  # it needs Hypothesis

    return of_calls(spec.calls, partial(_of_call, spec, forward_only), varies)


def _of_call(spec: Spec, forward_only: bool, call: Call) -> list[Problem]:
    own = {"forward": call.forward, "backward": call.backward, "autocast": call.autocast}
    own = {option: value for option, value in own.items() if value is not None}
    wrt = call.wrt if spec.wrt is None else spec.wrt
    return _prepared(
        replace(spec, **own, inputs=call.inputs, wrt=wrt, calls=()), forward_only, call
    )


def _prepared(spec: Spec, forward_only: bool, call: Call | None) -> list[Problem]:
    library = library_for(spec.forward, spec.inputs, spec.framework)
    _refuse_for_library(spec, library)
    if spec.tensors:
        code = tensor_code(spec.tensors, spec.forward, list(spec.inputs))
    else:
        code = library.code(spec.forward, spec.backward)
    readings = _readings(spec, code, forward_only, call)
    return [problem for reading in readings for problem in _problems(spec, reading)]


def _refuse_for_library(spec: Spec, library: Library) -> None:
    if spec.autocast is not None and not library.has_autocast:
        raise UsageError(
            f"autocast= is for torch, and this is {library.name}. Leave it out, and declare the "
            "dtypes that the layer is given."
        )
    if not library.has_autodiff:
        if spec.device not in (None, "cpu"):
            raise UsageError(f"NumPy cannot compute on device={spec.device!r}. Leave it out.")
        if spec.jvp is True:
            raise UsageError(
                "NumPy has no forward mode of its own. Pass jvp=function(dx, **inputs)."
            )
        for option in (name for name in ("vmap", "derivatives") if getattr(spec, name)):
            raise UsageError(f"{option}= is for torch and JAX, and this is NumPy. Leave it out.")
        if spec.order > 1 and spec.double_backward is None:
            raise UsageError(
                "NumPy cannot differentiate the backward. "
                "With order=2, pass double_backward=function(ddx, dy, **inputs)."
            )
        if spec.tensors and (spec.backward or hasattr(spec.forward, "backward")):
            raise UsageError(
                "tensors= is for a function with no backward of its own. Leave it out."
            )
        return
    rules = {
        "backward": spec.backward,
        "double_backward": spec.double_backward,
        "jvp": callable(spec.jvp),
    }
    for option in (option for option, value in rules.items() if value):
        raise UsageError(
            f"{library.name} supplies the derivatives of its own layers, so {option}= takes no "
            "function. Pass the forward alone, with order=2 or jvp=True for the further checks."
        )
    if spec.assume not in (None, STOPPED_GRADIENTS):
        raise UsageError(
            f"assume={spec.assume!r} is not for {library.name}, which takes only "
            f"{STOPPED_GRADIENTS!r}."
        )
    for option in (name for name in ("cost", "tensors") if getattr(spec, name)):
        raise UsageError(f"{option}= is for NumPy code, and this is {library.name}. Leave it out.")
    if not callable(spec.forward):
        raise UsageError(
            f"The forward is {spec.forward!r}, which cannot be called. Pass a function."
        )


def _readings(spec: Spec, code: Code, forward_only: bool, call: Call | None) -> list[Reading]:
    """As declared if nothing is missing, and else as inferred."""
    if code.library.has_autodiff:
        is_complete = not _lacks_arguments(code, spec.inputs)
    else:
        is_bare = forward_only and spec.backward is None and code.owner is None
        is_hinted = spec.tensors or spec.cost or spec.assume or call
        is_complete = is_bare or (not is_hinted and is_plain(code, spec.inputs))
    if is_complete:
        modes = {"train": True, "eval": False} if code.has_modes else {"": True}
        return [Reading(Binding(code, spec.inputs, on), spec.sizes, k) for k, on in modes.items()]

    from gradcheck.infer import Given, infer  # it needs Hypothesis, and `check` seldom does

    if not (code.library.has_autodiff or call):
        _refuse_for_inferred_numpy(spec, code)
    explores = not (spec.reference or spec.surrogate)  # which hold at one setting only
    given = Given(spec.inputs, spec.sizes, spec.wrt, spec.cost, spec.assume, explores, call)
    readings = infer(code, replace(given, is_tolerant=bool(spec.rtol)))
    if spec.cost and not any(r.binding.call and r.binding.call.target for r in readings):
        raise UsageError(
            f"cost= is for a network whose backward takes the target, which that of {code.name} "
            "does not. Leave it out."
        )
    if spec.assume in ASSUMPTIONS and not any(map(partial(_bears_on, spec.assume), readings)):
        raise UsageError(f"assume={spec.assume!r} has no bearing on {code.name}. Leave it out.")
    return readings


def _bears_on(assume: str, reading: Reading) -> bool:
    binding, applies_to = reading.binding, ASSUMPTIONS[assume].applies_to
    if applies_to == "argument":
        return bool(binding.call and binding.call.takes("output"))
    return any(
        (name in binding.data) == (applies_to == "probabilities") for name in binding.gradients
    )


def _lacks_arguments(code: Code, inputs: Inputs) -> bool:
    methods = (code.forward, *code.builders)
    known = {name for method in methods for name in method.parameters}
    missing = any(name not in inputs for method in methods for name in method.required)
    return not inputs or (missing and set(inputs) <= known and code.forward.signature is not None)


def _refuse_for_inferred_numpy(spec: Spec, code: Code) -> None:
    is_complex_input = any(map(is_complex, flat_inputs(spec.inputs).values()))
    further = {
        "jvp=": spec.jvp,
        "double_backward=": spec.double_backward,
        "A complex input": is_complex_input,
    }
    for option in (option for option, value in further.items() if value):
        raise UsageError(
            f"{option} needs a NumPy forward(**inputs) and backward(dy, **inputs), with all inputs "
            'declared. For torch or JAX, add framework="torch" or "jax".'
        )
    if spec.assume is not None and spec.assume not in ASSUMPTIONS:
        choices = ", ".join(map(repr, ASSUMPTIONS))
        raise UsageError(f"assume={spec.assume!r} is unknown. Choose from: {choices}.")
    methods = (code.forward, *code.builders, *setup_methods(code))
    known = [name for method in methods for name in method.parameters]
    known += [name for name in code.backward.required if name in names.TARGET]
    for name in (name for name in spec.inputs if name not in known):
        close = difflib.get_close_matches(name, known, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else "Make the keys match its parameters."
        raise UsageError(
            f"inputs has {name!r}, but {code.name} takes only {', '.join(known) or 'self'}. "
            + remedy
        )


def _problems(spec: Spec, reading: Reading) -> list[Problem]:
    """The first gradient of one reading, and then each further derivative that is asked for."""
    library = reading.binding.code.library
    inputs = library.flatten(reading.binding.tree)
    autocast = None if spec.autocast is None else autocast_dtype(spec.autocast)
    narrowed = in_float32(inputs) if autocast else {}
    inputs |= narrowed
    frozen = library.frozen(reading.binding.tree) if spec.wrt is None else []
    binding = replace(
        reading.binding,
        wrt=spec.wrt,
        device=spec.device,
        autocast=autocast,
        jvp=spec.jvp if callable(spec.jvp) else None,
        double_backward=spec.double_backward,
    )
    left_out = binding.constants.union(frozen)
    wrt = tuple(k for k in differentiable(inputs) if binding.wants(k) and k not in left_out)
    binding = replace(binding, constants=frozenset(inputs) - set(wrt))
    notes = [f"{name} was not checked, as it does not require grad." for name in frozen]
    if spec.surrogate is not None:
        notes.append("The backward was checked as the gradient of its surrogate, not its forward.")
    if narrowed:
        notes.append(f"Checked with {', '.join(narrowed)} in float32, as autocast skips float64.")
    asked = _asked(spec, binding.code)
    problem = Problem(
        binding.layer(),
        inputs,
        wrt,
        reading.sizes,
        rtol=spec.rtol,
        sends_none=Derivative.UNUSED_OUTPUTS in asked,
        max_shapes=library.max_shapes,
        sources=(spec.forward, spec.backward, spec.reference or spec.surrogate),
        is_surrogate=spec.surrogate is not None,
        honours_stops=spec.assume == STOPPED_GRADIENTS,
        gaps=replace(reading.gaps, notes=(*reading.gaps.notes, *notes)),
    )
    _require_wrt(binding, problem)
    for option in ("reference", "surrogate"):
        if (function := getattr(spec, option)) is not None:
            problem = replace(problem, reference=_reference(option, function, binding, problem))
    derivatives = _derivatives(asked, binding, problem)
    is_alone = bool(reading.setting) or len(derivatives) == 1
    return [
        as_real(
            replace(
                each, mode=Mode(reading.setting, None if is_alone and each is problem else kind)
            ),
            problem.layer.imaginary_sign,
        )
        for kind, each in derivatives.items()
    ]


def _asked(spec: Spec, code: Code) -> set[Derivative]:
    usual = (Derivative.REVERSE, Derivative.UNUSED_OUTPUTS, *code.rules)
    asked = set(map(Derivative, spec.derivatives or usual))
    if spec.jvp:
        asked.add(Derivative.FORWARD)
    if spec.order == 2 or spec.double_backward:
        asked.add(Derivative.SECOND_ORDER)
    if spec.vmap:
        asked |= {Derivative.VMAP, Derivative.BATCHED_GRADIENTS}
    if spec.vmap and Derivative.FORWARD in asked:
        asked.add(Derivative.BATCHED_TANGENTS)
    # Each variant is held to the plain derivative, so that is checked too.
    if Derivative.BATCHED_TANGENTS in asked:
        asked.add(Derivative.FORWARD)
    if spec.checks_backward:
        asked.add(Derivative.REVERSE)
    return asked


def _derivatives(
    asked: set[Derivative], binding: Binding, problem: Problem
) -> dict[Derivative, Problem]:
    layer, reference = problem.layer, problem.reference
    has_backward = Derivative.REVERSE in asked
    sends_none = problem.sends_none and layer.takes_none
    forward = ForwardMode(layer, binding.constants, has_backward, sends_none)
    wrapped: dict[Derivative, Layer] = {
        Derivative.FORWARD: forward,
        Derivative.BATCHED_GRADIENTS: BatchedGradients(layer),
        Derivative.BATCHED_TANGENTS: BatchedTangents(forward),
    }
    if has_backward and sends_none and binding.training and _has_several_outputs(problem):
        wrapped[Derivative.UNUSED_OUTPUTS] = UnusedOutputs(layer)
    if problem.wrt:
        wrapped[Derivative.VMAP] = Batched(layer, problem.wrt)
    problems = {kind: replace(problem, layer=each) for kind, each in wrapped.items()}
    problems[Derivative.REVERSE] = problem
    if Derivative.SECOND_ORDER in asked:
        # A NumPy reference has no backward to differentiate.
        plain = SecondOrder(reference) if reference and binding.code.library.has_autodiff else None
        problems[Derivative.SECOND_ORDER] = replace(
            problem, layer=SecondOrder(layer), reference=plain
        )
    return {kind: problems[kind] for kind in Derivative if kind in asked and kind in problems}


def _require_wrt(binding: Binding, problem: Problem) -> None:
    choices = [*differentiable(problem.inputs), *binding.held]
    for wanted in binding.wrt or ():
        if not any(is_within(name, wanted) for name in choices):
            choices += _parameters(replace(problem, layer=replace(binding, wrt=None).layer()))
        if not any(is_within(name, wanted) for name in choices):
            listed = ", ".join(dict.fromkeys(choices)) or "none, as there is no float array"
            raise UsageError(
                f"wrt names {wanted!r}, which is no float array among the inputs or the "
                f"parameters. Choose from: {listed}."
            )


def _reference(option: str, reference: Any, binding: Binding, problem: Problem) -> Layer:
    """A function stands for the forward, and is given the layer's parameters by name."""
    if not callable(reference):
        raise UsageError(f"{option}={reference!r} cannot be called. Pass a function.")
    if binding.call and binding.call.objective:
        raise UsageError(
            f"{option}= cannot stand for {binding.code.name}, whose backward differentiates a "
            "cost that its forward does not compute. Leave it out."
        )
    library = binding.code.library
    code = library.code(reference, None)
    tree = binding.tree
    if code.owner is None:
        built_from = {name for method in binding.code.builders for name in method.parameters}
        unused = built_from - {*binding.code.forward.parameters, *code.forward.parameters}
        held = _parameters(problem) if binding.code.owner is not None else ()
        if missing := [name for name in held if name not in code.forward.parameters]:
            raise UsageError(
                f"{option}= must take the layer's parameters by name, and lacks "
                f"{', '.join(missing)}. Add them to it, or leave them out with wrt=."
            )
        tree = {k: v for k, v in tree.items() if k not in unused} | dict.fromkeys(held)
        code.forward.arrangement(option, list(tree))
    return Binding(
        code,
        tree,
        binding.training,
        binding.constants,
        binding.wrt,
        binding.device,
        binding.autocast,
    ).layer()


def _parameters(problem: Problem) -> list[str]:
    example, _ = ordinary_run(as_real(problem, 1)) or (Example({}), [])
    return [name for name in merge(example.inputs) if name not in problem.inputs]


def _has_several_outputs(problem: Problem) -> bool:
    """A complex output counts as one, so the layer itself is asked, and not its real pairs."""
    example, outputs = ordinary_run(as_real(problem, 1)) or (Example({}), [])
    return (
        len(outputs) > 1
        and len(running.outputs(problem.layer, merge(fresh_inputs(example)), 0)) > 1
    )
