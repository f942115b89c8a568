"""The right layers whose backward passes are mutated, and an independent check of a mutant."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec

import numpy as np

from gradcheck import Spec
from gradcheck.discover import find, modules
from gradcheck.model import running
from gradcheck.model.dtypes import coarsest, is_float_array
from gradcheck.prepare import prepare
from tests.discover.test_real_libraries import RIGHT
from tests.zoo.case import SETS, installed_frameworks, load
from tests.zoo.sampling import random_sizes, sample

POINTS = 12
# The least relative change of a gradient that counts. Narrow types blur smaller ones.
VISIBLE = {"float64": 1e-6, "float32": 1e-3, "float16": 0.2, "bfloat16": 0.2}


@dataclass
class Subject:
    name: str
    backward: object  # the function to mutate
    declared: Spec
    unaided: Spec

    @cached_property
    def problem(self):
        return prepare(self.declared)[0]

    @cached_property
    def points(self):
        """Standard normal inputs with the unchanged gradients, wherever those are finite."""
        rng, points = np.random.default_rng(0), []
        for _ in range(POINTS):
            inputs = sample(self.declared, rng, random_sizes(self.declared, rng, 2, 5))
            for name, declared in self.problem.inputs.items():
                if is_float_array(declared) and hasattr(declared, "dims"):
                    inputs[name] = inputs[name].astype(declared.dtype)
            try:
                held = self.problem.layer.parameters(inputs)
                inputs |= {k: rng.normal(size=x.shape).astype(x.dtype) for k, x in held.items()}
                gradients = self.gradients(inputs)
            except Exception:
                continue
            if all(np.isfinite(g).all() for g in gradients.values()):
                points.append((inputs, gradients))
        return points

    def gradients(self, inputs):
        outputs, pullback = running.run(self.problem.layer, running.copies(inputs), 0)
        rng = np.random.default_rng(0)
        found = pullback(
            [rng.normal(size=np.shape(y)).astype(np.asarray(y).dtype) for y in outputs]
        )
        names = [k for k in inputs if k in self.problem.wrt or k not in self.problem.inputs]
        return {
            k: np.asarray(0 * inputs[k] if found.get(k) is None else found[k], float) for k in names
        }

    def differs(self):
        """Whether the backward now raises, or gives other gradients than it did."""
        for inputs, before in self.points:
            dtype = coarsest(inputs[name].dtype for name in before)
            visible = max(VISIBLE[dtype.name], 20 * self.declared.rtol)
            try:
                now = self.gradients(inputs)
            except Exception:
                return True
            for name, old in before.items():
                size = np.abs(old).max(initial=0.1)
                if (
                    now[name].shape != old.shape
                    or not (abs(now[name] - old) <= visible * size).all()
                ):
                    return True
        return False


def subjects():
    for framework in installed_frameworks():
        for case in (case for each in SETS for case in load(each, framework)):
            layer = case.spec if framework == "numpy" else Spec(_framework_layer(case.spec))
            backward = layer.backward or _rule(layer.forward)
            if (
                not case.is_faulty
                and inspect.isfunction(backward)
                and backward.__name__ != "<lambda>"
            ):
                unaided = Spec(layer.forward, layer.backward, rtol=case.spec.rtol)
                yield Subject(case.name, inspect.unwrap(backward), case.spec, unaided)
    sources = (
        modules("tinynn.core.layer") + modules("tinynn.core.loss") if find_spec("tinynn") else []
    )
    for found in (found for source in sources for found in find(source)):
        if (kind := found.spec.forward).__name__ in RIGHT:
            backward = next(
                vars(kind)[k]
                for k in ("backward", "derivative", "grad", "__init__")
                if k in vars(kind)
            )
            problem = prepare(found.spec)[0]
            if backward.__name__ != "__init__":
                declared = replace(found.spec, inputs=problem.inputs, sizes=problem.sizes)
                yield Subject(found.name, backward, declared, found.spec)


def _framework_layer(spec):
    return inspect.getclosurevars(spec.forward).nonlocals.get("layer", spec.forward)


def _rule(layer):
    """The hand-written function behind a torch Function's `apply`, or behind a JAX rule."""
    rule = getattr(getattr(layer, "__self__", None), "backward", None) or getattr(
        layer, "bwd", None
    )
    return rule and inspect.getclosurevars(rule).nonlocals.get("backward", rule)
