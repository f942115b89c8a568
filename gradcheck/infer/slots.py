"""The arguments that a layer needs, and the forms that each may take."""

import inspect
import re
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from gradcheck.adapters import names, state
from gradcheck.adapters.names import Names
from gradcheck.adapters.run import mode_values, supplied_role
from gradcheck.adapters.subject import Subject
from gradcheck.infer.annotations import annotation_of, declared
from gradcheck.infer.guess import OMIT, Lengths, Role, Slot, Switch
from gradcheck.layer import Inputs
from gradcheck.spec import floats, indices, one_hot, simplex
from gradcheck.spec.declarations import Floats, Indices, OneHot

BATCH, COLUMN, ROW, VECTOR = map(floats, ("_ _", "_ 1", "1 _", "_"))
TOKENS = (indices("_ _", "_"), indices("_", "_"))
DATA = (BATCH, COLUMN, floats("_ _ _ _"), floats("_ _ _"), VECTOR, ROW, *TOKENS)
RARE_DATA = ([BATCH, BATCH], (BATCH, BATCH), floats(""), floats("_ _ _ _ _"))
WEIGHTS = ("_ _", "_ _ k k", "k k _ _", "_ 4*_", "_", "_ 1", "_ 3*_", "4*_ _", "_ 2*_", "_ _ k", "")
BIASES = ("_", "_ 1", "4*_", "1 _", "1 _ 1 1", "1 1 1 _", "3*_", "")
LABELS = (
    one_hot("_ _"),
    indices("_", "_"),
    simplex("_ _"),
    indices("_ _", "_"),
    one_hot("_"),
    one_hot("_ _ _"),
)
LENGTH = Lengths.of("_")
SHAPES = tuple(Lengths.of(terms, tuple) for terms in ("_", "_ _ _", "_ _", "_ _ _ _"))
KERNELS = (2, (2, 2), Lengths.of("k k _ _", tuple), Lengths.of("_ _ k k", tuple))

# For an argument with no default. A name that matches several rows tries each row in turn.
REQUIRED: list[tuple[Names, Role, tuple[Any, ...]]] = [
    (names.WINDOW, "option", KERNELS),
    (names.STRIDE, "option", (1, (1, 1))),
    (names.PADDING, "option", (1, 0, "same", "valid", "SAME", "VALID", (1, 1))),
    (names.GROUPS, "option", (2,)),
    (names.AXIS, "option", (1, -1, 0)),
    (names.EPSILON, "option", (1e-5,)),
    (names.FRACTION, "option", (0.4,)),
    (names.COEFFICIENT, "option", (0.7,)),
    (names.ACTIVATION, "option", ("tanh", "sigmoid", "relu", "Tanh", "Sigmoid", "ReLU", None)),
    (names.GENERATOR, "option", (np.random.default_rng(0),)),
    (names.WIDTHS, "length", (Lengths.of("_ _ _", list),)),
    (names.LENGTH, "length", (LENGTH,)),
    (names.SHAPE, "length", SHAPES),
]
CLASSIFIES = re.compile(
    r"entrop|nll|likelihood|softmax|bce|focal|logistic|log_?loss|dice|svm|hinge"
)


def find_slots(subject: Subject, given: Inputs, keys: Mapping[str, list[str]]) -> dict[str, Slot]:
    """`keys` are those that each dict of settings has turned out to need."""
    arguments = dict(_arguments(subject))
    arrays = _array_roles(subject, [n for n, p in arguments.items() if _may_be_array(p)])
    slots = {}
    for name, (method, parameter) in arguments.items():
        hint = annotation_of(method.function, parameter)
        value = given.get(name, declared(hint) or OMIT)
        if value is not OMIT:
            role = arrays.get(name) or _role_of(value)
            slots[name] = Slot(
                name, role, (value,), origin="spec" if name in given else "annotation"
            )
        elif parameter.default is parameter.empty and supplied_role(name):
            continue
        elif _is_settings(name, parameter, hint, subject):
            slots[name] = Slot(name, "settings", ({},))
            for key in dict.fromkeys([*keys.get(name, ()), *_optional_keys(name, subject)]):
                slots[f"{name}.{key}"] = _key_slot(f"{name}.{key}", key, subject)
        else:
            slots[name] = _slot(name, arrays.get(name), parameter.default, hint, subject, given)
    return slots


