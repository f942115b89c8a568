"""The jobs that gradcheck races its peers at, with the speed that it aims for in each."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import TypeAlias

from gradcheck.bench import checking, others
from gradcheck.bench.checking import Case
from gradcheck.bench.results import OURS, Goal, Race
from gradcheck.bench.workloads import CANCELLING, WORKLOADS, Work
from gradcheck.model.dtypes import REAL

SIZES = {"1e4": 10**4, "1e5": 10**5, "1e6": 10**6}
TORCH, FAST_MODE, JAX, JAX_WARM = "torch", "torch fast_mode", "jax", "jax, compiled before"
TORCH_SMALLER, PRODUCTS, CLICK = "torch at 1e4", "matrix products", "import click"
PASSING, NATIVE = "a passing check", "2 native passes"
FRAMEWORKS = (TORCH, JAX)

# Work is built on demand, as that imports frameworks and fills large arrays.
Builder: TypeAlias = Callable[[], Work]


@dataclass(frozen=True)
class Job:
    name: str
    contenders: Mapping[str, Builder]
    targets: Sequence[Goal] = ()
    is_slow: bool = False
    is_timed_once: bool = False
    timer: Callable[[], float] = time.process_time  # other processes add nothing to CPU time

    def race(self, seconds: Mapping[str, float]) -> Race:
        """Against the hardest of the targets whose peers ran."""
        held = [goal for goal in self.targets if goal.peer in seconds]
        hardest = min(held, key=lambda goal: seconds[goal.peer] / goal.speedup, default=None)
        return Race(self.name, seconds, hardest or next(iter(self.targets), None))


def jobs() -> list[Job]:
    """Without the jobs and the peers that name a framework which is not installed."""
    missing = [name for name in FRAMEWORKS if find_spec(name) is None]

    def can_run(name: str) -> bool:
        return not any(framework in name for framework in missing)

    return [
        replace(job, contenders={k: build for k, build in job.contenders.items() if can_run(k)})
        for job in (*_others(), *_checks(), *_faults(), *_audits())
        if can_run(job.name)
    ]


def _others() -> Iterator[Job]:
    programs = {OURS: "from gradcheck.commands import main; main()", CLICK: "import click"}
    starts = {name: partial(others.start_up, program) for name, program in programs.items()}
    yield Job("start-up --help", starts, [Goal(CLICK, 0.5)], timer=time.perf_counter)
    ways = {OURS: others.backprop, PRODUCTS: others.backprop_products, TORCH: others.torch_backprop}
    for name, widths, batch, goal in (
        ("small", [784, 30, 10], 10, Goal(TORCH, 2)),
        ("large", [1024, 1024, 1024, 10], 256, Goal(PRODUCTS, 0.8)),
    ):
        contenders = {who: partial(way, widths, batch) for who, way in ways.items()}
        yield Job(f"reference backprop {name}", contenders, [goal])
    for name, part in product(("dense", "convolution", "residual"), ("forward", "backward")):
        passes = {who: partial(others.one_pass, name, part, who) for who in (OURS, *FRAMEWORKS)}
        yield Job(f"reference {name} {part}", passes)
    both = {OURS: others.convolution, PRODUCTS: others.convolution_products}
    yield Job("reference convolution wide", both, [Goal(PRODUCTS, 0.7)])
    yield Job("oracle numeric_gradient 1e2", {OURS: Case(WORKLOADS["dense"], 100).numeric_gradient})
    for name, layer in WORKLOADS.items():
        in_mpmath = partial(Case(layer, 1000).check, screen=False)
        yield Job(f"oracle mpmath {name} 1e3", {OURS: in_mpmath})


def _checks() -> Iterator[Job]:
    contenders: dict[str, Builder]
    for (name, layer), (size, count) in product(WORKLOADS.items(), SIZES.items()):
        case = Case(layer, count)
        contenders = {OURS: case.check, FAST_MODE: case.fast_mode, JAX: case.check_grads}
        yield Job(f"check {name} {size}", contenders, [Goal(FAST_MODE, 2), Goal(JAX, 2)])
    for library, name, size, dtype in product(FRAMEWORKS, WORKLOADS, SIZES, REAL):
        case = Case(WORKLOADS[name], SIZES[size], library, dtype)
        peer = FAST_MODE if library == TORCH else JAX
        contenders = {OURS: case.check, peer: case.fast_mode, NATIVE: case.two_passes}
        if library == JAX:
            contenders |= {JAX: case.check_grads, JAX_WARM: partial(case.check_grads, cold=False)}
        goal = Goal(peer, 2, less=NATIVE if dtype.endswith("16") else None)
        is_slow = size != "1e4" or dtype == "float16"
        yield Job(f"check {library} {name} {size} {dtype}", contenders, [goal], is_slow)


def _faults() -> Iterator[Job]:
    contenders: dict[str, Builder]
    for name, layer in WORKLOADS.items():
        yield Job(f"catch 1e-10 {name} 1e4", {OURS: partial(Case(layer, 10**4).catch, 1e-10)})
    for name, layer in WORKLOADS.items():
        contenders = {
            OURS: partial(Case(layer, 10**5).locate, 1e-8, by_mpmath=True),
            TORCH_SMALLER: partial(Case(layer, 10**4).fast_mode, fast_mode=False),
        }
        goals = [Goal(TORCH_SMALLER, 1)]
        yield Job(f"locate 1e-8 {name} 1e5", contenders, goals, name != "dense", is_timed_once=True)
    for library, name, size in product(("numpy", *FRAMEWORKS), WORKLOADS, ("1e5", "1e6")):
        case = Case(WORKLOADS[name], SIZES[size], library)
        contenders = {OURS: partial(case.locate, 1), PASSING: case.check}
        is_slow = (name, size) != ("dense", "1e5")
        yield Job(f"fail {library} {name} {size}", contenders, [Goal(PASSING, 1 / 20)], is_slow)
    for library, size in product(("numpy", *FRAMEWORKS), SIZES):
        case = Case(CANCELLING, SIZES[size], library)
        contenders = {OURS: case.check, PASSING: partial(case.check, wrt=["x", "w"])}
        yield Job(f"cancel {library} {size}", contenders, [Goal(PASSING, 1 / 5)], size != "1e4")


def _audits() -> Iterator[Job]:
    rows = [("numpy", name, Goal(TORCH, 4)) for name in ("dense", "normalisation", "attention")]
    rows += [(library, "normalisation", Goal(library, 2)) for library in FRAMEWORKS]
    for library, name, goal in rows:
        peer = checking.many_check_grads if library == JAX else checking.many_gradchecks
        ways = {OURS: checking.audit_of, goal.peer: peer}
        contenders = {who: partial(way, WORKLOADS[name], library) for who, way in ways.items()}
        yield Job(f"audit {library} {name}", contenders, [goal])
