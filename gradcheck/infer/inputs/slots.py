"""The arguments that a layer needs, and what each is for."""

import re
import typing
from collections.abc import Mapping
from dataclasses import replace
from inspect import Parameter
from typing import Any, NamedTuple

import numpy as np

from gradcheck.infer.inputs import forms
from gradcheck.infer.inputs.annotations import annotation_of, declared
from gradcheck.infer.inputs.guess import OMIT, Lengths, Role, Slot, Switch
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.instance import mode_values, supplied_role
from gradcheck.layers.signature import Method
from gradcheck.model.layer import Inputs


class _Parameter(NamedTuple):
    """One parameter of the forward, the constructor or a setup method."""

    name: str
    default: Any = Parameter.empty
    hint: Any = None
    flows: bool = False  # it is passed with each batch, not once

    @classmethod
    def of(cls, code: Code, method: Method, name: str, flows: bool) -> "_Parameter":
        parameter = method.parameters[name]
        hint = annotation_of(method.function, parameter)
        hint = float if name in code.static and hint is Parameter.empty else hint
        return cls(name, parameter.default, hint, flows)

    @property
    def is_required(self) -> bool:
        return self.default is Parameter.empty

    @property
    def is_no_array(self) -> bool:
        """Whether its annotation says so."""
        return any(self.hint is kind for kind in (int, float, str, bool))


def find_slots(code: Code, given: Inputs, keys: Mapping[str, list[str]]) -> dict[str, Slot]:
    """`keys` are those that each dict of settings has turned out to need."""
    needs = _needs(code, given)
    arrays = [need for need in needs if need.is_required or need.default is None]
    roles = {} if code.variables else _array_roles(arrays)
    slots = []
    for need in needs:
        name, role = need.name, roles.get(need.name)
        if code.variables and (slot := _of_formula(need, code, given)):
            slots.append(slot)
        elif name in given:
            is_array = hasattr(given[name], "shape") or hasattr(given[name], "dims")
            role = role or ("weight" if is_array else "option")
            slots.append(Slot(name, role, (given[name],), origin="spec"))
        elif declaration := declared(need.hint):
            slots.append(Slot(name, role or "weight", (declaration,), origin="annotation"))
        elif _is_settings(need, code):
            slots += _settings(name, keys.get(name, []), code)
        elif code.library.has_autodiff or not (need.is_required and supplied_role(name)):
            slot = _slot(need, role, code, given)
            slots.append(replace(slot, is_stated=need.is_no_array or not need.is_required))
    return {slot.name: slot for slot in slots}


def _needs(code: Code, given: Inputs) -> list[_Parameter]:
    forward, backward = code.forward, code.backward
    needs = {name: _Parameter.of(code, forward, name, flows=True) for name in forward.parameters}
    for method in code.builders:
        own = [name for name in method.parameters if name not in forward.required]
        needs |= {name: _Parameter.of(code, method, name, flows=False) for name in own}
    has_target = any(name in names.TARGET for name in forward.parameters)
    takes_dy = any(name in names.UPSTREAM for name in backward.required)
    ends_the_graph = not (has_target or takes_dy or code.library.has_autodiff)
    if ends_the_graph and not code.variables and (code.owner is not None or backward.required[1:]):
        # A whole network is given its target only in the backward.
        targets = [name for name in backward.required if name in names.TARGET]
        needs |= {name: _Parameter.of(code, backward, name, flows=True) for name in targets[:1]}
    for name in (name for name in backward.parameters if name in given and name not in needs):
        needs[name] = _Parameter.of(code, backward, name, flows=True)
    return list(needs.values())


def _of_formula(need: _Parameter, code: Code, given: Inputs) -> Slot | None:
    """A variable or a constant. None for an option, which is found as in any layer."""
    name, is_variable = need.name, need.name in code.variables
    role: Role = "data" if is_variable else "constant"
    if name in given:
        is_numbers = isinstance(given[name], int | float | list | tuple) and is_variable
        value = np.array(given[name], float) if is_numbers else given[name]
        return Slot(name, role, (value,), origin="spec")
    if declaration := declared(need.hint):
        return Slot(name, role, (declaration,), origin="annotation")
    if is_variable:
        return Slot(name, role, forms.of_variable(code))
    is_option = need.hint in (int, str, bool) or name in names.LENGTH or _is_settings(need, code)
    if need.is_required and not (is_option and not name.isupper()):
        return Slot(name, role, forms.of_constant(name, need.hint, code))
    return None