def _arguments(subject: Subject) -> Iterator[tuple[str, tuple[Any, inspect.Parameter]]]:
    """Those of the forward, the constructor and the setup methods, and a network's target."""
    methods = (subject.forward, *subject.builders)
    taken = {name for method in methods for name in method.parameters}
    for method in methods:
        for name, parameter in method.parameters.items():
            if method is subject.forward or name not in subject.forward.required:
                yield name, (method, parameter)
    wanted = subject.backward.required
    has_target = any(name in names.TARGET for name in subject.forward.parameters)
    takes_dy = any(name in names.UPSTREAM for name in wanted)
    if not has_target and not takes_dy and (subject.owner is not None or wanted[1:]):
        for name in wanted:
            if name in names.TARGET and name not in taken:
                yield name, (subject.backward, subject.backward.parameters[name])


def _may_be_array(argument: tuple[Any, inspect.Parameter]) -> bool:
    default = argument[1].default
    return default is None or default is inspect.Parameter.empty


def _array_roles(subject: Subject, candidates: list[str]) -> dict[str, Role]:
    """Which arguments are arrays, and what each is for."""
    flowing = [name for name in subject.forward.required if not supplied_role(name)]
    fed = [n for n in candidates if n in flowing or n in names.TARGET and n != "t"]
    fed = [n for n in fed if n in {**subject.forward.parameters, **subject.backward.parameters}]
    has_weight = any(name in names.WEIGHT for name in candidates)
    is_attention = [name.lower() for name in flowing[:3]] == ["q", "k", "v"]
    roles: dict[str, Role] = {}
    for name in candidates:
        is_first = name in flowing[:1]
        is_required = name in flowing or any(name in m.required for m in subject.builders)
        is_bias = name in names.BIAS and (has_weight or name != "b" or flowing[:1] == ["x"])
        if (name in names.WEIGHT and is_required) or (is_bias and not is_first):
            if is_required or name in subject.forward.parameters:
                roles[name] = "weight"
        elif name in fed and name in names.STATE and not is_first:
            roles[name] = "state"
        elif name in fed and (is_first or is_attention or _sounds_like_data(name)):
            roles[name] = "data"
    if target := _target([name for name in roles if roles[name] == "data"]):
        roles[target] = "target"
    return roles


def _sounds_like_data(name: str) -> bool:
    return name in names.PREDICTION or name in names.DATA or not _forms_by_name(name)


def _target(data: list[str]) -> str | None:
    """Of (y, t), t is the target; of (y, y_pred), y; and of (y, d), either may be."""
    likeliest = min(data, key=names.TARGET.rank, default=None)
    if len(data) < 2 or likeliest not in names.TARGET:
        return None
    is_clear = any(n in names.PREDICTION or n in names.DATA for n in data if n != likeliest)
    return likeliest if is_clear or likeliest.lower() != "y" else None


def _slot(
    name: str, role: Role | None, default: Any, hint: Any, subject: Subject, given: Inputs
) -> Slot:
    is_required = default is inspect.Parameter.empty
    if name in names.SEED:
        return Slot(name, "option", (0,))
    if pair := mode_values(name, None if is_required else default, subject):
        return Slot(name, "option", (Switch(*pair),))
    if role and hint not in (int, float, str, bool):
        forms = _array_forms(name, role, subject)
        return Slot(name, role, forms if is_required else (*forms, OMIT))
    role, forms = _by_name_or_type(name, hint, subject)
    if role == "length":
        forms += tuple(_lengths_in(given))
    if is_required:
        return Slot(name, role, forms)
    if role == "length" and default is None:
        return Slot(name, role, (OMIT, *forms))
    if role == "length" and type(default) is int and name not in ("dim", "size"):
        return Slot(name, role, (LENGTH, OMIT, *_lengths_in(given)))
    if role == "length" and _is_lengths(default):
        return Slot(name, role, (Lengths.of("_ " * len(default), type(default)), OMIT))
    smaller = (2,) if name in names.WINDOW and type(default) is int else ()
    return Slot(name, "option", (OMIT, *smaller), default)


def _by_name_or_type(name: str, hint: Any, subject: Subject) -> tuple[Role, tuple[Any, ...]]:
    if typing.get_origin(hint) is typing.Literal:
        return "option", typing.get_args(hint)
    words = words_compared_with(name, subject)
    if rows := _forms_by_name(name):
        return rows[0][0], (*words, *(form for _, forms in rows for form in forms))
    by_type: dict[Any, tuple[Role, tuple[Any, ...]]] = {
        int: ("length", (LENGTH,)),
        float: ("option", (0.4,)),
        bool: ("option", (True, False)),
    }
    unknown = ("unknown", (LENGTH, 0.4, *SHAPES[:2], VECTOR, BATCH))
    return ("option", words) if words else by_type.get(hint, unknown)  # type: ignore[arg-type]


