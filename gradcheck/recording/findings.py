"""What a recording found, with each layer named as an audit of its module would name it."""

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from gradcheck.discover import Found, Source, modules
from gradcheck.recording.packages import is_installed
from gradcheck.recording.recorder import Recorder
from gradcheck.recording.sightings import Sighting

MOST_NAMED = 12


@dataclass(frozen=True)
class Recorded:
    """One layer whose backward ran."""

    found: Found
    source: Source
    sighting: Sighting


def used(recorder: Recorder) -> list[Recorded]:
    layers = []
    for sighting in filter(_is_used, recorder.sightings.values()):
        source, (spec, notes) = _source(sighting), sighting.finished()
        name = f"{source.label}:{sighting.attribute}"
        layers.append(
            Recorded(Found(name, replace(spec, name=name), tuple(notes)), source, sighting)
        )
    return sorted(layers, key=lambda layer: layer.found.name)


def gaps(recorder: Recorder) -> list[str]:
    """Notes on what the program may use, and the recording does not cover."""
    notes = []
    if idle := _unused(recorder):
        more = f" and {len(idle) - MOST_NAMED} more" if idle[MOST_NAMED:] else ""
        notes.append(f"Imported and never used: {', '.join(idle[:MOST_NAMED])}{more}.")
    if recorder.started_processes:
        notes.append("The program started child processes. Calls in those were not recorded.")
    if "torch._dynamo" in sys.modules and _has_compiled():
        notes.append(
            "Calls within torch.compile were not recorded. Set TORCHDYNAMO_DISABLE=1 to see them."
        )
    return notes


def _has_compiled() -> bool:
    return bool(sys.modules["torch._dynamo"].utils.counters.get("stats"))


def _is_used(sighting: Sighting) -> bool:
    """Functions that merely look like a NumPy layer are seldom given its arrays."""
    was_given_arrays = any(slot.call for slot in sighting.slots)
    return sighting.has_run and (was_given_arrays or sighting.library != "numpy")


def _unused(recorder: Recorder) -> list[str]:
    """The program's own first. Of a library, a NumPy layer counts only if another was used."""
    sightings = list(recorder.sightings.values())
    packages = {
        s.module.partition(".")[0] for s in sightings if s.library == "numpy" and _is_used(s)
    }
    idle = [
        s
        for s in sightings
        if not (s.has_run or s.module.startswith("gradcheck.")) and _is_layer(s)
        if s.library != "numpy"
        or not is_installed(s.file)
        or s.module.partition(".")[0] in packages
    ]
    return [
        name
        for _, name in sorted(
            (is_installed(s.file), f"{_source(s).label}:{s.attribute}") for s in idle
        )
    ]


def _is_layer(sighting: Sighting) -> bool:
    """Beside torch or JAX, two functions that look like a NumPy layer are parts of a rule."""
    held = vars(sys.modules.get(sighting.module, sys)).values()
    uses_framework = any(type(v) is ModuleType and v.__name__ in ("torch", "jax") for v in held)
    return not (uses_framework and sighting.spec.backward)


def _source(sighting: Sighting) -> Source:
    path = Path(sighting.file)
    if is_installed(sighting.file) or not (path.suffix == ".py" and path.is_file()):
        is_script = sighting.module == "__main__" and path.is_file()
        return Source(sighting.module, (), path, path.stem if is_script else sighting.module)
    return modules(sighting.file)[0]
