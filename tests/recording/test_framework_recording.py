"""Recording torch's Functions and custom operators, and JAX's rules."""

import pytest

from gradcheck import audit, floats, record
from tests.engine.layers import report_of

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
jnp = jax.numpy


def audited(specs):
    (spec,) = specs
    return report_of(audit, spec, max_examples=6)


def sine(slip):
    class Sine(torch.autograd.Function):
        @classmethod
        def forward(cls, ctx, x, settings, shape):
            ctx.save_for_backward(x)
            ctx.gain = settings.gain
            return (ctx.gain * x.sin()).reshape(-1, *shape)

        @classmethod
        def backward(cls, ctx, dy):
            (x,) = ctx.saved_tensors
            return slip * ctx.gain * dy.reshape(x.shape) * x.cos(), None, None

    return Sine.apply  # bound before any recording begins


class Wave(torch.nn.Module):
    gain = 3

    def __init__(self, slip):
        super().__init__()
        self.sine = sine(slip)

    def forward(self, x):
        return self.sine(x, self, x.shape[-1:])


def model(slip):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(2, 40), Wave(slip), torch.nn.Linear(40, 1))


@pytest.mark.parametrize(("slip", "verdict"), [(1, "pass"), (1.5, "wrong")])
def test_a_function_is_judged_with_its_objects_and_its_autocast(slip, verdict):
    net = model(slip)
    with record() as specs:
        with torch.autocast("cpu", torch.bfloat16):
            loss = net(torch.randn(30, 2)).sum()
        loss.backward()
    assert specs[0].calls[0].autocast is torch.bfloat16
    assert (report := audited(specs)).verdict == verdict
    if verdict == "wrong":
        assert report.path == "1" and report.counterexample.inputs["x"].shape == (1, 1)


def test_a_wrong_module_names_its_culprit():
    report = report_of(audit, model(-1), inputs={"input": floats("b 2")}, max_examples=3)
    assert "module 1, sine.Sine.backward at test_framework_recording.py" in " ".join(
        str(report).split()
    )


def test_a_forward_alone_is_no_use_of_the_backward():
    with record() as specs:
        model(1)(torch.randn(3, 2))
    assert not specs


def test_training_is_bit_identical():
    def train():
        net = torch.nn.Sequential(model(1), torch.nn.Dropout())
        optimizer = torch.optim.SGD(net.parameters(), 0.01)
        for _ in range(5):
            net(torch.randn(8, 2)).square().mean().backward()
            optimizer.step()
        return torch.cat([*(p.ravel() for p in net.parameters()), torch.rand(1)])

    with record():
        recorded = train()
    assert torch.equal(recorded, train())


def test_a_frozen_input_stays_frozen():
    class Product(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, w: ctx.save_for_backward(w) or x * w)
        backward = staticmethod(lambda ctx, dy: (dy * ctx.saved_tensors[0], None))

    with record() as specs:
        Product.apply(torch.randn(5, requires_grad=True), torch.randn(5)).sum().backward()
    assert audited(specs).verdict == "pass"


def test_a_custom_operator_is_seen_under_torchs_own_name():
    @torch.library.custom_op("recording::thrice", mutates_args=())
    def thrice(x: torch.Tensor, *, k: float = 3.0) -> torch.Tensor:
        return k * x

    thrice.register_autograd(lambda ctx, dy: 3 * dy)
    for k, verdict in ((3.0, "pass"), (2.0, "wrong")):
        with record() as specs:
            torch.ops.recording.thrice(torch.randn(4, requires_grad=True), k=k).sum().backward()
        assert audited(specs).verdict == verdict


@pytest.mark.parametrize(("slip", "verdict"), [(1, "pass"), (2, "wrong")])
def test_closures_are_seen_under_jit_vmap_and_scan(slip, verdict):
    def scaled(k):
        @jax.custom_jvp
        def logarithm(x):
            return k * jnp.log(x)

        logarithm.defjvp(lambda xs, ts: (logarithm(*xs), slip * k * ts[0] / xs[0]))
        return logarithm

    def in_scan(x):
        body = lambda h, _: (1 + jax.nn.relu(jax.vmap(scaled(2.0))(h)), 0)  # noqa: E731
        return jax.lax.scan(body, x, None, 2)[0].sum()

    def over_a_tracer(x):
        return scaled(jax.lax.stop_gradient(x.mean()))(x).sum()

    with record() as specs:
        jax.jit(jax.grad(in_scan if slip == 2 else over_a_tracer))(jnp.full((3, 20), 2.0))
    report = audited(specs)
    assert report.verdict == verdict and "Only shapes and dtypes" in str(report)


def test_unseen_values_never_accuse_a_rule_for_symmetric_matrices():
    @jax.custom_vjp
    def square(a):
        return a @ a

    square.defvjp(lambda a: (a @ a, a), lambda a, d: (d @ a + a @ d,))
    gradient, a = jax.grad(lambda a: square(a).sum()), jnp.array([[1.0, 2], [2, -3]])
    for run, verdict in ((gradient, "pass"), (jax.jit(gradient), "inconclusive")):
        with record() as specs:
            run(a)
        assert audited(specs).verdict == verdict


def test_the_frameworks_own_rules_are_recorded_on_request():
    with record(frameworks=True) as specs:
        jax.grad(jax.nn.relu)(1.0)
    assert [spec.name.partition(":")[2] for spec in specs] == ["relu"]


def test_torch_compile_finds_the_backward_as_it_was():
    function = sine(1).__self__
    code = function.backward.__code__
    with record():
        function.apply(torch.ones(2, requires_grad=True), Wave, (2,))
        assert function.backward.__code__ is code
