"""The jobs that gradcheck races its peers at, with the speed that it aims for in each."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import cycle, islice
from typing import Any

import numpy as np

from gradcheck.api import audit, check, defaults, numeric_gradient
from gradcheck.bench.results import OURS, Goal, Race
from gradcheck.bench.stopwatch import Call, measure
from gradcheck.bench.workloads import WORKLOADS, Workload, nudge_one_element, scale_slightly
from gradcheck.model.spec import Spec
from gradcheck.reference import Activation, Conv2d, Dense, Feedforward, Module, Residual, backprop
from gradcheck.report import GradientError

BUDGET = 0.2  # seconds for each contender
SIZES = {"1e4": 10**4, "1e5": 10**5, "1e6": 10**6}
TORCH, FAST_MODE, JAX = "torch", "torch fast_mode", "jax"
TORCH_SMALLER, PRODUCTS, CLICK = "torch at 1e4", "matrix products", "import click"

Entrants = Iterator[tuple[str, Call]]


@dataclass(frozen=True)
class Job:
    name: str
    entrants: Callable[[], Entrants]  # lazy, as they import frameworks and fill large arrays
    target: Goal | None = None
    needs: str = "numpy"
    is_slow: bool = False

    def race(self) -> Race:
        return Race(self.name, measure(dict(self.entrants()), BUDGET), self.target)


def jobs(include_slow: bool) -> list[Job]:
    return [
        job for job in _all_jobs() if find_spec(job.needs) and (include_slow or not job.is_slow)
    ]


def _all_jobs() -> Iterator[Job]:
    yield Job("start-up --help", _help, Goal(CLICK, 0.5))
    small, large = ([784, 30, 10], 10), ([1024, 1024, 1024, 10], 256)
    yield Job("reference backprop small", partial(_backprop, *small), Goal(TORCH, 2))
    yield Job("reference backprop large", partial(_backprop, *large), Goal(PRODUCTS, 0.8))
    for name in ("dense", "convolution", "residual"):
        for part in ("forward", "backward"):
            yield Job(f"reference {name} {part}", partial(_reference, name, part))
    yield Job("oracle numeric_gradient 1e2", partial(_numeric_gradient, WORKLOADS["dense"], 100))
    for name, layer in WORKLOADS.items():
        yield Job(f"oracle mpmath {name} 1e3", partial(_mpmath_check, layer, 1000))
    for name, layer in WORKLOADS.items():
        for size, count in SIZES.items():
            yield Job(f"check {name} {size}", partial(_check, layer, count), Goal(FAST_MODE, 2))
    for name, layer in WORKLOADS.items():
        yield Job(f"catch 1e-10 {name} 1e4", partial(_catch, layer.spoilt(scale_slightly), 10**4))
    for name, layer in WORKLOADS.items():
        locate, target = partial(_locate, layer), Goal(TORCH_SMALLER, 1)
        yield Job(f"locate 1e-8 {name} 1e5", locate, target, is_slow=name != "dense")
    for name in ("dense", "normalisation", "attention"):
        yield Job(f"audit numpy {name}", partial(_audit, WORKLOADS[name]), Goal(TORCH, 4))
    layer = WORKLOADS["normalisation"]
    yield Job("audit torch normalisation", partial(_audit_torch, layer), Goal(TORCH, 2), "torch")
    yield Job("audit jax normalisation", partial(_audit_jax, layer), Goal(JAX, 2), "jax")


def _peer(framework: str) -> Any:
    return import_module(f"gradcheck.bench.{framework}_peer") if find_spec(framework) else None


def _help() -> Entrants:
    programs = {OURS: "from gradcheck.commands import main; main()", CLICK: "import click"}
    for name, program in programs.items():
        command = [sys.executable, "-c", program, "--help"]
        start = partial(subprocess.run, command, check=True, capture_output=True)
        yield name, Call(start, timer=time.perf_counter)


def _backprop(widths: list[int], batch: int) -> Entrants:
    network, rng = Feedforward.random(widths), np.random.default_rng(0)
    x, y = rng.random((batch, widths[0])), rng.random((batch, widths[-1]))
    trace = network.trace(x, y)
    below = [x, *trace.a[:-1]]
    factors = [(a, w.T) for a, w in zip(below, network.weights)]
    factors += zip(trace.delta[1:], network.weights[1:])
    factors += [(delta.T, a) for delta, a in zip(trace.delta, below)]
    yield OURS, Call(partial(backprop, network.weights, network.biases, x, y))
    yield PRODUCTS, Call(lambda: [left @ right for left, right in factors])
    if torch := _peer("torch"):
        yield TORCH, torch.backprop(network.weights, network.biases, x, y)


def _reference(name: str, part: str) -> Entrants:
    rng = np.random.default_rng(0)
    layers: dict[str, tuple[Module, tuple[int, ...]]] = {
        "dense": (Dense(256, 256, rng), (64, 256)),
        "convolution": (Conv2d(16, 16, rng, padding=1), (8, 16, 16, 16)),
        "residual": (
            Residual([Dense(256, 256, rng), Activation("relu"), Dense(256, 256, rng)]),
            (64, 256),
        ),
    }
    layer, shape = layers[name]
    x, dy = rng.standard_normal((2, *shape))
    cache = layer.forward(x)[1]
    ours = {"forward": partial(layer.forward, x), "backward": partial(layer.backward, dy, cache)}
    yield OURS, Call(ours[part])
    for framework in (TORCH, JAX):
        if peer := _peer(framework):
            yield framework, peer.passes(name, [x, *layer.parameters().values()], dy)[part]


def _numeric_gradient(layer: Workload, count: int) -> Entrants:
    inputs = layer.large_inputs(count)
    dy = np.ones_like(layer.forward(**inputs))
    yield OURS, Call(partial(numeric_gradient, layer.forward, dy, inputs=inputs))


def _mpmath_check(layer: Workload, count: int) -> Entrants:
    inputs = layer.large_inputs(count)
    yield OURS, Call(partial(check, layer.forward, layer.backward, inputs=inputs, screen=False))


def _check(layer: Workload, count: int) -> Entrants:
    inputs = layer.large_inputs(count)
    yield OURS, Call(partial(check, layer.forward, layer.backward, inputs=inputs))
    if torch := _peer("torch"):
        function = torch.wrap(layer.forward, layer.backward)
        yield FAST_MODE, torch.checks(function, [inputs.values()], fast_mode=True)
    if jax := _peer("jax"):
        yield JAX, jax.checks(jax.wrap(layer.forward, layer.backward), [inputs.values()])


def _catch(faulty: Workload, count: int, located: bool = False) -> Entrants:
    """Speed counts only while the check stays strict, so a miss fails the job."""
    inputs = faulty.large_inputs(count)

    def catch() -> None:
        try:
            report = check(faulty.forward, faulty.backward, inputs=inputs)
        except GradientError as failure:
            report = failure.report
        if (report.verdict, report.method) != ("wrong", "mpmath"):
            raise AssertionError(f"the planted error got {report.verdict} from {report.method}")
        if located and not (report.mismatch and report.mismatch.index):
            raise AssertionError("the planted error was caught, but not located")

    yield OURS, Call(catch)


def _locate(layer: Workload) -> Entrants:
    yield from _catch(layer.spoilt(nudge_one_element), 10**5, located=True)
    if torch := _peer("torch"):
        function = torch.wrap(layer.forward, layer.backward)
        yield TORCH_SMALLER, torch.checks(function, [layer.large_inputs(10**4).values()])


def _points(layer: Workload, shapes: list[Any]) -> list[Any]:
    repeated = islice(cycle(shapes), defaults.max_examples)
    return [layer.inputs(shape, seed).values() for seed, shape in enumerate(repeated)]


def _audit(layer: Workload) -> Entrants:
    yield OURS, Call(partial(audit, layer.spec()))
    if torch := _peer("torch"):
        function = torch.wrap(layer.forward, layer.backward)
        yield (
            TORCH,
            torch.checks(function, _points(layer, layer.small_shapes(defaults.max_examples))),
        )


def _framework_spec(layer: Workload, function: Callable[..., Any], framework: str) -> Spec:
    def forward(**inputs: Any) -> Any:
        return function(*(inputs[name] for name in layer.dims))

    return Spec(forward, inputs=layer.spec().inputs, framework=framework)


def _audit_torch(layer: Workload) -> Entrants:
    torch = _peer("torch")
    function = torch.custom(layer.forward, layer.backward)
    yield OURS, Call(partial(audit, _framework_spec(layer, function, "torch")))
    yield TORCH, torch.checks(function, _points(layer, layer.small_shapes(defaults.max_examples)))


def _audit_jax(layer: Workload) -> Entrants:
    """A new shape costs JAX a compilation, so the peer gets the shapes that the audit used."""
    jax, shapes = _peer("jax"), set()
    function = jax.custom(layer.forward, layer.backward)

    def watched(*arrays: Any) -> Any:
        shapes.add(tuple(array.shape for array in arrays))
        return function(*arrays)

    ours = partial(audit, _framework_spec(layer, watched, "jax"))
    ours()
    theirs = jax.checks(function, _points(layer, sorted(shapes)))
    yield OURS, Call(ours, setup=jax.forget_compilations)
    yield JAX, replace(theirs, setup=jax.forget_compilations)
