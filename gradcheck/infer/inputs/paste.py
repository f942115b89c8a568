"""What was inferred, written as the Spec that would say it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradcheck.infer.inputs.guess import Lengths
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.code import of_object
from gradcheck.model.declarations import (
    Floats,
    Indices,
    Integers,
    Mask,
    OneHot,
    PositiveDefinite,
    Simplex,
)
from gradcheck.model.dims import Size, axes_in


class Verbatim(str):
    """Text to paste as it is."""


def spec_text(code: Code, inputs: Mapping[str, Any], *fields: str) -> str:
    return f"Spec({', '.join([_spelled(code), f'inputs={text(inputs)}', *filter(None, fields)])})"


def sampled_from(values: list[Any]) -> Verbatim:
    return Verbatim(f"st.sampled_from({text(values)})")


def sizes_text(sizes: Mapping[str, Size]) -> str:
    bounded = {axis: size for axis, size in sizes.items() if size != (1, None)}
    return f"sizes={text(bounded)}" if bounded else ""


def text(value: Any) -> str:
    match value:
        case Verbatim():
            return str(value)
        case str() if '"' not in value:
            return f'"{repr(value)[1:-1]}"'
        case Simplex():
            return f"simplex({_dims(value)})"
        case PositiveDefinite():
            return f"positive_definite({_dims(value)})"
        case Floats():
            ends = [
                f", {end}={v:g}" for end in ("min", "max") if (v := getattr(value, end)) is not None
            ]
            dtype = "" if value.dtype == np.float64 else f', dtype="{value.dtype}"'
            return f"floats({_dims(value)}{''.join(ends)}{dtype})"
        case Indices():
            return f"indices({_dims(value)}, below={text(value.below)})"
        case Mask():
            axes, shape = ", ".join(axes_in(value.dims)), text(tuple(map(Verbatim, value.dims)))
            cast = "" if value.dtype == bool else " * 1.0"
            return f"derived(lambda {axes}: (np.random.random({shape}) < 0.5){cast})"
        case Integers():
            axes, shape = ", ".join(axes_in(value.dims)), text(tuple(map(Verbatim, value.dims)))
            return f"derived(lambda {axes}: np.random.randint(-3, 4, {shape}))"
        case OneHot():
            return f"one_hot({_dims(value)})"
        case Lengths():
            terms = [Verbatim(term) for term in value.terms]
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


def _spelled(code: Code) -> str:
    if code.owner is not None:
        first, second = code.forward.name, code.backward.name
        if (
            code.library.has_autodiff
            or getattr(of_object(code.owner), "backward", None) == code.backward
        ):
            return code.name if code.builders else "layer"
        if code.builders:
            return f"*methods_of({code.name}, {text(first)}, {text(second)})"
        return f"layer.{first}, layer.{second}"
    if code.library.has_autodiff:
        return code.name
    return ", ".join(dict.fromkeys([code.forward.name, code.backward.name]))
