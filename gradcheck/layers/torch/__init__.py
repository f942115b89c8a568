"""torch code, whose backward is whatever autograd does with it."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.fx.experimental.symbolic_shapes  # autograd would import it in each forked worker
from torch import Tensor

from gradcheck.errors import UsageError
from gradcheck.layers.binding import Binding, Library
from gradcheck.layers.torch.code import code_of
from gradcheck.layers.torch.layer import TorchLayer
from gradcheck.layers.torch.modules import parameter_shapes
from gradcheck.layers.torch.sparse import Pattern, is_sparse, stored_values
from gradcheck.layers.torch.tensors import is_inexact, require_dense, to_array
from gradcheck.model.flat import flat_inputs
from gradcheck.model.layer import Inputs, Layer
from gradcheck.model.trees import leaves, rebuild


def _flatten(tree: Inputs) -> dict[str, Any]:
    arrays = {name: to_array(tensor).copy("K") for name, tensor in _tensors(tree).items()}
    return flat_inputs(rebuild(tree, "", arrays))


def _frozen(tree: Inputs) -> list[str]:
    """Marking some tensors with `requires_grad` says that the others are constants."""
    tensors = _tensors(tree)
    unmarked = [name for name, x in tensors.items() if is_inexact(x) and not x.requires_grad]
    return unmarked if any(x.requires_grad for x in tensors.values()) else []


def _layer(binding: Binding) -> Layer:
    tensors = _tensors(binding.tree)
    devices = {} if binding.device else {name: tensor.device for name, tensor in tensors.items()}
    patterns = {name: Pattern.of(x) for name, x in _given(binding.tree).items() if is_sparse(x)}
    return TorchLayer(binding, _device(binding, tensors), devices, patterns)


def _tensors(tree: Inputs) -> dict[str, Tensor]:
    """A sparse tensor stands as its stored values."""
    return {name: require_dense(stored_values(x), name) for name, x in _given(tree).items()}


def _given(tree: Inputs) -> dict[str, Tensor]:
    given = leaves(tree, "", lambda part: isinstance(part, Tensor))
    return {name: x for name, x in given.items() if isinstance(x, Tensor)}


def _device(binding: Binding, tensors: Mapping[str, Tensor]) -> torch.device:
    held = owner.parameters() if isinstance(owner := binding.code.owner, torch.nn.Module) else ()
    elsewhere = (x.device for x in (*tensors.values(), *held) if not x.is_cpu)
    try:
        device = torch.device(binding.device or next(elsewhere, torch.get_default_device()))
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as failure:
        raise UsageError(f"torch cannot compute on device={binding.device!r}: {failure}") from None
    return device


LIBRARY: Library = Library(
    "torch",
    lambda forward, _: code_of(LIBRARY, forward),
    _layer,
    parameter_shapes,
    _flatten,
    _frozen,
    differentiates_numbers=False,
    has_autocast=True,
)
