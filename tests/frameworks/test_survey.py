"""A sample of the survey, and each of its accusations confirmed by a closed form."""

import math
from importlib import import_module

import mpmath
import pytest

from gradcheck.pipeline import audit_spec

SAMPLE = {
    "torch": ["logsumexp", "cummax", "linalg.solve", "F.max_pool2d", "F.dropout", "nn.LSTM"],
    "jax": ["nn.gelu", "numpy.sort", "at.add"],
}
SINC_SLOPE = -(math.pi**2) / 3  # times x, near zero
MILLS_RATIO = float(mpmath.npdf(-24) / mpmath.ncdf(-24))


def specs(framework):
    pytest.importorskip(framework)
    module = import_module(f"tests.frameworks.survey.{framework}_operations")
    return module.OPERATIONS | getattr(module, "MODULES", {})


@pytest.mark.parametrize(("framework", "name"), [(k, name) for k in SAMPLE for name in SAMPLE[k]])
def test_sample(framework, name):
    report = audit_spec(specs(framework)[name], max_examples=8)
    assert (report.verdict, report.method) == ("pass", "mpmath")


def test_a_known_fault_is_found():
    assert audit_spec(specs("torch")["F.hardsigmoid"], max_examples=8).verdict == "unstable"


def is_off(gradient, truth, by):
    return not abs(gradient - truth) <= by * abs(truth)


def test_torch_accusations():
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional

    def gradient(function, x):
        x = torch.tensor(x, dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(function(x).sum(), x)[0].flatten()[0].item()

    def cosine(a):
        return functional.cosine_similarity(a, torch.ones_like(a))  # a / 1e-8, below that length

    assert is_off(gradient(torch.sinc, 2e-6), SINC_SLOPE * 2e-6, by=1e-6)
    assert is_off(gradient(functional.hardsigmoid, 1.0), 1 / 6, by=1e-8)
    assert is_off(gradient(cosine, [[5e-9]]), 1e8, by=0.4)
    assert is_off(gradient(torch.linalg.det, [[1.0, 1.0], [1.0, 1.0]]), 1, by=0.9)
    assert math.isnan(gradient(lambda x: torch.hypot(x, 0 * x.detach()), 0.0))


def test_jax_accusations():
    jax = pytest.importorskip("jax")
    jnp = jax.numpy
    from gradcheck.layers.jax.staging import enable_x64

    with enable_x64(True):
        if jax.__version_info__ < (0, 11):  # 0.12 has mended these two
            assert is_off(jax.grad(jnp.sinc)(-1.983802e-18), SINC_SLOPE * -1.983802e-18, by=0.9)
            assert is_off(jax.grad(jax.scipy.special.log_ndtr)(-24.0), MILLS_RATIO, by=5e-10)
        assert jnp.isnan(jax.grad(jnp.std)(jnp.ones(1))).all()
        assert jnp.isnan(jax.grad(jnp.linalg.norm)(jnp.zeros(1))).all()
