"""torch targets of every kind, with planted errors."""

import numpy as np
import pytest
from hypothesis import strategies as st

from gradcheck import UsageError, audit, check, derived, floats, indices, numeric_gradient
from tests.frameworks.support import audited, checked

torch = pytest.importorskip("torch")
nn = torch.nn
X = {"x": floats("n m")}


def function(forward, backward, **methods):
    """An autograd.Function of one tensor, with `backward(dy, x)`."""

    def save_and_run(ctx, x):
        ctx.save_for_backward(x)
        ctx.save_for_forward(x)
        return forward(x)

    methods |= {
        "forward": save_and_run,
        "backward": lambda ctx, *dy: backward(*dy, *ctx.saved_tensors),
    }
    return type(
        "Layer", (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()}
    )


def sine(factor=1.0):
    return function(torch.sin, lambda dy, x: factor * dy * x.cos())


@pytest.mark.parametrize(
    ("dtype", "slip"),
    [("float64", 1e-10), ("float32", 1e-4), ("float16", 0.02), ("bfloat16", 0.05)],
)
def test_the_allowance_follows_the_dtype(dtype, slip):
    inputs = {"x": floats("n m", dtype=dtype)}
    report = audited(sine(), inputs=inputs)
    assert (report.verdict, report.method) == ("pass", "mpmath")
    assert audited(sine(1 + slip), inputs=inputs).verdict == "wrong"


def test_the_backward_runs_in_the_declared_dtype():
    seen = set()
    layer = function(torch.sin, lambda dy, x: seen.add((dy.dtype, x.dtype)) or dy * x.cos())
    audit(layer, inputs={"x": floats("n", dtype="bfloat16")}, max_examples=5)
    assert seen == {(torch.bfloat16, torch.bfloat16)}


def test_a_float64_backward_may_not_round_through_float32():
    layer = function(torch.sin, lambda dy, x: (dy * x.cos()).float().double())
    assert audited(layer, inputs=X).verdict == "wrong"


@pytest.mark.parametrize(
    "backward",
    [lambda dy, x: dy.mul_(x.cos()), lambda dy, x: x.data.cos_() * dy],
    ids=["dy", "input"],
)
def test_overwriting_is_unsafe(backward):
    assert audited(function(torch.sin, backward), inputs=X).verdict == "unsafe"


def test_a_forward_may_work_in_place():
    assert audited(lambda x: x.mul_(3).sin_(), inputs=X, framework="torch").verdict == "pass"


@pytest.mark.parametrize(
    "backward",
    [lambda dy, x: dy.flatten()[:1].expand(7), lambda dy, x: (dy, dy), lambda dy, x: None],
)
def test_a_broken_contract_is_wrong(backward):
    assert audited(function(torch.sin, backward), inputs=X).verdict == "wrong"


def test_a_detached_path_is_wrong():
    assert audited(lambda x: x * x.detach(), inputs=X, framework="torch").verdict == "wrong"
    assert audited(lambda x: x.detach().sin(), inputs=X, framework="torch").verdict == "wrong"


def test_a_given_tensor_keeps_its_strides():
    layer = function(torch.sin, lambda dy, x: dy * x.as_strided(x.shape, (x.shape[1], 1)).cos())
    x = torch.arange(6.0).reshape(2, 3)
    assert checked(layer, inputs={"x": x}).verdict == "pass"
    assert checked(layer, inputs={"x": x.T}).verdict == "wrong"


def test_tensors_that_do_not_require_grad_are_constants():
    x, target = torch.ones(3, requires_grad=True), torch.arange(3.0)
    report = check(lambda x, target: x * target.detach(), inputs={"x": x, "target": target})
    assert any("target" in note for note in report.notes)
    assert x.grad is None


def test_check_takes_a_tensor_for_dy():
    x = torch.tensor([0.5, 2.0], dtype=torch.bfloat16)
    assert checked(sine(), inputs={"x": x}, dy=x).verdict == "pass"
    assert checked(sine(), inputs={"x": x}, dy=x.float().requires_grad_()).verdict == "pass"


def test_numeric_gradient():
    x = torch.tensor([0.5, 2.0], dtype=torch.float64)
    found = numeric_gradient(torch.sin, np.ones(2), inputs={"x": x})
    np.testing.assert_allclose(found["x"], np.cos(x.numpy()), rtol=1e-15)


def test_arguments_are_matched_by_name():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, shift=0.0, factor=1.0):
            ctx.factor = factor
            return factor * x + shift

        @staticmethod
        def backward(ctx, dy):
            return dy * ctx.factor, None, None

    audit(Scale, inputs={"factor": 3.0, "x": floats("n")}, max_examples=5)
    audit(Scale.apply, inputs={"x": floats("n")}, max_examples=5)
    with pytest.raises(UsageError, match="cannot be called with"):
        audit(Scale, inputs=dict.fromkeys("abcd", floats("n")))


