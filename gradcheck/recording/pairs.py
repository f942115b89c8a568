"""The calls of one NumPy layer, and how each backward relates to the forward before it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.instance import supplied_role
from gradcheck.layers.signature import Method
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.spec import Call
from gradcheck.recording import arguments, cutting, links
from gradcheck.recording.paths import path_in_model
from gradcheck.recording.recorder import Recorder
from gradcheck.recording.sightings import MOST_KEYS, Sighting, Slot, key_of, kind_of

__tracebackhide__ = True
FLAGS = (bool, str)  # the attributes that may switch an object's mode


class _Forward(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    result: Any


class Pair:
    """Each of its roles makes a call of the program's, given whether that takes `self` first."""

    code: Code

    def __init__(self, recorder: Recorder, sighting: Sighting, open_slots: list[Slot]) -> None:
        self.recorder, self.sighting = recorder, sighting
        self._open = open_slots  # of every layer whose first backward is running
        self._latest: dict[int, Slot] = {}  # by the id of each object

    def forward(self, takes_self: bool, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.recorder.cut:
            result = call(*args, **kwargs)
            return cutting.constant(result) if self.recorder.cut_of(self.sighting) else result
        self.recorder.begin_forward(self.sighting)
        holder, given = (args[0], args[1:]) if takes_self else (None, args)
        slot = self._visit(self.code.forward, holder, given, kwargs)
        if len(self._latest) > MOST_KEYS:
            self._latest.clear()
        self._latest[id(holder)] = slot
        if slot.is_due:
            self.sighting.keep(slot, lambda: self._call(holder, self._named(given, kwargs)))
        result = call(*args, **kwargs)
        if slot.call and not slot.is_trained:
            slot.latest = _Forward(given, kwargs, result)
        if self._open:
            with suppress(Exception):
                self._note_cost(self._open[-1], holder, given, result)
        return result

    def backward(self, takes_self: bool, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        holder, given = (args[0], args[1:]) if takes_self else (None, args)
        if self.recorder.cut:
            return self._cut_backward(call, args[: len(args) - len(given)], given, kwargs)
        self.recorder.begin_backward(self.sighting)
        latest = self._latest.get(id(holder))
        is_settled = latest and (latest.is_trained or not latest.is_wanted)
        if is_settled and (holder is not None or not any(s.latest for s in self.sighting.slots)):
            return call(*args, **kwargs)
        slot = None
        with suppress(Exception):  # the call itself will raise, if its arguments do not fit
            slot = self._follow(holder, given, kwargs, latest)
        if slot is None:
            return call(*args, **kwargs)
        self._open.append(slot)
        try:
            return call(*args, **kwargs)
        finally:
            self._open.remove(slot)
            slot.latest = None

    def both(self, takes_self: bool, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For a function that gives its own gradient, always or when a flag asks for it."""
        if self.recorder.cut:
            return call(*args, **kwargs)
        self.recorder.begin_forward(self.sighting)
        holder, given = (args[0], args[1:]) if takes_self else (None, args)
        slot = self._visit(self.code.forward, holder, given, kwargs)
        if slot.is_due:
            self.sighting.keep(slot, lambda: self._joint_call(slot, holder, given, kwargs))
        if slot.is_trained:
            self.recorder.begin_backward(self.sighting)
        return call(*args, **kwargs)

    def upkeep(self, name: str, takes_self: bool, call: Any, /, *args: Any, **kwargs: Any) -> Any:
        slot = self._latest.get(id(args[0])) if takes_self else None
        if slot and slot.is_trained and name not in (then := slot.details.get("then", ())):
            slot.details["then"] = (*then, name)
        return call(*args, **kwargs)

    def _visit(self, method: Method, holder: Any, given: Sequence[Any], kwargs: Any) -> Slot:
        held = getattr(holder, "__dict__", {}).values()
        flags = [value for value in held if type(value) in FLAGS]
        values = (method.name, *given, *kwargs.values()) if kwargs else (method.name, *given)
        key = (id(holder), key_of(values), *flags)
        return self.sighting.visit(key, lambda: (kind_of(values), kind_of(list(held))), holder)

    def _named(self, given: Sequence[Any], kwargs: Any) -> dict[str, Any]:
        return arguments.by_name(self.code.forward, given, kwargs)

    def _call(self, holder: Any, inputs: Mapping[str, Any]) -> Call:
        code = self.code
        ours = {name for name in code.forward.required if supplied_role(name)}
        inputs = {name: value for name, value in inputs.items() if name not in ours}
        if not any(isinstance(x, np.ndarray) for x in state.walk(inputs).values()):
            raise TypeError("it was given no array")
        inputs = state.copied(arguments.copied(inputs, np.ndarray, np.asarray))
        if holder is None or isinstance(holder, type):
            forward, backward = code.forward.function, code.backward.function
        else:
            twin = state.copied(holder)
            forward, backward = (getattr(twin, m.name) for m in (code.forward, code.backward))
        return Call(inputs, forward=forward, backward=backward, path=path_in_model(holder))

    def _joint_call(self, slot: Slot, holder: Any, given: Sequence[Any], kwargs: Any) -> Call:
        inputs = self._named(given, kwargs)
        flags = [
            name for name in inputs if name in names.DERIVATIVE_FLAG and type(inputs[name]) is bool
        ]
        slot.is_trained = self.code.loss_position is not None or any(map(inputs.get, flags))
        return self._call(holder, {k: v for k, v in inputs.items() if k not in flags})

    def _follow(self, holder: Any, given: Any, kwargs: Any, latest: Slot | None) -> Slot | None:
        """Find the forward that a backward belongs to, or else keep the backward's own call."""
        code, sighting = self.code, self.sighting
        passed = arguments.by_name(code.backward, given, kwargs)
        waiting = [latest] if holder is not None else sighting.slots[::-1]
        for slot in (slot for slot in waiting if slot and slot.call and slot.latest):
            inputs = self._named(slot.latest.args, slot.latest.kwargs)
            link = links.link(code, passed, inputs, slot.latest.result, holder is not None)
            if link and slot.call:
                slot.is_trained = True
                slot.details["takes"], slot.constants = link.takes, state.copied(link.constants)
                return slot
        if not any(slot.is_trained and not slot.is_guessed for slot in sighting.slots):
            slot = self._visit(code.backward, holder, given, kwargs)
            if slot.is_due and (inputs := links.forward_inputs(code, passed)):
                slot.is_trained = slot.is_guessed = True
                sighting.keep(slot, partial(self._call, holder, inputs))
        return None

    def _note_cost(self, outer: Slot, holder: Any, given: Sequence[Any], result: Any) -> None:
        """A model's backward may ask this layer for the cost of its output."""
        places = [place for place, value in enumerate(given) if value is outer.latest.result]
        if len(given) == 2 and places and np.ndim(result) == 0 and is_inexact(np.asarray(result)):
            method = self.code.forward
            loss = method.function if holder is None else getattr(state.copied(holder), method.name)
            outer.details["cost"] = partial(_swapped, loss) if places[0] else loss

    def _cut_backward(self, call: Any, first: Any, given: Sequence[Any], kwargs: Any) -> Any:
        if not (seen := self.recorder.cut_of(self.sighting)):
            return call(*first, *given, **kwargs)
        upstream = {
            k for s in seen.slots for k, v in s.details.get("takes", {}).items() if v == "dy"
        }
        given = [
            cutting.zeroed(v) if k in upstream else v
            for k, v in zip(self.code.backward.parameters, given)
        ]
        kwargs = {k: cutting.zeroed(v) if k in upstream else v for k, v in kwargs.items()}
        return cutting.zeroed(call(*first, *given, **kwargs))


def _swapped(loss: Callable[[Any, Any], Any], output: Any, target: Any) -> Any:
    return loss(target, output)
