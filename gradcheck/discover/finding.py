"""The layers that a module holds."""

from dataclasses import dataclass, replace

from gradcheck.discover.loading import load
from gradcheck.discover.sources import Source
from gradcheck.errors import UsageError
from gradcheck.spec import Spec


@dataclass(frozen=True)
class Found:
    name: str  # "dotted.module:Name"
    spec: Spec


def find(source: Source) -> list[Found]:
    """Import one module and list its layers, in the order that it defines them."""
    specs = {k: v for k, v in vars(load(source)).items() if isinstance(v, Spec)}
    if source.attribute:
        if source.attribute not in specs:
            raise UsageError(f"{source.label} has no layer {source.attribute!r}.")
        specs = {source.attribute: specs[source.attribute]}
    names = {f"{source.label}:{name}": spec for name, spec in specs.items()}
    return [Found(name, replace(spec, name=name)) for name, spec in names.items()]


def describe(found: Found) -> str:
    return ", ".join(found.spec.inputs)
