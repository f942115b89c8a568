"""Layers in the styles of public codebases are found and judged, with no hint."""

from dataclasses import replace
from pathlib import Path

import pytest

from gradcheck.discover import find, modules
from gradcheck.pipeline import audit_spec
from gradcheck.prepare import prepare
from gradcheck.search.ordinary import ordinary_run
from tests.engine.layers import unshrunk

STYLES = Path(__file__).parent / "styles"

# What must be checked in each layer: no gradient may go unseen behind a pass.
RIGHT = {
    "assembled": dict.fromkeys(["Chain", "Pointwise", "Permute", "Refold", "Total"], "x")
    | dict.fromkeys(["Gain", "UpdatedLater", "FixedRate", "cell_forward"], "x w")
    | {"Join": "parts[0] parts[1]", "step_forward": "x", "Pair": "x h_prev", "compute_cost": "w b"},
    "cached_functions": {
        "affine_forward": "x w b",
        "relu_forward": "x",
        "batchnorm_forward": "x gamma beta",
        "dropout_forward": "x",
        "conv_forward_naive": "x w b",
        "lstm_step_forward": "x prev_h prev_c Wx Wh b",
        "word_embedding_forward": "W",
        "softmax_loss": "x",
        "ridge_loss": "theta",
        "TwoLayerNet": "W1 b1 W2 b2",
    },
    "derivatives": dict.fromkeys(["LeakyReLU", "tanh", "softsign", "SoftmaxWithLoss"], "x")
    | {"entropy": "p", "normalise": "v", "SquareLoss": "y_pred", "BinaryCrossEntropy": "p"}
    | {"Hinge": "score"},
    "networks": {
        "sigmoid": "z",
        "Network": "biases[0] biases[1] weights[0] weights[1]",
        "Perceptron": "W1 W2",
    },
    "objects": {
        "Linear": "x weight",
        "Residual": "x blocks[0].weight blocks[0].bias blocks[1].weight",
        "Scale": "X scaler",
        "Dropout": "x",
        "Softmax": "x",
        "MatMul": "x W b",
        "Product": "x y",
        "Embedding": "table",
        "PReLU": "inputs alpha",
        "Square": "x",
        "FixedGain": "x w",
    },
    "stepping": {
        "Dense": "input weights bias",
        "Reshape": "input",
        "Affine": "X W w0",
        "mse": "y_pred",
    },
    "tensor_class": {
        "Tensor.__mul__": "x other",
        "Tensor.__matmul__": "x other",
        "Tensor.log": "x",
        "Tensor.sum": "x",
    },
}

