"""The checks beyond the first real gradient. Each is a layer that wraps a `Program`."""

from dataclasses import replace

from gradcheck.frameworks.complex import as_real
from gradcheck.frameworks.program import Program
from gradcheck.frameworks.sampling import sample_run
from gradcheck.frameworks.variants.forward_mode import ForwardMode
from gradcheck.frameworks.variants.second_order import SecondOrder
from gradcheck.frameworks.variants.unused_outputs import UnusedOutputs
from gradcheck.layer import Layer, Problem
from gradcheck.spec import Spec


def variants(problem: Problem, spec: Spec) -> list[Problem]:
    """This problem, whose layer and reference are programs, and those that the Spec adds."""
    program, reference = problem.layer, problem.reference
    assert isinstance(program, Program) and isinstance(reference, Program | None)
    program.unchecked.extend(problem.unchecked)
    problem = replace(problem, unchecked=program.unchecked)
    layers: dict[str, tuple[Layer, Layer | None]] = {"": (program, reference)}
    if program.takes_none and problem.mode != "eval" and _has_several_outputs(problem):
        layers["unused outputs"] = UnusedOutputs(program), reference
    if spec.jvp:
        layers["forward"] = ForwardMode(program), reference
    if spec.order == 2 or spec.double_backward:
        layers["second order"] = SecondOrder(program), reference and SecondOrder(reference)
    unnamed = "reverse" if len(layers) > 1 else ""
    problems = (
        replace(problem, layer=layer, reference=plain, mode=_joined(problem.mode, mode) or unnamed)
        for mode, (layer, plain) in layers.items()
    )
    return [as_real(each, program.imaginary_sign) for each in problems]


def _has_several_outputs(problem: Problem) -> bool:
    sample = sample_run(problem)
    return sample is not None and len(sample[0]) > 1


def _joined(*modes: str) -> str:
    return ", ".join(filter(None, modes))
