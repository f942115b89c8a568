"""The races are fair only if every contender does the same, correct work."""

import numpy as np
import pytest

from gradcheck import Spec, check, floats
from gradcheck.bench import growth, hot_loops
from gradcheck.bench.workloads import WORKLOADS, nudge_one_element, scale_slightly
from gradcheck.discover import Found

JOBS = {job.name: job for job in hot_loops.jobs(include_slow=True)}


def results_of(job):
    return {name: call.function(*call.setup()) for name, call in JOBS[job].entrants()}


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


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_a_peer_really_checks_the_wrapped_backward(framework):
    pytest.importorskip(framework)
    peer, layer = hot_loops._peer(framework), WORKLOADS["dense"]
    points = [layer.large_inputs(20).values()]
    peer.checks(peer.wrap(layer.forward, layer.backward), points).function()
    with pytest.raises((AssertionError, RuntimeError), match=r"mismatch|Not equal"):
        peer.checks(peer.wrap(layer.forward, layer.spoilt(np.negative).backward), points).function()


@pytest.mark.parametrize("spoil", [scale_slightly, nudge_one_element, None])
def test_a_catch_counts_only_if_the_error_is_caught(spoil):
    ((_, call),) = hot_loops._catch(WORKLOADS["dense"].spoilt(spoil or np.copy), 200)
    if spoil:
        call.function()
    else:
        with pytest.raises(AssertionError, match="planted error got pass"):
            call.function()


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