PLANTED = [
    ("assembled:Gain", "(x * grad).sum(axis=0)]", "grad.sum(axis=0)]"),
    ("assembled:Permute", "np.argsort(self.axes)", "self.axes"),
    ("assembled:cell_forward", "np.tanh(z) ** 2", "z**2"),
    ("assembled:step_forward", "np.cos(cache)", "np.sin(cache)"),
    ("cached_functions:affine_forward", "(dout @ w.T).reshape(x.shape)", "dout @ w.T"),
    ("cached_functions:affine_forward", "db = dout.sum(axis=0)", "db = dout.mean(axis=0)"),
    ("cached_functions:affine_forward", "db = dout.sum(axis=0)", "db = dout"),
    ("cached_functions:batchnorm_forward", "g = dout * gamma", "g = dout"),
    (
        "cached_functions:batchnorm_forward",
        "(dout * x_hat).sum(axis=0), dout.sum(axis=0)",
        "dout.sum(axis=0), (dout * x_hat).sum(axis=0)",
    ),
    ("cached_functions:dropout_forward", "dout * mask if", "dout * (mask > 0) if"),
    ("cached_functions:conv_forward_naive", "pad : pad + H, pad : pad + W", "pad:-pad, pad:-pad"),
    (
        "cached_functions:conv_forward_naive",
        "np.s_[:, :, i * stride : i * stride",
        "np.s_[:, :, i : i",
    ),
    ("cached_functions:lstm_step_forward", "dc = dnext_c + ", "dc = "),
    ("cached_functions:word_embedding_forward", "np.add.at(dW, x, dout)", "dW[x] += dout"),
    ("cached_functions:softmax_loss", "dx /= x.shape[0]", "dx /= x.shape[1]"),
    ("cached_functions:ridge_loss", "2 * reg * theta", "reg * theta"),
    ("derivatives:LeakyReLU", "1, self.alpha)", "1, 0.2)"),
    ("derivatives:Hinge", "(y_true * score < 1)", "(score < 1)"),
    ("derivatives:SquareLoss", "return -(y - y_pred)", "return y - y_pred"),
    ("derivatives:BinaryCrossEntropy", "/ y.size", "/ len(y)"),
    ("derivatives:normalise", "np.outer(v, v) / square", "np.outer(v, v)"),
    ("derivatives:tanh", "1 - y * y", "1 - y"),
    ("networks:Network", "np.dot(self.weights[l].T, delta)", "np.dot(self.weights[l].T, pull)"),
    ("networks:Perceptron", "(1 - self.hidden**2)", "(1 - self.hidden)"),
    ("objects:Linear", "self.bias.grad += grad.sum(axis=0)", "pass"),
    ("objects:Linear", "+= grad.T @ self.x", "+= grad.T @ self.x * (1 + 1e-9)"),
    ("objects:Residual", "return grad + self.blocks", "return self.blocks"),
    ("objects:Scale", 'return dLdy * self.parameters["scaler"]', "return dLdy"),
    ("objects:Dropout", " if self.training else grad", " if self.training else grad / 2"),
    ("objects:Softmax", "(grad * self.y).sum(self.axis,", "(grad * self.y).sum(1,"),
    ("objects:MatMul", "np.dot(dout, self.params[0].T)", "np.dot(dout, self.params[0])"),
    ("objects:Product", "dout * self.y, dout * self.x", "dout * self.x, dout * self.y"),
    ("objects:PReLU", "np.minimum(self.inputs, 0)", "self.inputs"),
    ("stepping:Dense", "return input_gradient", "return self.weights.T @ output_gradient"),
    ("stepping:Dense", "self.bias -= learning_rate", "self.bias -= 2 * learning_rate"),
    ("stepping:Affine", "accum_grad.sum(axis=0,", "accum_grad.max(axis=0,"),
    ("stepping:mse", "np.size(y_true)", "len(y_true)"),
    (
        "tensor_class:Tensor.__mul__",
        "other.grad += self.data * out",
        "other.grad += other.data * out",
    ),
    ("tensor_class:Tensor.log", "out.grad / self.data", "1 / self.data"),
]

UNCERTAIN = {
    "linear_forward": "assume='mean over columns'",
    "sigmoid": "assume='takes output'",
    "CrossEntropy": "assume='softmax logits'",
    "Softmax": "passes dy on unchanged",
    "Projection": '"basis": ...',
    "Noise": "random numbers",
    "SignDescent": "no gradient was found for w",
    "Sequential": "holds no layers",
    "Unfold": "shape_before, which nothing has set",
    "HoldsItsData": "not clear how to call",
    "word_loss": "a single number",
}


def layer(target, folder=STYLES):
    module, name = target.split(":")
    (found,) = find(*modules(f"{folder / module}.py:{name}"))
    return found.spec


def checked_by(spec):
    problem = prepare(spec)[0]
    return {*problem.wrt, *ordinary_run(problem)[0].parameters}


def planted(target, right, wrong, folder):
    file = target.partition(":")[0] + ".py"
    source = (STYLES / file).read_text()
    assert source.count(right) == 1
    (folder / file).write_text(source.replace(right, wrong))
    return layer(target, folder)


@pytest.mark.parametrize("module", RIGHT)
def test_every_layer_is_found_and_nothing_else(module):
    found = find(*modules(f"{STYLES / module}.py"))
    assert {each.name.partition(":")[2] for each in found} == set(RIGHT[module])


