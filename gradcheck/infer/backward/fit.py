"""The best way to call a backward at one guess, and where it then leaves its gradients."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradcheck.infer.backward.calls import backward_calls
from gradcheck.infer.backward.curvature import HESS, gives_curvature
from gradcheck.infer.backward.pairing import Pairing
from gradcheck.infer.backward.probe import Probe
from gradcheck.infer.inputs.failure import BackwardFailed
from gradcheck.infer.inputs.guess import Given, Guess, runs
from gradcheck.layers import names
from gradcheck.layers.binding import BackwardCall, Binding
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.assumptions import ASSUMPTIONS
from gradcheck.layers.numpy.backward import outputs_of, run_backward
from gradcheck.layers.numpy.layer import BoundLayer
from gradcheck.layers.numpy.updates import READING_RATE
from gradcheck.layers.source import source_of
from gradcheck.model.layer import Array
from gradcheck.model.trees import Path
from gradcheck.model.vectors import signed

Traces = tuple[dict[Path, Any], dict[Path, Any]]


@dataclass(frozen=True)
class Fit:
    """One way to call the backward at a guess, and which of its gradients then look right."""

    probe: Probe
    layer: BoundLayer
    dy: list[Array]
    right: frozenset[str]  # the gradients that agree with the slopes
    misshapen: tuple[tuple[int, ...], ...]  # the shapes that do not fit their arrays
    spare: tuple[Path, ...]  # what it returned that is the gradient of nothing

    @property
    def guess(self) -> Guess:
        return self.probe.guess

    @property
    def agrees(self) -> bool:
        return len(self.right) == len(self.layer.gradients)

    @property
    def misleading_shape(self) -> str | None:
        """A shape of our guessing that only the backward reads, if its gradients are misshapen."""
        guess, backward = self.guess, source_of(self.guess.code.backward.function)
        told = [n for n in guess.named("length") if n in names.SHAPE and f".{n}" in backward]
        return next((n for n in told if self.misshapen and runs(guess.fixing({n: None}))), None)

    def depends_on(self, name: str) -> bool:
        zero = np.zeros_like(self.probe.values[name])
        return not self.probe.agrees(name, zero, self.layer.call, self.dy)

    @property
    def score(self) -> tuple[bool, bool, int]:
        return self.agrees, not self.misshapen, len(self.right)


def fit(guess: Guess, given: Given) -> Fit:
    probe = Probe(guess)
    best, failure = None, None
    traces: dict[Any, Traces] = {}  # which do not depend on the cost
    nothing = unclear(guess.code.backward.required)
    for call in backward_calls(guess, probe.centre, given):
        nothing = "the backward returns, stores and applies no gradient"
        try:
            outputs = outputs_of(call, probe.centre)
            dy = [signed(np.shape(y), seed) / 2 for seed, y in enumerate(outputs)]
            key = (*call.arguments.values(), str(call.outputs), *(part.shape for part in dy))
            traces[key] = traces.get(key) or _traces(probe, call, dy)
            for each in _fits(probe, call, dy, traces[key], given):
                if each.layer.gradients and (best is None or each.score > best.score):
                    best = each
                if best and best.agrees:
                    return best
        except Exception as error:
            binding = _layer(probe, call, {}).binding if call.certain else None
            failure = failure or BackwardFailed(error, binding)
    if best:
        return best
    raise failure or BackwardFailed(LookupError(nothing))


def unclear(arguments: Iterable[str]) -> str:
    listed = ", ".join(arguments)
    return f"it is not clear how to call the backward({listed}); wrap it as backward(dy, **inputs)"


def try_fit(guess: Guess, given: Given) -> Fit | None:
    try:
        return fit(guess, given)
    except Exception:
        return None


def _fits(
    probe: Probe, call: BackwardCall, dy: list[Array], traces: Traces, given: Given
) -> Iterator[Fit]:
    """The backward's results taken as they are, and then under each assumption that may apply."""
    written, untouched = traces
    variables = probe.guess.code.variables
    if variables and any(path[0] == "held" and names.is_gradient(path[1:]) for path in written):
        return  # it stores gradients too, as a layer does
    if call.length and np.shape(written.get(("returned", variables[0]), 0)) == dy[0].shape != ():
        call = replace(call, length=None)  # it is elementwise
    if not variables and gives_curvature(probe, call, dy, written):
        call = replace(call, part="grad")
        written = {path: value for path, value in written.items() if path != HESS}
    for assumption in _assumptions(probe, call, given):
        layer = _layer(probe, call, {}, assumption)

        def gradient(name: str, value: Any, layer: BoundLayer = layer) -> Any:
            return layer.proper(name, value, dy, probe.values)

        def agrees(name: str, value: Any) -> bool:
            return probe.agrees(name, gradient(name, value), call, dy)

        pairing = Pairing(probe, written, untouched, agrees, lambda *a: np.shape(gradient(*a)))
        pairs: dict[str, Path] = {n: ("returned", n) for n in variables} or pairing.solve()
        found = {name: pairing.value(path) for name, path in pairs.items()}
        right = frozenset(name for name in pairs if agrees(name, found[name]))
        if assumption and not given.assume and pairs.keys() - {*layer.binding.data} - right:
            continue  # a assumption holds for every parameter, or for none
        shapes = {name: np.shape(gradient(name, found[name])) for name in pairs}
        # A library that works in float32 is judged in float32.
        is_narrow = probe.holds_float32 and any(np.asarray(g).dtype == "f4" for g in found.values())
        yield Fit(
            probe,
            _layer(probe, call, pairs, assumption, np.float32 if is_narrow else np.float64),
            dy,
            right=right,
            misshapen=tuple(shape for n, shape in shapes.items() if shape != probe.values[n].shape),
            spare=tuple(
                p for p in pairing.returned if not _is_among(pairing.value(p), found.values())
            ),
        )


