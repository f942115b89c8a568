"""The arguments that a layer needs, and what each is for."""

import re
import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

from gradcheck.adapters import names
from gradcheck.adapters.run import mode_values, supplied_role
from gradcheck.adapters.subject import Method, Subject
from gradcheck.infer import forms
from gradcheck.infer.annotations import annotation_of, declared
from gradcheck.infer.guess import OMIT, Lengths, Role, Slot, Switch
from gradcheck.layer import Inputs


@dataclass(frozen=True)
class Need:
    """One parameter of the forward, the constructor or a setup method."""

    name: str
    default: Any = Parameter.empty
    hint: Any = None
    flows: bool = False  # it is passed with each batch, not once

    @classmethod
    def of(cls, method: Method, name: str, flows: bool) -> "Need":
        parameter = method.parameters[name]
        return cls(name, parameter.default, annotation_of(method.function, parameter), flows)

    @property
    def is_required(self) -> bool:
        return self.default is Parameter.empty


def find_slots(subject: Subject, given: Inputs, keys: Mapping[str, list[str]]) -> dict[str, Slot]:
    """`keys` are those that each dict of settings has turned out to need."""
    needs = _needs(subject)
    roles = _array_roles([need for need in needs if need.is_required or need.default is None])
    slots = []
    for need in needs:
        name, role = need.name, roles.get(need.name)
        if name in given:
            is_array = hasattr(given[name], "shape") or hasattr(given[name], "dims")
            role = role or ("weight" if is_array else "option")
            slots.append(Slot(name, role, (given[name],), origin="spec"))
        elif declaration := declared(need.hint):
            slots.append(Slot(name, role or "weight", (declaration,), origin="annotation"))
        elif _is_settings(need, subject):
            slots += _settings(name, keys.get(name, []), subject)
        elif not (need.is_required and supplied_role(name)):
            slots.append(_slot(need, role, subject, given))
    return {slot.name: slot for slot in slots}


def _needs(subject: Subject) -> list[Need]:
    forward, backward = subject.forward, subject.backward
    needs = {name: Need.of(forward, name, flows=True) for name in forward.parameters}
    for method in subject.builders:
        own = [name for name in method.parameters if name not in forward.required]
        needs |= {name: Need.of(method, name, flows=False) for name in own}
    has_target = any(name in names.TARGET for name in forward.parameters)
    takes_dy = any(name in names.UPSTREAM for name in backward.required)
    if not has_target and not takes_dy and (subject.owner is not None or backward.required[1:]):
        # A whole network is given its target only in the backward.
        targets = [name for name in backward.required if name in names.TARGET]
        needs |= {name: Need.of(backward, name, flows=True) for name in targets[:1]}
    return list(needs.values())


def _array_roles(needs: list[Need]) -> dict[str, Role]:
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


def _is_data(need: Need, flowing: list[str]) -> bool:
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


def _slot(need: Need, array_role: Role | None, subject: Subject, given: Inputs) -> Slot:
    name, default = need.name, need.default
    if name in names.SEED:
        return Slot(name, "option", (0,))
    if name in names.TRAINABLE:  # a frozen parameter gets no gradient, and rightly
        return Slot(name, "option", (True,))
    if pair := mode_values(name, None if need.is_required else default, subject):
        return Slot(name, "option", (Switch(*pair),))
    if array_role and not any(need.hint is kind for kind in (int, float, str, bool)):
        arrays = forms.of_array(name, array_role, subject, given)
        return Slot(name, array_role, arrays if need.is_required else (*arrays, OMIT))
    if array_role == "data" and name == subject.forward.required[0] and need.hint is float:
        return Slot(name, "data", (forms.SCALAR, forms.BATCH))
    if forms.neutral(name) and (need.is_required or (type(default) in (int, float) and default)):
        return Slot(name, "option", forms.by_name(name), OMIT if need.is_required else default)
    role, options = forms.of_option(name, need.hint, subject)
    if role == "length" and (lengths := _lengths(need, options)):
        return Slot(name, role, (*lengths, *forms.lengths_in(given)))
    if need.is_required:
        return Slot(name, role, options)
    smaller = (2,) if name in names.WINDOW and type(default) is int else ()
    return Slot(name, "option", (OMIT, *smaller), default)


def _lengths(need: Need, options: forms.Forms) -> forms.Forms:
    """A default size is often that of a real data set, and far too large to be worth its time."""
    if need.is_required:
        return options
    if need.default is None:
        return (OMIT, *options)
    if forms.is_lengths(need.default):
        return (Lengths.of("_ " * len(need.default), type(need.default)), OMIT)
    may_be_an_option = need.name in ("dim", "size")
    return (forms.LENGTH, OMIT) if type(need.default) is int and not may_be_an_option else ()


def _is_settings(need: Need, subject: Subject) -> bool:
    is_dict = (typing.get_origin(need.hint) or need.hint) is dict
    is_keyed = re.search(rf"\b{need.name}(\[f?'|\.get\()", subject.source)
    return need.is_required and bool(is_dict or is_keyed)


def _settings(name: str, needed: list[str], subject: Subject) -> list[Slot]:
    """A dict, and its entries. No KeyError tells of those that it looks up with a fallback."""
    looked_up = re.findall(rf"\b{name}\.get\('(\w+)'", subject.source)
    options = [key for key in looked_up if forms.by_name(key) or key in names.MODE]
    slots = [Slot(name, "settings", ({},))]
    for key in dict.fromkeys(needed + options):
        is_array = (key in names.WEIGHT or key in names.BIAS) and key not in names.WINDOW
        slot = _slot(Need(key), "weight" if is_array else None, subject, {})
        slots.append(replace(slot, name=f"{name}.{key}"))
    return slots
