"""The best reading of a layer at one guess: how to call it, and where its gradients are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradcheck.adapters import code, names, state
from gradcheck.adapters.conventions import CONVENTIONS
from gradcheck.adapters.state import Path
from gradcheck.adapters.updates import READING_RATE
from gradcheck.adapters.wired import Wired
from gradcheck.adapters.wiring import Wiring
from gradcheck.infer.guess import Guess
from gradcheck.infer.pairing import Pairing
from gradcheck.infer.probe import Probe, runs, signed
from gradcheck.infer.wirings import wirings
from gradcheck.layer import Array
from gradcheck.spec import Spec

Traces = tuple[dict[Path, Any], dict[Path, Any]]


class BackwardFailed(Exception):
    """The forward ran, but no reading of the backward gave a gradient."""

    def __init__(self, cause: Exception, layer: Wired | None = None) -> None:
        self.cause = cause
        self.layer = layer  # if it was the backward itself that raised, called as it surely wants


@dataclass(frozen=True)
class Fit:
    probe: Probe
    layer: Wired
    dy: list[Array]
    right: frozenset[str]  # the gradients that agree with the slopes
    misshapen: bool
    spare: tuple[Path, ...]  # what it returned that is the gradient of nothing
    narrow: bool  # its parameters and gradients are float32

    @property
    def guess(self) -> Guess:
        return self.probe.guess

    @property
    def agrees(self) -> bool:
        return len(self.right) == len(self.layer.gradients)

    @property
    def misleading_shape(self) -> str | None:
        """A shape of our guessing that only the backward reads, if its gradients are misshapen."""
        guess, backward = self.guess, code.source(self.guess.subject.backward.function)
        told = [n for n in guess.named("length") if n in names.SHAPE and f".{n}" in backward]
        return next((n for n in told if self.misshapen and runs(guess.fixing({n: None}))), None)

    def depends_on(self, name: str) -> bool:
        zero = np.zeros_like(self.probe.values[name])
        return not self.probe.agrees(name, zero, self.layer.wiring, self.dy)

    @property
    def score(self) -> tuple[bool, bool, int]:
        return self.agrees, not self.misshapen, len(self.right)


def fit(guess: Guess, spec: Spec) -> Fit:
    probe = Probe(guess)
    best, failure = None, None
    traces: dict[Any, Traces] = {}  # which do not depend on the cost
    nothing = unclear(guess.subject.backward.required)
    for wiring in wirings(guess, probe.centre, spec.cost):
        nothing = "the backward returns, stores and applies no gradient"
        try:
            outputs = wiring.differentiated(probe.centre)
            dy = [signed(np.shape(y), seed) for seed, y in enumerate(outputs)]
            call = (*wiring.arguments.values(), str(wiring.outputs), *(part.shape for part in dy))
            traces[call] = traces.get(call) or _traces(probe, wiring, dy)
            for each in _readings(probe, wiring, dy, traces[call], spec):
                if each.layer.gradients and (best is None or each.score > best.score):
                    best = each
                if best and best.agrees:
                    return best
        except Exception as error:
            layer = _layer(probe, wiring, {}) if wiring.certain else None
            failure = failure or BackwardFailed(error, layer)
    if best:
        return best
    raise failure or BackwardFailed(LookupError(nothing))


def unclear(arguments: Iterable[str]) -> str:
    listed = ", ".join(arguments)
    return f"it is not clear how to call the backward({listed}); wrap it as backward(dy, **inputs)"


def try_fit(guess: Guess, spec: Spec) -> Fit | None:
    try:
        return fit(guess, spec)
    except Exception:
        return None


def _readings(
    probe: Probe, wiring: Wiring, dy: list[Array], traces: Traces, spec: Spec
) -> Iterator[Fit]:
    """The backward's results taken as they are, and then under each convention that may apply."""
    written, untouched = traces
    for convention in _conventions(probe, wiring, spec):
        layer = replace(_layer(probe, wiring, {}), convention=convention)

        def gradient(name: str, given: Any, layer: Wired = layer) -> Any:
            return layer.gradient(name, given, dy, probe.values)

        def agrees(name: str, given: Any) -> bool:
            return probe.agrees(name, gradient(name, given), wiring, dy)

        pairing = Pairing(probe, written, untouched, agrees, lambda *a: np.shape(gradient(*a)))
        pairs = pairing.solve()
        given = {name: pairing.value(path) for name, path in pairs.items()}
        right = frozenset(name for name in pairs if agrees(name, given[name]))
        if convention and not spec.assume and pairs.keys() - {*layer.data} - right:
            continue  # a convention holds for every parameter, or for none
        yield Fit(
            probe,
            replace(_layer(probe, wiring, pairs), convention=convention),
            dy,
            right=right,
            misshapen=any(np.shape(gradient(n, given[n])) != probe.values[n].shape for n in pairs),
            spare=tuple(path for path in pairing.returned if path not in pairs.values()),
            narrow=probe.holds_float32 and any(np.asarray(g).dtype == "f4" for g in given.values()),
        )


