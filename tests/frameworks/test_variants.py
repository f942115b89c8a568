"""Second order, forward mode and complex inputs: the same planted errors in each library."""

import numpy as np
import pytest

from gradcheck import Spec, UsageError, audit, floats
from tests.frameworks.support import audited, checked

REAL, COMPLEX = {"x": floats("3", -5, 5)}, {"x": floats("3", -5, 5, "complex128")}


def numpy_cube(inputs, slope, curvature=1.0, tangent=lambda dx: dx, **options):
    if options.pop("order", 1) == 2:
        options["double_backward"] = lambda ddx, dy, x: (
            ddx * slope(x),
            ddx * dy * 6 * curvature * x,
        )
    if options.get("jvp"):
        options["jvp"] = lambda dx, x: 3 * x * x * tangent(dx)
    return Spec(lambda x: x**3, lambda dy, x: dy * slope(x), inputs=inputs, **options)


def torch_cube(inputs, slope, curvature=1.0, tangent=lambda dx: dx, **options):
    torch = pytest.importorskip("torch")

    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x**3

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            return dy * slope(x + (curvature - 1) * (x - x.detach()))

        @staticmethod
        def jvp(ctx, dx):
            return 3 * ctx.saved_tensors[0] ** 2 * tangent(dx)

    return Spec(Cube, inputs=inputs, **options)


def jax_cube(inputs, slope, curvature=1.0, tangent=lambda dx: dx, **options):
    jax = pytest.importorskip("jax")
    cube = jax.custom_jvp(lambda x: x**3)
    cube.defjvps(
        lambda dx, y, x: tangent(dx) * slope(x + (curvature - 1) * (x - jax.lax.stop_gradient(x)))
    )
    return Spec(cube, inputs=inputs, **options)


def derivative(x):
    return 3 * x * x


def conjugated(x):
    return derivative(x).conj()


each_library = pytest.mark.parametrize("cube", [numpy_cube, torch_cube, jax_cube])


@each_library
def test_second_order(cube):
    report = audited(cube(REAL, derivative, order=2))
    assert (report.verdict, report.method) == ("pass", "mpmath")
    assert audited(cube(REAL, derivative, curvature=1.001)).verdict == "pass"
    assert (
        audited(cube(REAL, derivative, curvature=1.001, order=2)).modes["second order"] == "wrong"
    )


@each_library
def test_forward_mode(cube):
    report = audited(cube(REAL, derivative, jvp=True))
    assert (report.modes["forward"], report.method) == ("pass", "mpmath")
    report = audited(cube(REAL, derivative, tangent=lambda dx: 1.001 * dx, jvp=True))
    assert report.modes["forward"] == "wrong"


@pytest.mark.parametrize("cube", [numpy_cube, torch_cube])
def test_forward_mode_sees_a_lost_sign(cube):
    assert audited(cube(REAL, derivative, tangent=abs, jvp=True)).modes["forward"] == "wrong"


@pytest.mark.parametrize("cube", [numpy_cube, torch_cube])
def test_forward_mode_sees_one_entry_among_many_as_well_as_reverse_mode(cube):
    x = np.linspace(1, 2, 1000)

    def one_off(values):
        values = values * 1
        values[617] *= 1 + 1e-10
        return values

    def report(slope=derivative, **options):
        return checked(cube({"x": x}, slope, **options), dy=np.ones_like(x))

    assert report(jvp=True).verdict == "pass"
    reverse, forward = report(lambda x: one_off(derivative(x))), report(tangent=one_off, jvp=True)
    assert forward.modes == {"reverse": "pass", "forward": "wrong"}
    assert forward.error == pytest.approx(reverse.error, rel=0.01, abs=0)
    assert "dx[617]" in str(forward)


@pytest.mark.parametrize(
    ("cube", "right", "wrong"),
    [
        (numpy_cube, conjugated, derivative),
        (torch_cube, conjugated, derivative),
        (jax_cube, derivative, conjugated),
    ],
)
def test_complex_inputs_follow_each_convention(cube, right, wrong):
    report = audited(cube(COMPLEX, right, jvp=True), max_examples=5)
    assert (report.verdict, report.method) == ("pass", "mpmath")
    assert audited(cube(COMPLEX, wrong)).verdict == "wrong"
    assert checked(cube({"x": np.array([1 + 2j], np.complex64)}, right)).verdict == "pass"


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_real_and_complex_mix_at_second_order(framework):
    pytest.importorskip(framework)
    inputs = {"z": COMPLEX["x"], "scale": floats("3", 1, 2)}

    def layer(z, scale):
        return z * z.conj() * scale + z, (z * z).real

    report = audited(layer, inputs=inputs, framework=framework, order=2, jvp=True, max_examples=4)
    assert (report.verdict, report.method) == ("pass", "mpmath")


def test_overwriting_a_complex_argument_is_unsafe():
    def backward(dy, x):
        dy *= 2
        return dy

    assert audited(lambda x: 2 * x, backward, inputs=COMPLEX).verdict == "unsafe"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"order": 2}, "double_backward="),
        ({"order": 3}, "1 or 2"),
        ({"jvp": True}, "jvp=function"),
        ({"jvp": lambda: 0}, "cannot be called"),
        ({"framework": "tensorflow"}, "numpy, torch, jax"),
    ],
)
def test_bad_options_name_their_remedy(options, remedy):
    with pytest.raises(UsageError, match=remedy):
        audit(lambda x: x, lambda dy, x: dy, inputs=REAL, **options)