def _is_among(value: Any, gradients: Iterable[Any]) -> bool:
    """A network may return copies of the gradients that its layers hold."""
    return any(value is g or (np.any(g) and np.array_equal(value, g)) for g in gradients)


def _layer(
    probe: Probe,
    call: BackwardCall,
    pairs: dict[str, Path],
    assumption: str | None = None,
    dtype: Any = np.float64,
) -> BoundLayer:
    held = {name: probe.places[name] for name in probe.held}
    data = probe.guess.named("data") + probe.guess.named("state", "target")
    binding = replace(
        probe.binding,
        call=call,
        held=held,
        gradients=pairs,
        data=data,
        assumption=assumption,
        dtype=dtype,
    )
    return BoundLayer(binding, call)


def _assumptions(probe: Probe, call: BackwardCall, given: Given) -> list[str | None]:
    if given.assume:
        return [given.assume]
    guess = probe.guess
    data = [probe.values[name] for name in guess.named("data")[:1]]
    if not data or not np.ndim(data[0]) or call.target or guess.code.variables:
        return [None]
    if call.takes("upstream") and (probe.held or guess.named("weight")):
        return [None, *(k for k, a in ASSUMPTIONS.items() if a.applies_to == "parameters")]
    if guess.named("target") and np.all((data[0] > 0) & (data[0] < 1)):
        return [None, *(k for k, a in ASSUMPTIONS.items() if a.applies_to == "probabilities")]
    return [None]


def _traces(probe: Probe, call: BackwardCall, dy: list[Array]) -> Traces:
    """The arrays that a backward writes, and the gradient buffers that it does not."""
    run = probe.run()
    _clear_gradients(run.holder, probe)
    before = {path: np.copy(value) for path, value in _arrays({"held": run.holder}).items()}
    after = _arrays(run_backward(call, run, [part.copy() for part in dy]))
    changed = [p for p in after if p not in before or not np.array_equal(before[p], after[p])]
    own = {("held", *path): name for name, paths in probe.places.items() for path in paths}
    written = {path: after[path] for path in changed if path not in own}
    stepped = [path[1:] for path in changed if path in own]
    untouched = {p: v for p, v in after.items() if p not in changed and names.is_gradient(p[1:])}
    return written | _steps(probe, call, dy, stepped), untouched


def _clear_gradients(holder: Any, probe: Probe) -> None:
    """An instance that has been in use may have accumulated some."""
    places = {path for paths in probe.places.values() for path in paths}
    stems = set(map(names.stem, places))
    for path, value in _arrays(holder).items():
        is_buffer = path not in places and names.is_gradient(path) and names.stems(path) & stems
        if is_buffer and isinstance(value, np.ndarray):
            value.fill(0)


def _steps(
    probe: Probe, call: BackwardCall, dy: list[Array], stepped: list[Path]
) -> dict[Path, Any]:
    """Updates that are the rate times a linear function of `dy`, as only plain descent's are."""
    if not stepped:
        return {}

    def steps(scale: int) -> Any:
        run = probe.run(rate=scale * READING_RATE)
        return run_backward(call, run, [scale * part for part in dy], stepped)["step"]

    once, twice = steps(1), steps(2)
    factor = 2 if call.takes("upstream") else 1
    linear = [p for p in stepped if np.allclose(factor * once[p], twice[p], rtol=1e-3, atol=0)]
    return {("step", path): once[path] for path in linear}


def _arrays(tree: Any) -> dict[Path, Any]:
    """Integers count where they are returned: `x > 0` and `1` are fine derivatives."""
    return {
        path: value
        for path, value in state.walk(tree).items()
        if (
            isinstance(value, np.ndarray | np.generic | float)
            and np.asarray(value).dtype.kind == "f"
        )
        or (path[:1] == ("returned",) and isinstance(value, np.ndarray | np.generic | int))
    }


def rebound(binding: Binding, guess: Guess, more: Iterable[str] = ()) -> Binding:
    """The binding for another guess, whose backward is also given the options that it shares."""
    assert binding.call is not None
    new = {*guess.tree, *more} - binding.tree.keys()
    shared = [name for name in guess.code.backward.parameters if name in new]
    return replace(binding, tree=guess.tree, call=binding.call.passing(shared))
