"""torch code as training uses it."""

from types import SimpleNamespace

import pytest

from gradcheck import Spec, floats, replay
from gradcheck.model.codec import decode_example, encode_example
from tests.engine.layers import report_of
from tests.frameworks.support import audited, checked

torch = pytest.importorskip("torch")
nn = torch.nn
X = {"x": floats("batch 3", -3, 3)}
XW = X | {"w": floats("3", -3, 3)}


def function(forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type(
        "Layer", (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )


def saving(ctx, x, w):
    ctx.save_for_backward(x, w)
    return x * w


def product(gradients=lambda ctx, dx, dw: (dx, dw), forward=saving):
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        return gradients(ctx, dy * w, (dy * x).sum(0))

    return function(forward, backward)


def sine(keep=lambda ctx: ctx, times=torch.mul, materializes=True):
    def forward(ctx, x):
        ctx.set_materialize_grads(materializes)
        keep(ctx).slope = x.cos()
        return x.sin()

    return function(forward, lambda ctx, dy: times(keep(ctx).slope, dy))


def shared_by_all_calls():
    shared = SimpleNamespace()
    return sine(keep=lambda ctx: shared)


def returns_one_buffer():
    buffer = torch.zeros(3, dtype=torch.float64)
    return product(lambda ctx, dx, dw: (dx, buffer.copy_(dw)))


def overwrites(write):
    def forward(ctx, x):
        ctx.slope = x.cos()
        return write(ctx, x)

    return function(forward, lambda ctx, dy: dy * ctx.slope)


def declared(ctx, x):
    ctx.mark_dirty(x)
    return x.sin_()


def needs(first, second):
    return product(
        lambda ctx, dx, dw: (
            dx if ctx.needs_input_grad[first] else None,
            dw if ctx.needs_input_grad[second] else None,
        )
    )


def by_strides(slope, dy):
    return slope * torch.empty_strided(dy.shape, dy.stride(), dtype=dy.dtype).copy_(dy)


def truncates(allocate):
    def backward(ctx, dy):
        dx = getattr(dy, allocate)(ctx.shape)
        dx[:2] = dy
        return dx

    def forward(ctx, x):
        ctx.shape = x.shape
        return x[:2].clone()

    return function(forward, backward)


def recomputes_dropout():
    return function(
        lambda ctx, x: nn.functional.dropout(x), lambda ctx, dy: nn.functional.dropout(dy)
    )


@pytest.mark.parametrize(
    ("layer", "inputs", "verdict", "said", "call"),
    [
        (sine(times=torch.Tensor.mul_), X, "unsafe", "second backward", "retain_graph=True"),
        (shared_by_all_calls(), X, "wrong", "after two forwards", "y_2 = layer(x_2)"),
        (needs(0, 0), XW, "wrong", "with x frozen", "x.requires_grad_(False)"),
        (needs(1, 1), XW, "wrong", "with w frozen", "w.requires_grad_(False)"),
        (sine(times=by_strides), X, "error", "dy is expanded", "y.sum().backward()"),
        (returns_one_buffer(), XW, "unsafe", "a later call changes the dw", "y_2.backward"),
        (overwrites(lambda ctx, x: x.data.sin_() * 1), X, "unsafe", "overwrites x", "layer(x)"),
        (overwrites(lambda ctx, x: x.sin_() * 1), X, "unsafe", "overwrites x", "layer(x)"),
        (truncates("new_empty"), X, "wrong", "never written", "NaN"),
        (recomputes_dropout(), X, "wrong", "random numbers again", "another seed"),
    ],
)
def test_a_fault_of_use_is_named_with_its_calls_and_replays(layer, inputs, verdict, said, call):
    spec = Spec(layer, inputs=inputs)
    report = audited(spec)
    assert report.verdict == verdict and said in report.reason and call in str(report)
    stored = decode_example(encode_example(report.counterexample))
    assert report_of(replay, spec, stored).reason == report.reason


@pytest.mark.parametrize(
    ("layer", "inputs"),
    [(sine(), X), (needs(0, 1), XW), (overwrites(declared), X), (truncates("new_zeros"), X)],
)
def test_their_right_twins_pass(layer, inputs):
    assert audited(layer, inputs=inputs).verdict == "pass"


def test_a_fault_that_needs_two_ways_of_use_is_drawn():
    def gradients(ctx, dx, dw):
        ctx.calls = getattr(ctx, "calls", 0) + 1
        return dx, dw if ctx.needs_input_grad[0] else dw * ctx.calls

    # What a seed draws differs between releases of Hypothesis, and about one in four misses it.
    reports = (audited(product(gradients), inputs=XW, max_examples=300, seed=s) for s in range(4))
    report = next(report for report in reports if report.verdict != "pass")
    assert "in a second backward, with x frozen" in report.reason
    assert str(report).count("= layer(") == 1


class Gain(nn.Module):
    def __init__(self, how=lambda self, x: x * self.w):
        super().__init__()
        self.w, self.how = nn.Parameter(torch.ones(3)), how

    def forward(self, x):
        return self.how(self, x)


def with_cached_weight(is_stale):
    def how(self, x):
        if not hasattr(self, "cached") or is_stale(self):
            self.cached, self.version = self.w.detach().clone(), self.w._version
        cached = self.cached
        layer = function(saving, lambda ctx, dy: (dy * cached, (dy * ctx.saved_tensors[0]).sum(0)))
        return layer.apply(x, self.w)

    return Gain(how)


def test_a_cached_weight_must_follow_updates():
    report = audited(with_cached_weight(lambda self: False), inputs=X)
    assert report.modes == {"train": "wrong", "eval": "pass"} and "layer.w.data" in str(report)
    fresh = with_cached_weight(lambda self: self.version != self.w._version)
    assert audited(fresh, inputs=X).verdict == "pass"


def test_a_forward_must_follow_updates():
    def how(self, x):
        self.cached = getattr(self, "cached", self.w.detach().clone())
        return product(forward=lambda ctx, x, w: saving(ctx, x, self.cached)).apply(x, self.w)

    assert "still uses the parameters" in audited(Gain(how), inputs=X, max_examples=3).reason


def writing_grad(combine):
    def how(self, x):
        def backward(ctx, dy):
            dw = (dy * x.detach()).sum(0)
            self.w.grad = dw if self.w.grad is None else combine(self.w.grad, dw)
            return dy * self.w

        return function(lambda ctx, x: x * self.w, backward).apply(x)

    return Gain(how)


def test_a_backward_may_add_to_grad_itself_but_not_replace_it():
    assert audited(writing_grad(torch.add), inputs=X).verdict == "pass"
    report = audited(writing_grad(lambda old, new: new), inputs=X)
    assert report.verdict == "wrong" and "twice in one graph" in report.reason


@pytest.mark.parametrize(("slip", "verdict"), [(1.0, "pass"), (1.01, "wrong")])
def test_reentrant_checkpointing_is_judged(slip, verdict):
    from torch.utils.checkpoint import checkpoint

    layer = product(lambda ctx, dx, dw: (dx, slip * dw))
    module = Gain(
        lambda self, x: checkpoint(lambda x: layer.apply(x, self.w), x, use_reentrant=True)
    )
    assert audited(module, inputs=X, max_examples=5).verdict == verdict


def test_running_statistics_and_dropout_pass():
    module = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
    report = audited(module, inputs=X, sizes={"batch": (3, 6)}, max_examples=5)
    assert report.verdict == "pass" and "earlier calls" not in str(report)


def test_an_instance_keeps_its_float32_weights_where_it_runs_so():
    seen = set()
    inputs = {"x": floats("batch 3", -3, 3, "bfloat16")}
    mixed = Gain(lambda self, x: seen.add(self.w.dtype) or (x * self.w).to(x.dtype))
    assert audited(mixed, inputs=inputs, max_examples=5).verdict == "pass"
    assert seen == {torch.float32}
    report = audited(nn.Linear(3, 2), inputs=inputs, max_examples=5)
    assert report.verdict == "pass" and "converted to torch.bfloat16" in report.notes[0]


def test_autocast_surrounds_the_forward_alone():
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x @ w

    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        return dy @ w.T, x.T @ dy

    inputs = X | {"w": floats("3 2", -3, 3)}
    bare = function(forward, backward)
    marked = function(
        torch.amp.custom_fwd(forward, device_type="cpu"),
        torch.amp.custom_bwd(backward, device_type="cpu"),
    )
    assert audited(bare, inputs=inputs).verdict == "pass"
    assert audited(bare, inputs=inputs, autocast="bfloat16").verdict == "error"
    assert audited(marked, inputs=inputs, autocast=torch.bfloat16).verdict == "pass"


def doubling(**rules):
    return function(
        lambda x: 2 * x, lambda ctx, dy: 2 * dy, setup_context=lambda ctx, x, y: None, **rules
    )


def unsupported(*arguments):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("rules", "modes"),
    [
        ({"jvp": lambda ctx, dx: 2 * dx}, {"forward": "pass"}),
        ({"jvp": lambda ctx, dx: dx}, {"forward": "wrong"}),
        ({"vmap": lambda info, dims, x: (2 * x, dims[0])}, {"vmap": "pass"}),
        ({"vmap": lambda info, dims, x: (2 * x, 0)}, {"vmap": "wrong"}),
        ({"vmap": lambda info, dims, x: (x + x.detach(), dims[0])}, {"vmap": "wrong"}),
        ({"jvp": unsupported, "vmap": unsupported}, {}),
    ],
)
def test_the_rules_that_a_function_defines_are_checked(rules, modes):
    assert audited(doubling(**rules), inputs=X, max_examples=5).modes == {
        "reverse": "pass",
        **modes,
    }


def frees_its_cache():
    return function(sine().forward, lambda ctx, dy: dy * vars(ctx).pop("slope"))


def one_sided_pair():
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return 2 * x, 3 * x

    return function(forward, lambda ctx, a, b: 2 * a + (0 if b is None else 3 * b))


def counts_its_calls():
    calls = iter(range(10**6))
    return sine(times=lambda slope, dy: slope * dy * (1 + 0.01 * next(calls)))


# One layer for each check that torch.autograd.gradcheck makes by default.
REJECTED_BY_TORCH = {
    "the Jacobian": lambda: sine(times=lambda slope, dy: 1.01 * slope * dy),
    "no differentiable output": lambda: SimpleNamespace(apply=lambda x: x.detach().sin()),
    "size": lambda: sine(times=lambda slope, dy: dy[:1]),
    "dtype": lambda: sine(times=lambda slope, dy: slope * dy * 1j),
    "reentrancy": lambda: sine(times=torch.Tensor.mul_),
    "a second backward": frees_its_cache,
    "determinism": counts_its_calls,
    "a zero dy": lambda: sine(times=lambda slope, dy: slope * dy / dy.norm() * dy.norm()),
    "a zero in dy": lambda: sine(times=lambda slope, dy: slope * dy * dy / dy),
    "an undefined dy": lambda: sine(materializes=False),
    "one undefined dy": one_sided_pair,
}


@pytest.mark.parametrize("make", REJECTED_BY_TORCH.values(), ids=REJECTED_BY_TORCH)
def test_what_torch_rejects_does_not_pass_check(make):
    x = torch.tensor([0.5, 1.0, 2.0], dtype=torch.float64, requires_grad=True)
    with pytest.raises((RuntimeError, TypeError, KeyError)):
        torch.autograd.gradcheck(make().apply, x)
    assert checked(make().apply, inputs={"x": x}).verdict in ("wrong", "unsafe", "error")
