"""What was inferred, written as the Spec that would say it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradcheck.adapters.subject import Subject
from gradcheck.infer.guess import Lengths
from gradcheck.layer import Size
from gradcheck.spec.declarations import Floats, Indices, OneHot, Simplex


class Code(str):
    """Text to paste as it is."""


def spec_text(subject: Subject, inputs: Mapping[str, Any], *fields: str) -> str:
    return f"Spec({', '.join([_target(subject), f'inputs={text(inputs)}', *filter(None, fields)])})"


def sampled_from(values: list[Any]) -> Code:
    return Code(f"st.sampled_from({text(values)})")


def sizes_text(sizes: Mapping[str, Size]) -> str:
    bounded = {axis: size for axis, size in sizes.items() if size != (1, None)}
    return f"sizes={text(bounded)}" if bounded else ""


def text(value: Any) -> str:
    match value:
        case Code():
            return str(value)
        case str() if '"' not in value:
            return f'"{repr(value)[1:-1]}"'
        case Simplex():
            return f"simplex({_dims(value)})"
        case Floats():
            ends = [
                f", {end}={v:g}" for end in ("min", "max") if (v := getattr(value, end)) is not None
            ]
            dtype = "" if value.dtype == np.float64 else f', dtype="{value.dtype}"'
            return f"floats({_dims(value)}{''.join(ends)}{dtype})"
        case Indices():
            return f"indices({_dims(value)}, below={text(value.below)})"
        case OneHot():
            return f"one_hot({_dims(value)})"
        case Lengths():
            terms = [Code(term) for term in value.terms]
            body = text(terms[0] if value.kind is int else value.kind(terms))
            return f"derived(lambda {', '.join(value.needs)}: {body})" if value.needs else body
        case Mapping():
            return "{" + ", ".join(f"{text(k)}: {text(v)}" for k, v in value.items()) + "}"
        case list():
            return f"[{', '.join(map(text, value))}]"
        case tuple():
            return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
        case np.random.Generator():
            return "np.random.default_rng(0)"
    if isinstance(value, type):
        return value.__name__
    is_plain = value is None or isinstance(value, int | float | str)
    return repr(value) if is_plain else "..."


def _dims(declaration: Floats | Indices | OneHot) -> str:
    return text(" ".join(declaration.dims))


def _target(subject: Subject) -> str:
    if subject.owner is not None:
        return subject.name if subject.builders else "layer"
    return ", ".join(dict.fromkeys([subject.forward.name, subject.backward.name]))