def _array_roles(needs: list[_Parameter]) -> dict[str, Role]:
    """Which arguments are arrays, and what each is for."""
    flowing = [n.name for n in needs if n.flows and n.is_required and not supplied_role(n.name)]
    has_weight = any(need.name in names.WEIGHT for need in needs)
    roles: dict[str, Role] = {}
    for need in needs:
        name, is_first = need.name, need.name in flowing[:1]
        # The `b` of add(a, b) is no bias.
        is_bias = name in names.BIAS and (
            has_weight or name != "b" or flowing[:1] in (["x"], ["X"])
        )
        if (name in names.WEIGHT and need.is_required) or (is_bias and not is_first):
            roles |= {name: "weight"} if need.is_required or need.flows else {}
        elif name in flowing[1:] and name in names.STATE:
            roles[name] = "state"
        elif _is_data(need, flowing):
            roles[name] = "data"
    if target := _target([name for name in roles if roles[name] == "data"]):
        roles[target] = "target"
    return roles


def _is_data(need: _Parameter, flowing: list[str]) -> bool:
    name = need.name
    if name not in flowing:
        return need.flows and name in names.TARGET and name != "t"
    is_attention = [each.lower() for each in flowing[:3]] == ["q", "k", "v"]
    sounds_like_data = name in names.PREDICTION or name in names.DATA or not forms.by_name(name)
    return name == flowing[0] or (is_attention and name in flowing[:3]) or sounds_like_data


def _target(data: list[str]) -> str | None:
    """Of (y, t), t is the target; of (y, y_pred), y; and of (y, d), either may be."""
    likeliest = min(data, key=names.TARGET.rank, default="")
    if len(data) < 2 or likeliest not in names.TARGET:
        return None
    is_clear = any(n in names.PREDICTION or n in names.DATA for n in data if n != likeliest)
    return likeliest if is_clear or likeliest.lower() != "y" else None


def _slot(need: _Parameter, array_role: Role | None, code: Code, given: Inputs) -> Slot:
    name, default = need.name, need.default
    if name in names.SEED:
        return Slot(name, "option", (0,))
    if name in names.TRAINABLE:  # a frozen parameter gets no gradient, and rightly
        return Slot(name, "option", (True,), default)
    if pair := mode_values(name, None if need.is_required else default, code):
        return Slot(name, "option", (Switch(*pair),))
    if array_role and not need.is_no_array:
        arrays = forms.of_array(name, array_role, code, given)
        return Slot(name, array_role, arrays if need.is_required else (*arrays, OMIT))
    if array_role == "data" and name == code.forward.required[0] and need.hint is float:
        return Slot(name, "data", (forms.SCALAR, forms.BATCH))
    if forms.neutral(name) and (need.is_required or (type(default) in (int, float) and default)):
        return Slot(name, "option", forms.by_name(name), OMIT if need.is_required else default)
    role, options = forms.of_option(name, need.hint, code)
    if need.flows and need.is_required and not need.is_no_array and role != "unknown":
        options += (forms.VECTOR, forms.BATCH)  # the name may mislead
    if role == "length" and (lengths := _lengths(need, options)):
        stated = OMIT if need.is_required else default
        return Slot(name, role, (*lengths, *forms.lengths_in(given)), stated)
    if need.is_required:
        return Slot(name, role, options)
    smaller = (2,) if name in names.WINDOW and type(default) is int else ()
    return Slot(name, "option", (OMIT, *smaller), default)


def _lengths(need: _Parameter, options: forms.Forms) -> forms.Forms:
    """A default size is often that of a real data set, and far too large to be worth its time."""
    if need.is_required:
        return options
    if need.default is None:
        return (OMIT, *options)
    if forms.is_lengths(need.default):
        return (Lengths.of("_ " * len(need.default), type(need.default)), OMIT)
    may_be_an_option = need.name in ("dim", "size")
    return (forms.LENGTH, OMIT) if type(need.default) is int and not may_be_an_option else ()


def _is_settings(need: _Parameter, code: Code) -> bool:
    is_dict = (typing.get_origin(need.hint) or need.hint) is dict
    is_keyed = re.search(rf"\b{need.name}(\[f?'|\.get\()", code.source)
    return need.is_required and bool(is_dict or is_keyed)


def _settings(name: str, needed: list[str], code: Code) -> list[Slot]:
    """A dict, and its entries. No KeyError tells of those that it looks up with a fallback."""
    looked_up = re.findall(rf"\b{name}\.get\('(\w+)'", code.source)
    options = [key for key in looked_up if forms.by_name(key) or key in names.MODE]
    slots = [Slot(name, "settings", ({},))]
    for key in dict.fromkeys(needed + options):
        is_array = (key in names.WEIGHT or key in names.BIAS) and key not in names.WINDOW
        slot = _slot(_Parameter(key), "weight" if is_array else None, code, {})
        slots.append(replace(slot, name=f"{name}.{key}"))
    return slots
