"""torch targets as problems for the engine."""

from dataclasses import replace
from typing import Any

import torch
import torch.fx.experimental.symbolic_shapes  # autograd would import it in each forked worker
from torch import Tensor

from gradcheck.adapters.flat import flat_inputs
from gradcheck.errors import UsageError
from gradcheck.frameworks.complex import differentiable
from gradcheck.frameworks.torch.program import TorchProgram
from gradcheck.frameworks.torch.targets import ModuleTarget, Target, interface, is_module
from gradcheck.frameworks.torch.tensors import is_inexact, require_dense, to_array
from gradcheck.layer import Inputs, Problem
from gradcheck.spec import Spec
from gradcheck.spec.trees import leaves, rebuild

__all__ = ["interface", "problems"]


def problems(spec: Spec) -> list[Problem]:
    """One for a function. For a module, one in train mode and one in eval mode."""
    given = leaves(spec.inputs, "", lambda part: isinstance(part, Tensor))
    tensors = {name: require_dense(x, name) for name, x in given.items() if isinstance(x, Tensor)}
    arrays = {name: to_array(tensor).copy("K") for name, tensor in tensors.items()}
    inputs = flat_inputs(rebuild(spec.inputs, "", arrays))
    frozen = [] if spec.wrt is not None else _frozen(tensors)
    wrt = tuple(name for name in differentiable(inputs, spec.wrt) if name not in frozen)
    unchecked = tuple(f"{name} was not checked, as it does not require grad." for name in frozen)
    device = _device(spec, tensors)
    devices = {} if spec.device else {name: tensor.device for name, tensor in tensors.items()}

    def problem(mode: str) -> Problem:
        target = _target(spec.forward, spec.inputs, device, mode)
        program = TorchProgram(target, frozenset(inputs) - set(wrt), device, devices)
        reference = None
        if spec.reference is not None:
            reference = replace(program, target=_target(spec.reference, spec.inputs, device, mode))
        return Problem(
            program, inputs, wrt, spec.sizes, mode, spec.rtol, reference, unchecked=unchecked
        )

    return [problem(mode) for mode in (("train", "eval") if is_module(spec.forward) else ("",))]


def _target(forward: Any, tree: Inputs, device: torch.device, mode: str) -> Target:
    if is_module(forward):
        return ModuleTarget(forward, tree, device, is_eval=mode == "eval")
    return Target(forward, tree)


def _frozen(tensors: dict[str, Tensor]) -> list[str]:
    """Marking some tensors with `requires_grad` says that the others are constants."""
    unmarked = [name for name, x in tensors.items() if is_inexact(x) and not x.requires_grad]
    return unmarked if any(x.requires_grad for x in tensors.values()) else []


def _device(spec: Spec, tensors: dict[str, Tensor]) -> torch.device:
    held = spec.forward.parameters() if isinstance(spec.forward, torch.nn.Module) else ()
    elsewhere = (x.device for x in (*tensors.values(), *held) if not x.is_cpu)
    try:
        device = torch.device(spec.device or next(elsewhere, torch.get_default_device()))
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as failure:
        raise UsageError(f"torch cannot compute on device={spec.device!r}: {failure}") from None
    return device
