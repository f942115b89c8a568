"""From a Spec, in whatever convention, to the problems that the engine audits."""

import difflib
import inspect

from gradcheck import frameworks
from gradcheck.adapters import names, plain, subject
from gradcheck.adapters.conventions import CONVENTIONS
from gradcheck.adapters.subject import Method, Subject
from gradcheck.errors import UsageError
from gradcheck.layer import Problem
from gradcheck.spec import Spec


def adapt(spec: Spec) -> list[Problem]:
    """One problem for each mode of the layer."""
    if (problems := frameworks.adapt(spec)) is not None:
        return problems
    if _is_plain(spec):
        return [plain.adapt(spec)]
    from gradcheck import infer  # which builds on this package

    if spec.assume is not None and spec.assume not in CONVENTIONS:
        choices = ", ".join(map(repr, CONVENTIONS))
        raise UsageError(f"assume={spec.assume!r} is unknown. Choose from: {choices}.")
    found = _subject(spec)
    _require_parameters(found, spec)
    return infer.problems(found, spec)


def _is_plain(spec: Spec) -> bool:
    """Whether nothing is left to infer: there are inputs, and a `backward(dy, **inputs)`."""
    if spec.backward is None or spec.tensors or spec.cost or spec.assume:
        return False
    if not callable(spec.forward) or not callable(spec.backward):
        return True  # which it refuses
    forward, backward = Method.of(spec.forward), Method.of(spec.backward)
    takes_no_names = any(p.kind is p.POSITIONAL_ONLY for p in forward.signature)  # as a ufunc
    if not spec.inputs or inspect.isclass(spec.forward) or takes_no_names:
        return False
    taken = list(backward.parameters)
    has_cache = any(n in names.CACHE and n not in spec.inputs for n in backward.required)
    if set(spec.inputs) <= set(taken[1:]) or not taken:
        return not has_cache or bool(set(forward.required) - set(spec.inputs))
    takes_any = any(p.kind is p.VAR_KEYWORD for p in backward.signature)
    return takes_any and taken[0] not in spec.inputs and not has_cache


def _subject(spec: Spec) -> Subject:
    target = spec.forward
    if spec.tensors:
        return spec.tensors.subject(target, list(spec.inputs))
    if spec.backward is None and not inspect.isroutine(target):
        if found := subject.of_object(target):
            return found
        if inspect.isclass(target) or not callable(target):
            raise UsageError(
                f"{target!r} is no layer: it lacks a pair of methods such as forward and backward. "
                "Pass the two as functions."
            )
    return subject.of_functions(target, spec.backward)


def _require_parameters(found: Subject, spec: Spec) -> None:
    methods = (found.forward, *found.builders, *subject.setup_methods(found))
    known = [name for method in methods for name in method.parameters]
    known += [name for name in found.backward.required if name in names.TARGET]
    for name in spec.inputs:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            raise UsageError(
                f"inputs has {name!r}, but {found.name} takes only {', '.join(known) or 'self'}. "
                + (
                    f"Did you mean {close[0]!r}?"
                    if close
                    else "Make the keys match its parameters."
                )
            )