def _forms_by_name(name: str) -> list[tuple[Role, tuple[Any, ...]]]:
    return [(role, forms) for spellings, role, forms in REQUIRED if name in spellings]


def _array_forms(name: str, role: Role, subject: Subject) -> tuple[Any, ...]:
    options = [form for _, forms in _forms_by_name(name) for form in forms]
    if role == "weight" and name in names.WEIGHT and subject.loss_position is not None:
        return (VECTOR, *map(floats, WEIGHTS), *options)  # as of a regression
    if role == "weight":
        return (*map(floats, WEIGHTS if name in names.WEIGHT else BIASES), *options)
    if role == "state":
        return (BATCH, COLUMN, VECTOR)
    if role == "target":
        numbers = (BATCH, COLUMN, VECTOR, ROW, floats("_ _ _"), floats(""))
        classifies = CLASSIFIES.search(subject.name.lower())
        return (*LABELS, *numbers) if classifies else (*numbers[:2], *LABELS, *numbers[2:])
    if "mask" in name:
        return (one_hot("_ _"), one_hot("_ _ _"), None)
    takes_tokens = name in names.TOKENS or "embedding" in subject.name.lower()
    usual = (*TOKENS, *DATA[:-2]) if takes_tokens else DATA
    return (*usual, *_fitted(subject), *RARE_DATA, *options)


def _fitted(subject: Subject) -> Iterator[Any]:
    """Data for an object whose sizes are not ours to choose: one axis has a length that it holds."""
    held: list[Any] = []
    with suppress(Exception):
        held = list(state.walk(subject.build({})).values())
    shapes = [value.shape for value in held if isinstance(value, np.ndarray)]
    shapes += [value for value in held if _is_lengths(value)]
    lengths = [n for shape in shapes for n in shape] + [n for n in held if type(n) is int]
    for n in [n for n in dict.fromkeys(lengths) if n > 0][:6]:
        for dims in ("_ N", "N _", "N 1", "N", "1 N", "_ _ N", "_ N _ _", "_ _ _ N", "N _ _"):
            yield floats(dims.replace("N", str(n)))
        yield indices("_ _", n)
    for shape in dict.fromkeys(tuple(value) for value in held if _is_lengths(value)):
        yield from (floats(" ".join([*batch, *map(str, shape)])) for batch in ("_", ""))


def _lengths_in(given: Inputs) -> list[int]:
    """Those that the user's own arrays and declarations fix."""
    shapes = [getattr(value, "shape", getattr(value, "dims", ())) for value in given.values()]
    return list(dict.fromkeys(int(n) for shape in shapes for n in shape if str(n).isdigit()))


def _is_lengths(value: Any) -> bool:
    is_sequence = isinstance(value, tuple | list) and 0 < len(value) < 6
    return is_sequence and all(type(item) is int and item > 0 for item in value)


def _role_of(value: Any) -> Role:
    return "weight" if isinstance(value, Floats | Indices | OneHot | np.ndarray) else "option"


def _is_settings(name: str, parameter: inspect.Parameter, hint: Any, subject: Subject) -> bool:
    is_dict = (typing.get_origin(hint) or hint) is dict
    is_keyed = re.search(rf"\b{name}(\[f?'|\.get\()", subject.source)
    return parameter.default is parameter.empty and bool(is_dict or is_keyed)


def _optional_keys(name: str, subject: Subject) -> list[str]:
    """Options that it looks up with a fallback, so that no KeyError tells of them."""
    keys = re.findall(rf"\b{name}\.get\('(\w+)'", subject.source)
    return [key for key in keys if _forms_by_name(key) or key in names.MODE]


def _key_slot(name: str, key: str, subject: Subject) -> Slot:
    is_array = (key in names.WEIGHT or key in names.BIAS) and key not in names.WINDOW
    slot = _slot(key, "weight" if is_array else None, inspect.Parameter.empty, None, subject, {})
    return Slot(name, slot.role, slot.forms)


def words_compared_with(name: str, subject: Subject) -> tuple[str, ...]:
    """("max", "mean") where the code has `if self.mode == "max"` and `elif ... == "mean"`."""
    tests = re.findall(
        rf"{re.escape(name)}\w*(?:'\]|\.lower\(\))? (?:[=!]=|(?:not )?in) ('[^']*'|[([{{][^)\]}}]*)",
        subject.source,
    )
    return tuple(dict.fromkeys(re.findall(r"'([^']*)'", " ".join(tests))))
