"""Large examples: what float64 settles alone, and the faults that only a real size shows."""

import pytest

from gradcheck import audit, check, floats
from gradcheck.bench.workloads import peer
from tests.engine.layers import report_of

torch = pytest.importorskip("torch")


def gated(slip):
    class Gated(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            z = x @ w
            ctx.save_for_backward(x, w, z)
            return z * z.sigmoid()

        @staticmethod
        def backward(ctx, dy):
            x, w, z = ctx.saved_tensors
            gate = z.sigmoid()
            dz = dy * gate * (1 + z * (1 - gate))
            return slip(dz @ w.T), x.T @ dz

    return Gated


def checked(slip, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    x, w = torch.randn(2, 100, 100, generator=generator).to(dtype)
    return report_of(check, gated(slip), inputs={"x": x, "w": w / 10}, seed=seed)


def in_one_row(dx):
    dx[7] *= 1.1
    return dx


@pytest.mark.parametrize("seed", range(20))
def test_honest_bfloat16_passes(seed):
    assert checked(lambda dx: dx, torch.bfloat16, seed).verdict == "pass"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_one_percent_throughout_and_a_tenth_in_one_row_are_caught(dtype):
    assert checked(lambda dx: 1.01 * dx, dtype).verdict == "wrong"
    report = checked(in_one_row, dtype)
    assert report.verdict == "wrong" and report.mismatch.index[0] == 7


def test_a_gross_error_needs_no_mpmath():
    report = checked(lambda dx: 1.2 * dx, torch.float64)
    assert report.verdict == "wrong" and report.method != "mpmath"


def scaling(add_rows):
    class Scaling(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, gain):
            ctx.save_for_backward(x, gain)
            return x * gain

        @staticmethod
        def backward(ctx, dy):
            x, gain = ctx.saved_tensors
            return dy * gain, add_rows(dy * x)

    return Scaling


def test_rows_that_are_lost_past_the_last_whole_block_are_found():
    def whole_blocks(terms):
        return terms[: len(terms) if len(terms) < 1024 else len(terms) // 128 * 128].sum(0)

    inputs = {"x": floats("batch n"), "gain": floats("n")}
    report = report_of(audit, scaling(whole_blocks), inputs=inputs, max_examples=100)
    assert report.verdict == "wrong" and len(report.counterexample.inputs["x"]) > 1024


@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
def test_a_backward_that_builds_its_jacobian_is_never_given_a_long_row(library):
    xp = pytest.importorskip("jax.numpy" if library == "jax" else library)
    lengths = []

    def backward(dy, x):
        lengths.append(len(x))
        assert len(x) < 10_000
        return (xp.cumsum(xp.diag(xp.cos(x)), 0)[-1] * dy,)

    pair = (lambda x: xp.sin(x), backward)
    layer = pair if library == "numpy" else [peer(library).custom(*pair)]
    audit(*layer, inputs={"x": floats("n")})
    assert 1000 < max(lengths) < 10_000


@pytest.mark.parametrize("dtype, verdict", [(torch.bfloat16, "unstable"), (torch.float32, "pass")])
def test_a_sum_that_stalls_in_its_buffer_is_found(dtype, verdict):
    def in_chunks(terms):
        wide = torch.promote_types(dtype, terms.dtype)
        return sum(part.to(wide).sum(0) for part in terms.split(4)).to(terms.dtype)

    x = torch.full((2700, 3), 1.1, dtype=torch.bfloat16)
    report = report_of(check, scaling(in_chunks), inputs={"x": x, "gain": x[0]}, dy=x)
    assert report.verdict == verdict