@pytest.mark.parametrize(
    "target", [f"{module}:{name}" for module in RIGHT for name in RIGHT[module]]
)
def test_a_right_layer_passes_with_every_gradient_checked(target):
    report = audit_spec(layer(target), max_examples=15)
    module, name = target.split(":")
    assert report.verdict == "pass", report
    assert checked_by(layer(target)) == set(RIGHT[module][name].split())


@pytest.mark.parametrize(("target", "right", "wrong"), PLANTED)
def test_a_planted_fault_is_found(target, right, wrong, tmp_path):
    report = unshrunk(planted(target, right, wrong, tmp_path), max_examples=30)
    assert report.verdict == "wrong", report


def test_a_backward_that_overwrites_its_cached_input_is_unsafe(tmp_path):
    in_place = "np.multiply(dout, cache > 0, out=cache)"
    spec = planted("cached_functions:relu_forward", "dout * (cache > 0)", in_place, tmp_path)
    assert audit_spec(spec, max_examples=10).verdict == "unsafe"


def test_named_gradients_in_a_misleading_order_do_not_pass(tmp_path):
    right = "return dx, (dout * x_hat).sum(axis=0), dout.sum(axis=0)"
    wrong = "dgamma, dbeta = (dout * x_hat).sum(0), dout.sum(0); return dx, dbeta, dgamma"
    report = audit_spec(planted("cached_functions:batchnorm_forward", right, wrong, tmp_path))
    assert report.verdict == "inconclusive"
    assert "gamma and beta" in report.reason


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("Chain", "reversed(self.layers)", "self.layers"),
        ("UpdatedLater", "(self.grad * self.x)", "self.grad"),
        ("FixedRate", "0.003 * (self.x * grad)", "0.003 * grad"),
    ],
)
def test_a_fault_behind_a_stand_in_or_an_unknown_update_does_not_pass(name, right, wrong, tmp_path):
    spec = planted(f"assembled:{name}", right, wrong, tmp_path)
    assert audit_spec(spec, max_examples=5).verdict == "inconclusive"


def test_an_output_that_gets_no_upstream_gradient_is_listed():
    (problem,) = prepare(layer("assembled:step_forward"))
    assert any("output 1" in note for note in problem.gaps.notes)


def test_a_backward_with_a_typo_is_an_error(tmp_path):
    spec = planted("objects:Softmax", "self.y * (grad -", "self.y * (gard -", tmp_path)
    assert audit_spec(spec, max_examples=10).verdict == "error"


def test_train_and_eval_are_reported_apart(tmp_path):
    spec = planted("objects:Dropout", "else grad", "else -grad", tmp_path)
    assert audit_spec(spec, max_examples=10).modes == {"train": "pass", "eval": "wrong"}


@pytest.mark.parametrize("name", UNCERTAIN)
def test_what_may_be_our_misreading_is_inconclusive_and_says_what_it_needs(name):
    report = audit_spec(layer(f"ambiguous:{name}"), max_examples=10)
    assert report.verdict == "inconclusive", report
    assert UNCERTAIN[name] in " ".join([report.reason, *report.notes])


@pytest.mark.parametrize("name", ["linear_forward", "sigmoid", "CrossEntropy"])
def test_the_spec_to_paste_passes_as_it_stands(name):
    report = audit_spec(layer(f"ambiguous:{name}"), max_examples=5)
    (text,) = (note[note.index("Spec(") :] for note in report.notes if "Spec(" in note)
    scope = {}
    exec(f"from gradcheck import *\n{(STYLES / 'ambiguous.py').read_text()}", scope)
    assert audit_spec(eval(text, scope), max_examples=15).verdict == "pass"


def test_a_network_whose_every_gradient_is_off_needs_its_cost(tmp_path):
    spec = planted("networks:Network", "pull = activations[-1] - y", "pull = y * y", tmp_path)
    unknown = audit_spec(spec, max_examples=10)
    assert unknown.verdict == "inconclusive"
    assert "cost=" in " ".join(unknown.notes)
    quadratic = replace(spec, cost=lambda output, target: ((output - target) ** 2).sum() / 2)
    assert audit_spec(quadratic, max_examples=10).verdict == "wrong"
