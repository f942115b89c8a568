"""Second order and forward mode, asked for from outside a Spec."""

import shlex

import pytest

TORCH_LAYERS = """
import torch
from torch.autograd.function import once_differentiable

def cube(backward, **methods):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.x = x
        return x**3
    methods |= {"forward": forward, "backward": backward}
    members = {name: staticmethod(method) for name, method in methods.items()}
    return Spec(type("Cube", (torch.autograd.Function,), members), inputs={"x": floats("n", -2, 2)})

def backward(ctx, dy):
    return 3 * ctx.saved_tensors[0] ** 2 * dy

no_jvp = cube(backward)
once = cube(once_differentiable(backward))
bad_jvp = cube(backward, jvp=lambda ctx, dx: 2 * ctx.x**2 * dx)
detached = cube(lambda ctx, dy: 3 * ctx.saved_tensors[0].detach() ** 2 * dy)
"""
FEW = ("--max-examples", "3", "--jobs", "1")


def unchecked(result):
    return {note.partition(" was")[0] for note in result["notes"] if "was not checked:" in note}


def test_numpy_layers_go_without_and_say_so(project):
    project.layers("a = square(); b = square(jvp=lambda dx, x: 2 * x * dx)")
    project.write("pyproject.toml", "[tool.gradcheck]\norder = 2")
    ran = project.audit("layers.py", "--jvp")
    assert ran.code == 0
    assert unchecked(ran.results["a"]) == {"Forward mode", "Second order"}
    assert unchecked(ran.results["b"]) == {"Second order"}
    ran = project.pytest(
        "--gradcheck", "layers.py", "--gradcheck-jvp", "--gradcheck-max-examples=3"
    )
    assert ran.code == 0
    assert "1 x Forward mode was not checked" in ran.out


def test_a_layers_own_setting_is_a_demand_or_an_exemption(project):
    project.layers("demands = square(); exempt = square()")
    settings = "jvp = true\nlayers = { demands.order = 2, exempt.jvp = false }"
    project.write("pyproject.toml", f"[tool.gradcheck]\n{settings}")
    ran = project.audit("layers.py")
    assert (ran.code, unchecked(ran.results["exempt"])) == (2, set())
    assert "double_backward=" in ran.err


def test_torch_layers_get_each_derivative_that_they_have(project):
    pytest.importorskip("torch")
    project.layers(TORCH_LAYERS)
    ran = project.audit("layers.py", "--order", "2", "--jvp", *FEW)
    assert {k: (r["verdict"], unchecked(r)) for k, r in ran.results.items()} == {
        "no_jvp": ("pass", {"Forward mode"}),
        "once": ("pass", {"Forward mode", "Second order"}),
        "bad_jvp": ("wrong", set()),
        "detached": ("wrong", {"Forward mode"}),
    }


def test_a_custom_vjp_has_no_forward_mode(project):
    pytest.importorskip("jax")
    project.layers(
        """
        import jax
        double = jax.custom_vjp(lambda x: 2 * x)
        double.defvjp(lambda x: (2 * x, None), lambda _, dy: (2 * dy,))
        a = Spec(double, inputs={"x": floats("n")})
        """
    )
    arguments = ("audit", "layers.py", "--jvp", "--format", "json", *FEW)
    ran = project.python("-m", "gradcheck", *arguments)
    assert (ran.code, unchecked(ran.results["a"])) == (0, {"Forward mode"})


def test_the_replay_command_asks_for_the_same(project):
    project.layers("a = square(2)")
    out = project.cli("audit", "layers.py", "--order", "2", "--jvp", *FEW).out
    command = next(line for line in out.splitlines() if "gradcheck audit" in line)
    assert shlex.split(command)[-3:] == ["--order", "2", "--jvp"]