def test_nested_inputs_and_outputs():
    def layer(weights, x):
        return {"y": x @ weights["w"] + weights["b"][0], "index": x.argmax()}

    inputs = {"weights": {"w": floats("m k"), "b": [floats("k")]}, "x": floats("n m")}
    assert audited(layer, inputs=inputs, framework="torch").verdict == "pass"


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "pass"), (1.001, "wrong")])
def test_custom_operator(factor, verdict):
    @torch.library.custom_op(f"gradcheck_tests::{verdict}_cube", mutates_args=())
    def cube(x: torch.Tensor) -> torch.Tensor:
        return x**3

    cube.register_autograd(
        lambda ctx, dy: dy * 3 * factor * ctx.saved_tensors[0] ** 2,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    report = audited(cube, inputs=X)
    assert (report.verdict, report.method) == (verdict, "mpmath")
    assert report.location.startswith(__file__)


def test_the_report_points_at_the_backward():
    layer = sine()
    place = f"{__file__}:{layer.backward.__code__.co_firstlineno}"
    assert {checked(f, inputs={"x": torch.ones(1)}).location for f in (layer, layer.apply)} == {
        place
    }


def test_an_output_that_is_left_out_is_named():
    def layer(x):
        return x.sin(), x.argmax(), x.cos().detach() if len(x) == 1 else x.cos()

    report = audited(layer, inputs={"x": floats("n")}, framework="torch")
    assert report.verdict == "pass"
    assert report.notes == ("Output 3 of 3 was not checked, as it does not require grad.",)
    assert checked(layer, inputs={"x": torch.ones(1)}).notes == report.notes
    assert not checked(layer, inputs={"x": torch.arange(2.0)}).notes


@pytest.mark.parametrize("setting", [torch.no_grad, torch.inference_mode])
def test_the_caller_may_have_turned_gradients_off(setting):
    with setting():
        assert audited(sine(), inputs=X, max_examples=3).verdict == "pass"


def test_an_empty_buffer_that_holds_nan_is_not_taken_for_compiled_code():
    def layer(x):
        y = torch.empty_like(x)
        y[:1], y[1:] = x[:1], x[1:].sin()
        return y

    torch.use_deterministic_algorithms(True)  # which fills empty tensors with NaN
    try:
        report = checked(layer, inputs={"x": torch.arange(3.0)}, screen=False)
    finally:
        torch.use_deterministic_algorithms(False)
    assert (report.verdict, report.method) == ("pass", "mpmath")


def test_a_compiled_function_is_traced_as_written():
    compiled = torch.compile(lambda x: x * x.sin(), backend="eager")
    assert check(compiled, inputs={"x": torch.ones(2)}).method == "mpmath"


def test_a_generator_among_the_inputs_is_held_fixed():
    generator = torch.Generator()
    state = generator.get_state()
    inputs = {"x": torch.ones(3), "generator": generator}
    check(lambda x, generator: x * torch.rand(3, generator=generator), inputs=inputs)
    assert torch.equal(state, generator.get_state())


def through_a_pointer(x):
    """Stands for a kernel: it reads and writes memory that the dispatcher never sees."""
    y = torch.zeros(x.shape, dtype=x.dtype)
    with torch._C.DisableTorchFunction():
        np.sin(x.detach().numpy(), out=y.numpy())
    return y


@pytest.mark.parametrize("backward", [lambda dy, x: dy * x.cos(), lambda dy, x: dy])
def test_an_unseen_write_in_place_is_never_misjudged(backward):
    def forward(x):
        y = x.clone()
        with torch._C.DisableTorchFunction():
            np.sin(y.numpy(), out=y.numpy())
        return y

    report = checked(function(forward, backward), inputs={"x": torch.ones(2).double()})
    assert report.verdict == "inconclusive" or report.method == "richardson"


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda x: torch.from_numpy(np.sin(x.detach().numpy())), ".numpy()"),
        (lambda x: x.new_tensor(x.tolist()).sin(), ".tolist()"),
        (lambda x: (x - (low := x.min().item()) + low).sin(), "float"),
        (through_a_pointer, "compiled code"),
        (lambda x: (through_a_pointer(x) + x.sin()) / 2, "compiled code"),
    ],
)
def test_an_escape_falls_back_openly(forward, named):
    inputs = {"x": floats("n", -3, 3)}
    report = audited(function(forward, lambda dy, x: dy * x.cos()), inputs=inputs)
    assert (report.verdict, report.method) == ("pass", "richardson")
    assert named in " ".join(report.notes)
    zero = function(forward, lambda dy, x: 0 * dy)
    assert checked(zero, inputs={"x": torch.ones(2).double()}).verdict == "wrong"


def test_an_operation_with_no_rule_falls_back_openly():
    report = checked(torch.matrix_exp, inputs={"x": torch.eye(2).double() + 0.3})
    assert (report.verdict, report.method) == ("pass", "richardson")
    assert "matrix_exp" in " ".join(report.notes)


