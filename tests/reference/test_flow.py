import json
import tracemalloc

import mpmath
import numpy as np
import pytest
from click.testing import CliRunner

from gradcheck.commands import main
from gradcheck.reference import Network, Residual
from gradcheck.reference.flow import Twins, trend


def flow(*arguments):
    return CliRunner().invoke(main, ["flow", *map(str, arguments)])


@pytest.mark.parametrize("batch_norm", [False, True])
def test_sizes_are_those_of_the_networks_own_gradients(batch_norm):
    twins = Twins(6, 5, "gelu", batch_norm=batch_norm)
    (branches, x, dy), measured = twins.build(), twins.flow()
    plain, residual = Network(branches), Network(Residual(F.layers) for F in branches)
    dplain, dresidual = (net.backward(dy, net.forward(x)[1])[0] for net in (plain, residual))
    np.testing.assert_allclose(
        [measured.plain[0], measured.residual[0], measured.shortcut[0], measured.branch[0]],
        [np.log10(np.linalg.norm(g)) for g in (dplain, dresidual, dy, dresidual - dy)],
        atol=1e-12,
    )


UNBOUNDED = {
    "sigmoid": (mpmath.sigmoid, lambda z: mpmath.sigmoid(z) * mpmath.sigmoid(-z)),
    "tanh": (mpmath.tanh, lambda z: mpmath.sech(z) ** 2),
    "leaky_relu": (lambda z: max(z, z / 100), lambda z: 1 if z > 0 else mpmath.mpf(1) / 100),
}


@pytest.mark.parametrize(
    ("activation", "gain", "kind"),
    [
        ("sigmoid", 0.01, "plain"),
        ("tanh", 0.001, "plain"),
        ("leaky_relu", 1000, "plain"),
        ("leaky_relu", 1000, "residual"),
    ],
)
def test_sizes_beyond_float64_are_true(activation, gain, kind):
    """mpmath's exponents are unbounded, so it needs none of the rescaling."""
    twins = Twins(200, 4, activation, gain)
    branches, x, gradient = twins.build()
    sigma, prime = (np.frompyfunc(f, 1, 1) for f in UNBOUNDED[activation])
    x, shortcut, tape = x * mpmath.mpf(1), kind == "residual", []
    for w in (F.parameters()["1.w"] for F in branches):
        tape.append((w, prime(x)))
        x = shortcut * x + sigma(x) @ w.T
    for w, slope in reversed(tape):
        gradient = shortcut * gradient + gradient @ w * slope
    true = float(mpmath.log10((gradient**2).sum()) / 2)
    assert abs(true) > 330
    assert getattr(twins.flow(), kind)[0] == pytest.approx(true, abs=1e-9)


@pytest.mark.parametrize(
    ("twins", "trends"),
    [
        (Twins(200), ("vanishes", "holds")),
        (Twins(100, activation="relu", gain=2), ("explodes", "explodes")),
    ],
)
def test_vanishing_and_explosion_are_named(twins, trends):
    measured = twins.flow()
    assert (trend(measured.plain), trend(measured.residual)) == trends


def test_memory_is_linear_in_depth():
    def peak(depth):
        tracemalloc.start()
        Twins(depth, width=8).flow()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(800) < 5 * peak(200)


def test_the_chart_shows_what_no_float_can():
    result = flow("--depth", 1000)
    assert result.exit_code == 0
    assert "plain: the gradient vanishes. It is 2.2e-634" in result.output
    assert max(map(len, result.output.splitlines())) <= 80


def test_json_has_every_layer_and_null_for_a_dead_one():
    result = flow("--depth", 30, "--width", 1, "--activation", "relu", "--format", "json")
    plain, residual = json.loads(result.stdout, parse_constant=pytest.fail)["results"]
    assert (plain["trend"], plain["log10_size"][0]) == ("vanishes", None)
    assert len(residual["log10_shortcut"]) == len(residual["log10_branch"]) == 31


@pytest.mark.parametrize(("name", "mark"), [("é b.png", b"PNG"), ("flow.SVG", b"<svg")])
def test_plots(name, mark, tmp_path):
    pytest.importorskip("matplotlib")
    assert flow("--depth", 5, "--plot", tmp_path / name).exit_code == 0
    assert mark in (tmp_path / name).read_bytes()[:400]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--depth 0", "from 1 to 100,000"),
        ("--depth 1000000000000", "from 1 to 100,000"),
        ("--width 100000", "1 GiB"),
        ("--gain nan", "gain"),
        ("--activation swish", "Unknown activation 'swish'"),
        ("--activation tanh --gain 1000 --width 1", "saturated"),
        ("--plot flow.doc", ".png or .svg"),
    ],
)
def test_bad_input(arguments, message):
    result = flow(*arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
