"""The work of the jobs that check a layer, for gradcheck and for its peers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np

from gradcheck.api import audit, check, defaults, numeric_gradient
from gradcheck.bench.workloads import Work, Workload, nudge_one_element, peer
from gradcheck.model.spec import Spec
from gradcheck.report import GradientError, Report
from gradcheck.search.long import TRIAL


@dataclass(frozen=True)
class Case:
    """A layer with about `count` inputs, written in one library."""

    layer: Workload
    count: int
    library: str = "numpy"
    dtype: str = "float64"

    def check(self, **options: Any) -> Work:
        return _cold(partial(check, **self._arguments(), **options), self.library)

    def numeric_gradient(self) -> Work:
        inputs = self.layer.large_inputs(self.count)
        dy = np.ones_like(self.layer.forward(**inputs))
        return partial(numeric_gradient, self.layer.forward, dy, inputs=inputs)

    def catch(self, error: float) -> Work:
        """Speed counts only while the check stays strict, so a miss fails the job."""
        failing = self._failing(lambda gradient: gradient * (1 + error))
        return lambda: _require_wrong(failing(), by_mpmath=True)

    def locate(self, error: float, by_mpmath: bool = False) -> Work:
        convert = np.asarray if self.library == "numpy" else peer(self.library).array
        failing = self._failing(partial(nudge_one_element, by=error, convert=convert))

        def locate() -> None:
            mismatch = _require_wrong(failing(), by_mpmath).mismatch
            if not (mismatch and mismatch.index):
                raise AssertionError("the planted error was caught, but not located")

        return locate

    def fast_mode(self, fast_mode: bool = True) -> Work:
        return self._by_peer("torch", fast_mode=fast_mode)

    def check_grads(self, cold: bool = True) -> Work:
        return _cold(self._by_peer("jax"), self.library) if cold else self._by_peer("jax")

    def two_passes(self) -> Work:
        arguments = self._arguments()
        once = peer(self.library).native(arguments["forward"], list(arguments["inputs"].values()))
        return lambda: (once(), once())

    def _by_peer(self, framework: str, **options: Any) -> Work:
        function = _function(self.layer, self.library, framework)
        points = [self.layer.large_inputs(self.count).values()]
        work: Work = peer(framework).checks(function, points, self.dtype, **options)
        return work

    def _failing(self, spoil: Callable[[Any], Any]) -> Callable[[], Report]:
        checking = replace(self, layer=replace(self.layer, spoil=spoil)).check()

        def report() -> Any:
            try:
                return checking()
            except GradientError as failure:
                return failure.report

        return report

    def _arguments(self) -> dict[str, Any]:
        inputs = self.layer.large_inputs(self.count)
        if self.library == "numpy":
            forward, backward = self.layer.pair("numpy")
            return {"forward": forward, "backward": backward, "inputs": inputs}
        arrays = {name: peer(self.library).array(x, self.dtype) for name, x in inputs.items()}
        return {"forward": _function(self.layer, self.library, self.library), "inputs": arrays}


def audit_of(layer: Workload, library: str) -> Work:
    if library == "numpy":
        return partial(audit, layer.spec())
    return _cold(partial(audit, _spec(layer, _function(layer, library, library), library)), library)


def many_gradchecks(layer: Workload, library: str) -> Work:
    points = _points(layer, layer.small_shapes(defaults.max_examples))
    work: Work = peer("torch").checks(_function(layer, library, "torch"), points)
    return work


def many_check_grads(layer: Workload, library: str) -> Work:
    """A new shape costs JAX a compilation, so the peer gets an audit's, but for the long ones."""
    function, shapes = _function(layer, library, "jax"), set()

    def watched(*arrays: Any) -> Any:
        shapes.add(tuple(array.shape for array in arrays))
        return function(*arrays)

    audit(_spec(layer, watched, "jax"))
    usual = sorted(each for each in shapes if max(map(max, each)) < min(TRIAL))
    return _cold(peer("jax").checks(function, _points(layer, usual)), library)


def _function(layer: Workload, library: str, framework: str) -> Any:
    """The layer as written in `library`, as a function that `framework` differentiates."""
    join = peer(framework).wrap if library == "numpy" else peer(framework).custom
    return join(*layer.pair(library))


def _cold(work: Work, library: str) -> Work:
    """A JAX layer is checked once a process, so what a check compiles is part of its cost."""

    def cold() -> object:
        peer("jax").forget_compilations()
        return work()

    return cold if library == "jax" else work


def _require_wrong(report: Report, by_mpmath: bool) -> Report:
    if report.verdict != "wrong" or (by_mpmath and report.method != "mpmath"):
        raise AssertionError(f"the planted error got {report.verdict} from {report.method}")
    return report


def _points(layer: Workload, shapes: list[Any]) -> list[Any]:
    repeated = islice(cycle(shapes), defaults.max_examples)
    return [layer.inputs(shape, seed).values() for seed, shape in enumerate(repeated)]


def _spec(layer: Workload, function: Callable[..., Any], framework: str) -> Spec:
    def forward(**inputs: Any) -> Any:
        return function(*(inputs[name] for name in layer.dims))

    return Spec(forward, inputs=layer.spec().inputs, framework=framework)
