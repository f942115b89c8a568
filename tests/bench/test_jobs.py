"""The races are fair only if every contender does the same, correct work."""

from dataclasses import replace

import numpy as np
import pytest

from gradcheck import Spec, check, floats
from gradcheck.bench import growth, hot_loops
from gradcheck.bench.checking import Case
from gradcheck.bench.workloads import CANCELLING, WORKLOADS, peer
from gradcheck.discover import Found

JOBS = {job.name: job for job in hot_loops.jobs()}


def results_of(job):
    return {name: build()() for name, build in JOBS[job].contenders.items()}


def as_array(value):
    return np.asarray(value.detach() if hasattr(value, "detach") else value)


@pytest.mark.parametrize("layer", WORKLOADS.values(), ids=WORKLOADS)
def test_workloads_are_correct_and_of_the_size_asked(layer):
    inputs = layer.large_inputs(10_000)
    assert 10_000 <= sum(array.size for array in inputs.values()) < 11_000
    assert check(layer.forward, layer.backward, inputs=inputs).verdict == "pass"


@pytest.mark.parametrize("layer", ["dense", "convolution", "residual"])
def test_peers_compute_the_gradients_of_the_reference_layers(layer):
    pytest.importorskip("torch")
    results = results_of(f"reference {layer} backward")
    dx, dparameters = results.pop("gradcheck")
    for gradients in results.values():
        for ours, theirs in zip([dx, *dparameters.values()], gradients, strict=True):
            np.testing.assert_allclose(as_array(theirs), ours, atol=1e-11)


def test_torch_computes_the_gradients_of_backprop():
    pytest.importorskip("torch")
    results = results_of("reference backprop small")
    _, dw, db = results["gradcheck"]
    for ours, theirs in zip(dw + db, results["torch"], strict=True):
        np.testing.assert_allclose(as_array(theirs), ours, atol=1e-14)


@pytest.mark.parametrize(("framework", "way"), [("torch", "fast_mode"), ("jax", "check_grads")])
def test_a_peer_really_checks_the_wrapped_backward(framework, way):
    pytest.importorskip(framework)
    layer = WORKLOADS["dense"]
    getattr(Case(layer, 20), way)()()
    with pytest.raises((AssertionError, RuntimeError), match=r"mismatch|Not equal"):
        getattr(Case(replace(layer, spoil=np.negative), 20), way)()()


@pytest.mark.parametrize("framework", ["torch", "jax"])
@pytest.mark.parametrize("name", ["convolution", "attention"])
def test_a_rewritten_layer_is_the_same_layer(framework, name):
    pytest.importorskip(framework)
    layer, array = WORKLOADS[name], peer(framework).array
    inputs = layer.large_inputs(200).values()
    y, (forward, backward) = layer.forward(*inputs), layer.pair(framework)
    theirs = [array(x, "float32") for x in (y, *inputs)]
    found = forward(*theirs[1:]), *backward(*theirs)
    for ours, other in zip((y, *layer.backward(y, *inputs)), found, strict=True):
        np.testing.assert_allclose(other, ours, atol=1e-5 * abs(ours).max())


def test_the_cancelling_gradient_is_right_and_cancels():
    inputs = CANCELLING.large_inputs(30)
    check(CANCELLING.forward, CANCELLING.backward, inputs=inputs)
    _, dw, db = CANCELLING.backward(inputs["x"], **inputs)
    assert abs(db).max() < 1e-13 * abs(dw).max()


@pytest.mark.parametrize(("way", "error"), [("catch", 1e-10), ("locate", 1e-8)])
def test_a_catch_counts_only_if_the_error_is_caught(way, error):
    job = getattr(Case(WORKLOADS["dense"], 200), way)
    job(error)()
    with pytest.raises(AssertionError, match="planted error got pass"):
        job(0)()


def test_the_target_is_the_fastest_peer():
    job = JOBS["check dense 1e4"]
    race = job.race({"gradcheck": 1, "torch fast_mode": 3, "jax": 1.5})
    assert (race.target.peer, race.met) == ("jax", False)
    assert job.race({"gradcheck": 1, "torch fast_mode": 3}).met


@pytest.fixture
def sizes_timed(monkeypatch):
    """With a stopwatch for which a call takes a microsecond an input."""

    def measure(calls, budget):
        calls["backward"].function(*calls["backward"].setup())
        return dict.fromkeys(calls, 1e-6 * calls["forward"].setup()[0]["x"].size)

    def sizes(forward, dims):
        spec = Spec(forward, lambda dy, x: (np.ones_like(x),), inputs={"x": floats(dims)})
        answer = growth.time_layer(Found("layer", spec))
        return answer if isinstance(answer, str) else np.array(answer[0].sizes)

    monkeypatch.setattr(growth, "measure", measure)
    return sizes


def test_sizes_double_until_a_call_is_slow(sizes_timed):
    sizes = sizes_timed(lambda x: x.sum(), "batch n")
    assert (sizes[1:] >= 2 * sizes[:-1]).all()
    assert sizes[-2] * 1e-6 <= growth.SLOW < sizes[-1] * 1e-6


def test_lengths_that_the_forward_rejects_are_skipped(sizes_timed):
    sizes = sizes_timed(lambda x: x.reshape(-1, 16).sum(), "n")
    assert len(sizes) > 4
    assert not (sizes % 16).any()


def test_a_layer_of_fixed_size_is_timed_once(sizes_timed):
    assert list(sizes_timed(lambda x: x.sum(), "3")) == [3]


def test_a_forward_that_never_runs_is_reported(sizes_timed):
    assert "AttributeError" in sizes_timed(lambda x: x.missing, "n")
