"""The stated sensitivity is honest, and the screen passes nothing that mpmath would fail."""

from dataclasses import replace

import numpy as np
import pytest

from gradcheck import audit, check
from gradcheck.judge.judge import Judge
from gradcheck.judge.native import Stopped
from gradcheck.model.running import preserved_state
from gradcheck.prepare import prepare
from gradcheck.search.building import Builder
from gradcheck.search.explicit import explicit_recipes
from gradcheck.search.limits import elements
from tests.engine.layers import (
    block,
    block_backward,
    compiled,
    dense,
    dense_backward,
    dense_point,
    planted,
    report_of,
    unshrunk,
)
from tests.zoo.case import load

ZOO = load("core", "numpy")


def named(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


@named([case for case in ZOO if not case.is_faulty])
def test_an_error_of_the_stated_size_is_caught(case):
    report = audit(case.spec, max_examples=30)
    faulty = planted(case.spec.backward, 0, lambda g: g * (1 + report.sensitivity))
    assert unshrunk(replace(case.spec, backward=faulty), max_examples=30).verdict == "wrong"


@pytest.mark.parametrize("seed", range(10))
def test_so_it_is_at_a_single_point(seed):
    options = {"inputs": dense_point(m=4, seed=seed), "seed": seed}
    sensitivity = check(block, block_backward, **options).sensitivity
    faulty = planted(block_backward, seed % 3, lambda g: g * (1 - sensitivity))
    assert report_of(check, block, faulty, **options).verdict == "wrong"


@pytest.mark.parametrize("forward", [dense, block])
def test_so_it_is_for_a_compiled_forward(forward):
    backward = {dense: dense_backward, block: block_backward}[forward]
    options = {"inputs": dense_point(m=4), "max_examples": 10}
    sensitivity = audit(compiled(forward), backward, **options).sensitivity
    faulty = planted(backward, 1, lambda g: g * (1 + sensitivity))
    assert report_of(audit, compiled(forward), faulty, **options).verdict == "wrong"


@named(ZOO)
def test_the_screen_passes_nothing_that_mpmath_fails(case):
    (problem,) = prepare(case.spec)
    judge, builder = Judge(problem), Builder(problem)
    with preserved_state():
        for recipe in explicit_recipes(builder, builder.draw_options(20, seed=1), seed=1):
            try:
                example = builder.build(recipe)
            except Stopped:
                continue
            if elements(example) < 150 and judge(example).verdict == "pass":
                assert not judge(example, screen=False).is_fault


def one_entry_off(gradient):
    gradient = gradient.copy()
    gradient[17, 201] += 1e-8 * gradient.std()
    return gradient


@pytest.mark.parametrize("change", [lambda g: g * (1 + 1e-10), one_entry_off])
def test_a_large_layer_is_checked_as_strictly(change):
    inputs = dense_point(batch=64, n=288, m=288)
    assert check(block, block_backward, inputs=inputs).method == "complex-step"
    report = report_of(check, block, planted(block_backward, 1, change), inputs=inputs)
    assert (report.verdict, report.method, report.mismatch.input) == ("wrong", "mpmath", "w")
    assert change is not one_entry_off or report.mismatch.index == (17, 201)


def test_one_unstable_entry_among_many_does_not_slip_through_the_screen():
    def backward(dy, x):
        return dy * (np.exp(x) - np.expm1(x) / x) / x

    x = np.linspace(0.5, 2, 2000)
    x[700] = 1e-17
    report = report_of(check, lambda x: np.expm1(x) / x, backward, inputs={"x": x})
    assert report.verdict == "unstable"
    assert (report.mismatch.index, report.mismatch.true != 0) == ((700,), True)


@named(ZOO[::4])
def test_a_verdict_does_not_depend_on_the_examples_before_it(case):
    (problem,) = prepare(case.spec)
    used, builder = Judge(problem), Builder(problem)
    with preserved_state():
        for recipe in explicit_recipes(builder, builder.draw_options(20, seed=2), seed=2)[::-1]:
            if elements(example := builder.build(recipe)) < 150:
                after, alone = used(example), Judge(problem)(example)
                assert (after.verdict, after.sensitivity) == (alone.verdict, alone.sensitivity)
