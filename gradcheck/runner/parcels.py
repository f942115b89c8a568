"""How recorded layers reach their workers: through a fork, or else pickled through a pipe.

A fork sees the program just as it ended. But JAX and GPUs do not survive one.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import cloudpickle

from gradcheck.discover import Found, Source
from gradcheck.recording.findings import Recorded, is_installed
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
    if module and not is_installed(layer.sighting) and module.__name__ != "__main__":
        cloudpickle.register_pickle_by_value(module)
    parcel: bytes = cloudpickle.dumps([layer.found])
    return parcel
