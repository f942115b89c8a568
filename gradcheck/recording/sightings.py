"""What is kept of the calls of one layer. It is bounded, however long the program runs."""

import inspect
import sys
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType
from typing import Any

from gradcheck.model.spec import Call, Spec
from gradcheck.recording.recorder import Recorder

PER_KIND = 2  # calls, of other shapes or on other objects
MOST_KEPT = 32  # calls of one layer, while it is not known which the backward will follow
MOST_CALLS = 8  # in its Spec
MOST_KEYS = 4096
EXACT = (bool, int, str, type(None))


@dataclass(eq=False)
class Slot:
    """The calls on one object, at one set of shapes and options. The second of them is kept.

    At the first, an object may not have made its parameters, or they may be all ones and zeros.
    """

    is_wanted: bool
    holder: Callable[[], Any] | None = None  # a weak reference
    call: Call | None = None
    visits: int = 0
    is_trained: bool = False  # a backward followed such a call
    is_guessed: bool = False  # only its backward was seen
    latest: Any = None  # what an observer needs of the last call, until then
    details: dict[str, Any] = field(default_factory=dict)  # of the Call, learnt from the backward
    constants: Mapping[str, Any] = field(default_factory=dict)  # that only the backward takes

    @property
    def is_due(self) -> bool:
        return self.is_wanted and self.visits <= 2


@dataclass(eq=False)
class Sighting:
    """One layer of the program."""

    spec: Spec  # without its calls
    module: str
    file: str
    attribute: str  # its name within the module
    library: str
    slots: list[Slot] = field(default_factory=list)
    has_run: bool = False  # whether its backward has
    passes: int = 0  # the backward passes, each of which may call it many times
    is_forward: bool | None = None  # which of the two ran last
    is_crowded: bool = False  # some kind of call found no room
    failure: str = ""  # why a call could not be kept
    _by_key: dict[Hashable, Slot] = field(default_factory=dict)
    _kinds: Counter[Hashable] = field(default_factory=Counter)

    def visit(self, key: Hashable, kind: Callable[[], Hashable], holder: Any = None) -> Slot:
        """`key` is quick to find and tells most calls apart. `kind` says which are alike."""
        slot = self._by_key.get(key)
        if slot is None or (slot.holder and slot.holder() is not holder):  # ids are used again
            if len(self._by_key) >= MOST_KEYS:
                self._by_key.clear()
            slot = self._by_key[key] = self._new_slot(kind(), holder)
        slot.visits += 1
        return slot

    def keep(self, slot: Slot, copy: Callable[[], Call]) -> None:
        """Whatever goes wrong here is ours, and must not reach the program."""
        try:
            slot.call = copy()
        except Exception as failure:
            self.failure = f"{type(failure).__name__}: {failure}"

    def finished(self) -> tuple[Spec, list[str]]:
        """Its Spec, and notes on what that leaves out."""
        slots = [slot for slot in self.slots if slot.call and slot.is_trained]
        slots = [slot for slot in slots if not slot.is_guessed] or slots
        used_again = {id(s.holder) for s in slots if s.holder and s.visits > 1}
        slots = [slot for slot in slots if slot.visits > 1 or id(slot.holder) not in used_again]
        calls = [
            replace(slot.call, inputs={**slot.call.inputs, **slot.constants}, **slot.details)
            for slot in slots
            if slot.call
        ]
        notes = []
        if self.is_crowded or calls[MOST_CALLS:]:
            notes.append("It was called in more ways than were kept. Record a part of the program.")
        if not calls:
            cause = self.failure or "no call gave it float arrays"
            notes.append(f"Its inputs were inferred, as no call could be kept: {cause}.")
        return replace(self.spec, calls=tuple(calls[:MOST_CALLS])), notes

    def _new_slot(self, kind: Hashable, holder: Any) -> Slot:
        has_room = len(self.slots) < MOST_KEPT
        self.is_crowded |= not has_room and kind not in self._kinds
        slot = Slot(has_room and self._kinds[kind] < PER_KIND)
        with suppress(TypeError):
            slot.holder = weakref.ref(holder)
        if slot.is_wanted:
            self._kinds[kind] += 1
            self.slots.append(slot)
        return slot


def key_of(values: Iterable[Any]) -> tuple[Hashable, ...]:
    """This runs at every call, so it looks no deeper than it must."""
    return tuple([v if type(v) in EXACT else _outline(v) for v in values])


def _outline(value: Any) -> Any:
    if (shape := getattr(value, "shape", None)) is not None and isinstance(shape, tuple):
        return shape, getattr(value, "dtype", None), getattr(value, "requires_grad", None)
    return key_of(value[:8]) if type(value) in (tuple, list) else type(value)


def kind_of(value: Any, depth: int = 2) -> Any:
    """What sets a value apart, short of its lengths and its real numbers."""
    if type(value) in EXACT:
        return value
    if isinstance(outline := _outline(value), tuple) and hasattr(value, "shape"):
        return len(outline[0]), *outline[1:]
    if isinstance(value, Mapping | list | tuple) and depth:
        items = list(value.values() if isinstance(value, Mapping) else value)
        return tuple(kind_of(item, depth - 1) for item in items[:64])
    return value.__code__ if isinstance(value, FunctionType) else type(value)


def sighting_of(
    recorder: Recorder, spec: Spec, named: Any, backward: Any, library: str, name: str = ""
) -> Sighting | None:
    """The layer that the class or function `named` stands for. None if it is not to be recorded.

    A closure or a local class is made anew each time, and is still one layer.
    """
    module = str(getattr(named, "__module__", ""))
    if not recorder.is_wanted(module):
        return None
    code = getattr(inspect.unwrap(backward), "__code__", None)
    name = name or getattr(named, "__qualname__", type(named).__name__).replace("<locals>.", "")
    if (key := (module, name)) not in recorder.sightings:
        file = getattr(sys.modules.get(module), "__file__", None) or getattr(
            code, "co_filename", ""
        )
        recorder.sightings[key] = Sighting(spec, module, file, name, library)
    return recorder.sightings[key]