def test_a_reference_stands_in_for_a_kernel():
    options = {"inputs": {"x": floats("n", dtype="float32")}, "reference": torch.sin}
    report = audited(function(through_a_pointer, lambda dy, x: dy * x.cos()), **options)
    assert (report.verdict, report.method) == ("pass", "mpmath")
    shifted = function(lambda x: through_a_pointer(x) + 0.01, lambda dy, x: dy * x.cos())
    assert "reference" in audited(shifted, **options).reason


def test_the_order_of_additions_is_no_fault():
    orders = np.random.default_rng(0)

    def shuffled_sum(dy, x):
        rows = dy[orders.permutation(len(dy))]
        return sum(rows.unbind())

    layer = function(lambda x: x.repeat(70, 1), shuffled_sum)
    assert audited(layer, inputs={"x": floats("n", dtype="float32")}).verdict == "pass"


def pair(backward):
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        ctx.shape = x.shape
        return 2 * x, 3 * x

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Pair", (torch.autograd.Function,), methods)


@pytest.mark.parametrize(
    ("backward", "verdict"),
    [
        (
            lambda ctx, *dy: sum(
                (k * g for k, g in zip((2, 3), dy) if g is not None), torch.zeros(ctx.shape)
            ),
            "pass",
        ),
        (lambda ctx, a, b: 2 * a + 3 * b, "error"),
        (lambda ctx, a, b: None if a is None or b is None else 2 * a + 3 * b, "wrong"),
    ],
)
def test_an_unused_output(backward, verdict):
    assert audited(pair(backward), inputs=X).modes["unused outputs"] == verdict
    assert checked(pair(backward), inputs={"x": torch.ones(2)}).verdict == verdict


class Gain(nn.Module):
    """Its weight's gradient is off by `slip`, in the mode chosen."""

    def __init__(self, width, slip=0.0, when_training=True):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.slip, self.when_training = slip, when_training

    def forward(self, x):
        slip = self.slip if self.training == self.when_training else 0
        return x * (self.weight + slip * (self.weight - self.weight.detach()))


@pytest.mark.parametrize("mode", ["train", "eval"])
def test_a_module_is_audited_with_its_parameters_in_both_modes(mode):
    report = audited(Gain(3, 0.01, mode == "train"), inputs={"x": floats("n 3")})
    assert report.modes == {"train": "pass", "eval": "pass", mode: "wrong"}
    assert report.mismatch.input == "weight"


def test_a_backward_may_refuse_eval_mode():
    def refuse(dy, x):
        raise RuntimeError("backward can only be called in training mode")

    class Picky(nn.Module):
        def forward(self, x):
            return (sine() if self.training else function(torch.sin, refuse)).apply(x)

    assert audited(Picky(), inputs=X, max_examples=3).modes == {"train": "pass"}


def test_a_module_class_is_built_from_the_inputs():
    inputs = {"x": floats("n m"), "width": derived(lambda m: m), "slip": st.sampled_from([0, 0.1])}
    assert audited(Gain, inputs=inputs).counterexample.inputs["slip"] == 0.1


def test_lazy_tied_and_sparse_parameters():
    tied = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2))
    tied[2].weight = tied[0].weight
    audit(tied, inputs={"x": floats("n 2")}, max_examples=5)
    audit(nn.LazyLinear(2), inputs=X, max_examples=5)
    audit(nn.Embedding(4, 2, sparse=True), inputs={"x": indices("n", 4)}, max_examples=5)


def test_the_module_the_generator_and_the_settings_are_left_as_found():
    module = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.5)).eval()
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    state = torch.get_rng_state()
    with torch.no_grad():
        report = audit(module, inputs={"x": floats("n 3")}, sizes={"n": (2, 6)}, max_examples=10)
        assert not torch.is_grad_enabled()
    assert report.method == "mpmath"
    assert torch.equal(state, torch.get_rng_state())
    assert torch.backends.mkldnn.enabled and torch.backends.cudnn.enabled
    assert not module.training and module[0].weight.grad is None
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)


def test_a_buffer_in_a_closure_is_never_poisoned():
    norm = nn.BatchNorm1d(2).double()
    check(lambda x: norm(x), inputs={"x": torch.arange(6.0).double().reshape(3, 2)})
    assert norm.running_mean.isfinite().all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: torch.eye(2).to_mkldnn(), "mkldnn"),
        (lambda: torch.quantize_per_tensor(torch.ones(2), 0.1, 0, torch.qint8), "quantised"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), "nested"),
        (lambda: torch.ones(2, device="meta"), "meta"),
        (lambda: torch.ones(2).to(torch.float8_e5m2), "float8_e5m2"),
    ],
)
def test_unsupported_tensors_are_refused_by_name(make, named):
    with pytest.raises(UsageError, match=named):
        check(torch.sin, inputs={"x": make()})


def test_bad_options_are_refused():
    with pytest.raises(UsageError, match="device='nowhere'"):
        audit(torch.sin, inputs=X, device="nowhere")
    with pytest.raises(UsageError, match="forward alone"):
        audit(torch.sin, torch.cos, inputs=X)
