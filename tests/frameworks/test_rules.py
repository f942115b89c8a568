"""Each precise rule against the framework itself, forward and backward, on generated inputs."""

import itertools
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

from gradcheck.model import running
from gradcheck.precise import Multiprecision, Patcher
from gradcheck.prepare import prepare
from gradcheck.search.building import Builder
from gradcheck.strategies.recipes import Recipe

FORWARD_ONLY = {"cdist", "F.interpolate"}  # torch has no decomposition of their backward
THROUGH_FLOAT32 = {"F.hardsigmoid", "nn.dot_product_attention"}  # even for float64 inputs


def catalogue(framework):
    if find_spec(framework) is None:
        return []
    module = import_module(f"tests.frameworks.survey.{framework}_operations")
    specs = module.OPERATIONS | getattr(module, "MODULES", {})
    return [pytest.param(spec, id=f"{framework}:{name}") for name, spec in specs.items()]


def examples(problem, count):
    builder = Builder(problem)
    for seed, options in enumerate(builder.draw_options(count, seed=0)):
        lengths = dict(zip(builder.axes.free, itertools.cycle((3, 2, 5, 4))))
        yield builder.build(Recipe(seed, lengths, options=options))


def both_passes(problem, example, lift):
    names = (*problem.wrt, *example.parameters)
    inputs = {k: lift(v) if k in names else v for k, v in example.inputs.items()}
    outputs, pullback = running.run(problem.layer, inputs, example.seed)
    yield from outputs
    rng = np.random.default_rng(0)
    gradients = pullback([lift(rng.normal(size=y.shape)) for y in outputs])
    yield from (gradients[name] for name in names)


def compare(problem, example, tolerance, count=None):
    arithmetic = Multiprecision(120)

    def results(lift):
        return list(itertools.islice(both_passes(problem, example, lift), count))

    expected = results(np.copy)
    found, _ = Patcher().run(arithmetic, lambda: results(arithmetic.lift), lambda: None)
    for mine, theirs in zip(found, expected, strict=True):
        assert mine.shape == theirs.shape
        np.testing.assert_allclose(arithmetic.lower(mine), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("spec", [*catalogue("torch"), *catalogue("jax")])
def test_precise_run_agrees_with_the_framework(spec):
    tolerance = 1e-6 if spec.name in THROUGH_FLOAT32 else 1e-10
    with running.preserved_state():
        for problem in prepare(spec):
            for example in examples(problem, 24 if spec.framework == "torch" else 4):
                compare(problem, example, tolerance, 1 if spec.name in FORWARD_ONLY else None)
