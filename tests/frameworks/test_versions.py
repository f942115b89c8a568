"""A framework that is too old, or a failure of gradcheck's own, is never the layer's fault."""

import sys
import tomllib
from importlib import import_module

import numpy as np
import pytest

from gradcheck import UsageError, audit, floats
from gradcheck.layers.versions import OLDEST
from tests.cli.conftest import project  # noqa: F401
from tests.cli.project import QUICK, ROOT
from tests.frameworks.support import audited, checked

X = {"x": floats("2")}


def broken(*arguments, **options):
    raise AttributeError("a release took this away")


@pytest.fixture(params=list(OLDEST))
def framework(request):
    pytest.importorskip(request.param)
    return request.param


def test_the_extras_and_the_manual_state_the_same_floors():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for name, oldest in OLDEST.items():
        assert f"{name}>={oldest}" in extras[name]
        assert f"| {oldest} |" in (ROOT / "docs/versions.md").read_text()


def test_an_old_release_is_refused_with_the_one_needed(framework, monkeypatch):
    monkeypatch.setattr(sys.modules[framework], "__version__", "0.6.12+cpu")
    with pytest.raises(UsageError, match=f"needs {framework} {OLDEST[framework]} or later"):
        audit(lambda x: x, inputs=X, framework=framework)


def test_an_old_release_exits_2(project):  # noqa: F811
    project.write("torch/__init__.py", "__version__ = '2.5.1'\nclass Module: ...")
    project.write("a.py", "import torch\nclass A(torch.Module):\n  def forward(self, x): ...")
    ran = project.python("-m", "gradcheck", "audit", "a.py", "--format", "json")
    assert (ran.code, ran.results) == (2, {})
    assert "needs torch 2.6" in ran.prose


def test_an_adapter_that_does_not_load_is_our_failure(framework, monkeypatch):
    monkeypatch.setitem(sys.modules, f"gradcheck.layers.{framework}", None)
    with pytest.raises(UsageError, match="gradcheck itself failed"):
        audit(lambda x: x, inputs=X, framework=framework)


@pytest.mark.parametrize(
    ("name", "place", "attribute"),
    [
        ("torch", "gradcheck.layers.torch.run", "seeded"),  # in the forward
        ("torch", "gradcheck.layers.torch.run", "added"),  # in the backward
        ("jax", "gradcheck.layers.jax.layer", "enable_x64"),  # for float64 alone
    ],
)
def test_an_adapter_that_breaks_is_our_failure(name, place, attribute, monkeypatch):
    pytest.importorskip(name)
    monkeypatch.setattr(import_module(place), attribute, broken)
    for run, inputs in ((audited, X), (checked, {"x": np.ones(2)})):
        with pytest.raises(UsageError, match=r"gradcheck itself failed.*took this away"):
            run(lambda x: x * x, inputs=inputs, framework=name)


def test_a_layer_that_breaks_is_still_at_fault(framework):
    assert audited(lambda x: broken(), inputs=X, framework=framework).verdict == "error"


def test_a_crash_of_the_engine_exits_2(project):  # noqa: F811
    project.layers("from gradcheck import pipeline; pipeline.over_modes = None; a = square()")
    ran = project.python("-m", "gradcheck", "audit", "layers.py", *QUICK, "--format", "json")
    assert (ran.code, ran.results) == (2, {})
    assert "gradcheck itself failed" in ran.prose


@pytest.mark.parametrize(("device", "held"), [("cpu", "cuda"), ("cuda:1", "cuda"), ("mps", "mps")])
def test_the_generators_of_accelerators_are_seeded_and_restored(device, held, monkeypatch):
    """With the CPU's generators standing where torch keeps those of a device."""
    torch = pytest.importorskip("torch")
    from gradcheck.layers.torch.state import seeded

    generator = torch.Generator()
    monkeypatch.setattr(torch, "empty", lambda *shape, device: None)
    if held == "cuda":
        monkeypatch.setattr(torch.cuda, "default_generators", (torch.Generator(), generator))
    else:
        monkeypatch.setattr(torch.mps, "_default_mps_generator", generator)
    masks = set()
    for _ in range(2):
        torch.rand(1, generator=generator)
        state = generator.get_state()
        with seeded(5, torch.device(device)):
            masks.add(torch.rand(1, generator=generator).item())
        assert torch.equal(state, generator.get_state())
    assert len(masks) == 1