def _layer(probe: Probe, wiring: Wiring, pairs: dict[str, Path]) -> Wired:
    held = {name: probe.places[name] for name in probe.held if name in pairs}
    return Wired(
        probe.recipe,
        wiring,
        held,
        pairs,
        probe.guess.named("data") + probe.guess.named("state", "target"),
    )


def _conventions(probe: Probe, wiring: Wiring, spec: Spec) -> list[str | None]:
    if spec.assume:
        return [spec.assume]
    guess = probe.guess
    data = [probe.values[name] for name in guess.named("data")[:1]]
    if not data or not np.ndim(data[0]) or wiring.target:
        return [None]
    if wiring.takes("upstream") and (probe.held or guess.named("weight")):
        return [None, *(name for name in CONVENTIONS if name.startswith("mean"))]
    if guess.named("target") and np.all((data[0] > 0) & (data[0] < 1)):
        return [None, *(name for name in CONVENTIONS if name.endswith("logits"))]
    return [None]


def _traces(probe: Probe, wiring: Wiring, dy: list[Array]) -> Traces:
    """The arrays that a backward writes, and the gradient buffers that it does not."""
    run = probe.run()
    _clear_gradients(run.holder, probe)
    before = {path: np.copy(value) for path, value in _arrays({"held": run.holder}).items()}
    after = _arrays(wiring.backward(run, [part.copy() for part in dy]))
    changed = [p for p in after if p not in before or not np.array_equal(before[p], after[p])]
    own = {("held", *path): name for name, paths in probe.places.items() for path in paths}
    written = {path: after[path] for path in changed if path not in own}
    stepped = [path[1:] for path in changed if path in own]
    untouched = {p: v for p, v in after.items() if p not in changed and names.is_gradient(p[1:])}
    return written | _steps(probe, wiring, dy, stepped), untouched


def _clear_gradients(holder: Any, probe: Probe) -> None:
    """An instance that has been in use may have accumulated some."""
    places = {path for paths in probe.places.values() for path in paths}
    stems = set(map(names.stem, places))
    for path, value in _arrays(holder).items():
        is_buffer = path not in places and names.is_gradient(path) and names.stems(path) & stems
        if is_buffer and isinstance(value, np.ndarray):
            value.fill(0)


def _steps(probe: Probe, wiring: Wiring, dy: list[Array], stepped: list[Path]) -> dict[Path, Any]:
    """Updates that are the rate times a linear function of `dy`, as only plain descent's are."""
    if not stepped:
        return {}

    def steps(scale: int) -> Any:
        run = probe.run(rate=scale * READING_RATE)
        return wiring.backward(run, [scale * part for part in dy], stepped)["step"]

    once, twice = steps(1), steps(2)
    factor = 2 if wiring.takes("upstream") else 1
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
