"""How recorded layers reach their workers: through a fork, or else pickled through a pipe.

A fork sees the program just as it ended. But JAX and GPUs do not survive one.
"""

import io
import marshal
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from gradcheck.discover import Found, Source
from gradcheck.layers.detect import is_framework_layer
from gradcheck.recording.findings import Recorded
from gradcheck.recording.packages import is_installed
from gradcheck.runner import host


def handed_over(
    layers: Sequence[Recorded],
) -> tuple[list[Source], dict[Source, bytes], dict[str, str]]:
    """The sources to audit, the parcel of each that needs one, and an error for each that fails."""
    forked: defaultdict[Source, list[Found]] = defaultdict(list)
    parcels, errors = {}, {}
    for layer in layers:
        if _survives_a_fork(layer):
            forked[layer.source].append(layer.found)
            continue
        try:
            parcels[replace(layer.source, attribute=layer.sighting.attribute)] = _parcel(layer)
        except Exception as error:
            errors[layer.found.name] = (
                f"{layer.found.name} cannot be sent to a worker: {error}. "
                "Audit it in the program itself, with gradcheck.record."
            )
    for source, found in forked.items():
        host.adopt(source, found)
    return [*forked, *parcels], parcels, errors


def _survives_a_fork(layer: Recorded) -> bool:
    library = layer.sighting.library
    uses_gpu = library == "torch" and sys.modules["torch"].cuda.is_initialized()
    return host.CAN_FORK and library != "jax" and not uses_gpu


def _parcel(layer: Recorded) -> bytes:
    """The user's own module goes by value, as the program left it. A worker may not find it."""
    module = sys.modules.get(layer.sighting.module)
    if module and not is_installed(layer.sighting.file) and module.__name__ != "__main__":
        cloudpickle.register_pickle_by_value(module)
    _Pickler(stream := io.BytesIO()).dump([layer.found])
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A closure drags along whatever its module holds, such as a scope with tracers and locks.

    What cannot travel becomes a bare object. A layer that needs it raises, and is not judged.
    """

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__.startswith("jax.") and is_framework_layer(value):
            return object.__new__, (kind,), vars(value)  # `custom_vjp` has no way of its own
        if kind is CodeType:  # with its file, which a report names
            return marshal.loads, (marshal.dumps(value),)
        if (reduced := super().reducer_override(value)) is not NotImplemented:
            return reduced
        if isinstance(value, type | FunctionType) or kind in self.dispatch_table:
            return NotImplemented
        try:
            return value.__reduce_ex__(cloudpickle.DEFAULT_PROTOCOL)
        except Exception:
            return object, ()
