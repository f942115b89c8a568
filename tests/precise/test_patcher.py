"""Precision is kept where a substitute can keep it, and its loss is never silent."""

import builtins
import contextlib
import math
import pickle
import subprocess
import sys
import threading
import types
from math import sin

import numpy as np
import pytest
import scipy.ndimage
from numpy import zeros

from gradcheck.precise import Leak, Patcher, Unsupported, active, constant
from tests.precise.running import MP, in_both, run, slope

X = np.array([0.3, -1.2, 2.0])
backend = types.ModuleType("backend")
backend.xp = np
vector_sine = np.vectorize(math.sin)


def buffer_loop(x):
    y = np.zeros(len(x))
    for i, value in enumerate(x):
        y[i] = math.sin(value)
    return y


def imported_names(x):
    y = zeros(len(x), dtype=float)
    y[:] = [sin(float(value)) for value in x]
    return y


def local_imports(x):
    from math import sin

    import numpy

    return numpy.array([sin(value) for value in x.tolist()])


def closure(xp):
    return lambda x: xp.sin(xp.asarray(x, dtype=xp.float64))


def swallowed(x):
    try:
        return np.sin(np.array(list(x)))
    except Exception:
        return x


def native_accumulator(x):
    total = (x > 100).astype(float)
    total += np.sin(x)
    return total


def constant_buffer(x):
    weights = np.ones(3) / 2
    draw = np.random.default_rng(0).uniform(weights, weights)
    return np.sin(x) * scipy.ndimage.uniform_filter1d(weights, 2) / draw * np.isin(weights, 0.5)


def printing(x):
    print(x, f"{x[0]:.2f}", "%.2f" % x.sum(), repr(x))  # noqa: UP031
    return np.sin(x)


def type_tests(x):
    assert isinstance(float(x[0]), float)
    assert type(len(x) / 2) in (int, float)
    assert float("inf") == np.float32("inf")
    assert x.dtype == np.float64 == np.dtype(float)
    assert np.issubdtype(x.dtype, float)
    assert not np.issubdtype(x.dtype, np.float32)
    assert np.finfo(np.float32).bits == 32
    assert np.arange(2).astype(np.float32).dtype == "float32"
    assert np.arange(2).astype(float).dtype == "float64"
    return np.sin(np.asarray(x))


SINES = [
    buffer_loop,
    imported_names,
    local_imports,
    closure(np),
    swallowed,
    native_accumulator,
    constant_buffer,
    printing,
    type_tests,
    lambda x: backend.xp.sin(backend.xp.array(x)),
    lambda x: vector_sine(x),
]


@in_both
@pytest.mark.parametrize("function", SINES)
def test_precision_is_kept(arithmetic, function):
    np.testing.assert_allclose(slope(arithmetic, function, X), np.cos(X), rtol=5e-15)


def test_a_large_constant_does_not_swallow_a_steep_slope():
    exact = 65536 * np.cos(65536 * X)
    assert slope(MP, lambda x: buffer_loop(65536 * x) + 1e12, X) == pytest.approx(exact, rel=1e-15)


def aliased_accumulator(x):
    total = alias = np.arange(3.0)
    total += x
    return alias


def viewed_accumulator(x):
    total = np.arange(3.0)
    view = total[:]
    total += x
    return view


def out_argument(x):
    total = np.arange(3.0)
    np.add(total, x, out=total)
    return total


def written_through_a_view(x):
    buffer = np.zeros((2, 3))
    buffer[0][:] = x
    return scipy.ndimage.uniform_filter1d(buffer, 2)


def hidden(x):
    with contextlib.suppress(Exception):
        return scipy.ndimage.uniform_filter1d(x, 2)
    return x


@in_both
@pytest.mark.parametrize(
    "function",
    [
        aliased_accumulator,
        viewed_accumulator,
        out_argument,
        written_through_a_view,
        hidden,
        lambda x: np.random.default_rng(0).normal(x),
        lambda x: np.arange(3.0).__setitem__(0, x[0]),
        lambda x: np.arange(3.0).dot(x),
        lambda x: builtins.__dict__["float"](x[0]),
        lambda x: x.view(np.int64),
        lambda x: x.tobytes(),
        lambda x: pickle.dumps(x),
    ],
)
def test_a_leak_names_the_users_line(arithmetic, function):
    with pytest.raises(Leak, match=r"test_patcher\.py:\d+$"):
        run(arithmetic, function, X)


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (np.histogram, "numpy.histogram"),
        (np.spacing, "spacing"),
        (lambda x: np.median(x, overwrite_input=True), "overwrite_input"),
    ],
)
def test_a_missing_rule_or_option_is_named(function, named):
    with pytest.raises(Unsupported, match=named):
        run(MP, function, X)


def test_the_users_exception_propagates_and_everything_is_restored():
    def failing(x):
        local_imports(imported_names(buffer_loop(x)))
        raise KeyError("theirs")

    before, importer, tracer = dict(globals()), builtins.__import__, sys.gettrace()
    with pytest.raises(KeyError, match="theirs"):
        run(MP, failing, X)
    assert before.keys() == globals().keys()
    assert all(value is globals()[name] for name, value in before.items())
    assert (builtins.__import__, sys.gettrace(), active()) == (importer, tracer, None)


def test_other_threads_see_native_behaviour():
    seen = []

    def function(x):
        y = buffer_loop(x)
        thread = threading.Thread(target=lambda: seen.append(type(np.zeros(1))))
        thread.start()
        thread.join()
        return y

    run(MP, function, X)
    assert set(seen) == {np.ndarray}


def test_what_is_learnt_is_kept_and_extended():
    calls = []

    def function(x):
        calls.append(x)
        return buffer_loop(x) if x[0] > 0 else imported_names(x)

    patcher = Patcher()
    run(MP, function, X, patcher=patcher)
    calls.clear()
    run(MP, function, X, patcher=patcher)
    assert len(calls) == 1
    y, _ = run(MP, function, -X, patcher=patcher)
    assert MP.lower(y) == pytest.approx(np.sin(-X))


def test_adapters_can_make_constants_in_the_active_arithmetic():
    y, _ = Patcher().run(MP, lambda: constant(X) / 3, lambda: None)
    assert MP.elements(y)[2] == MP.context.mpf(2) / 3


def test_math_needs_no_scipy():
    script = """if True:
        import math, sys
        import numpy as np
        from gradcheck.precise import Dual, Patcher, Multiprecision
        for a in (Dual(), Multiprecision(99)):
            y, _ = Patcher().run(a, lambda: math.erf(a.lift(np.ones(1))[0]), lambda: None)
            assert abs(a.lower(y) - math.erf(1)) < 1e-15
        assert "scipy" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)
