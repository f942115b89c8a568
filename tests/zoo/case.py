"""A zoo case is a Spec with the verdict that it deserves. The labels are model-labelled."""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from gradcheck import Spec

SETS = ("core", "wide")
FRAMEWORKS = ("numpy", "torch", "jax")
FAULTS = ("wrong", "unstable", "unsafe")


@dataclass(frozen=True)
class Case:
    name: str
    spec: Spec
    expected: Literal["pass", "wrong", "unstable", "unsafe"]
    why: str
    source: str | None = None  # a public report of this kind of fault

    @property
    def is_faulty(self):
        return self.expected in FAULTS


def positional_spec(layer, framework, inputs):
    """A Spec for a layer that carries its own backward and takes no keywords."""

    def forward(**values):
        return layer(*(values[name] for name in inputs))

    return Spec(forward, inputs=inputs, framework=framework)


def installed_frameworks():
    return [framework for framework in FRAMEWORKS if find_spec(framework)]


def load(case_set, framework):
    """The cases in the files named `case_set/framework_*.py`."""
    paths = sorted(Path(__file__).with_name(case_set).glob(f"{framework}_*.py"))
    modules = [import_module(f"tests.zoo.{case_set}.{path.stem}") for path in paths]
    return [case for module in modules for case in module.CASES]
