"""torch's global generators and settings: fixed during a run, and left as they were found."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from gradcheck.layers.torch import private

backends: Any = torch.backends
SHORTCUTS = [
    (backends.cudnn, "allow_tf32", False),
    (backends.cuda.matmul, "allow_tf32", False),
    (backends.cuda.matmul, "allow_fp16_reduced_precision_reduction", False),
    (backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
    (backends.cuda.matmul, "fp32_precision", "ieee"),
    *((getattr(backends.cudnn, part, None), "fp32_precision", "ieee") for part in ("conv", "rnn")),
]


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    generators = _generators(device)
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states):
            generator.set_state(state)


def _generators(device: torch.device) -> list[torch.Generator]:
    """Those of every GPU that has started, since a layer may move its tensors to any."""
    own: Sequence[torch.Generator] = ()
    if device.type != "cpu":
        torch.empty(0, device=device)  # a device has no generator until it starts
        own = getattr(torch.get_device_module(device), "default_generators", ())
    if device.type == "mps":
        own = [private.mps_generator()]
    return [torch.default_generator, *torch.cuda.default_generators, *own]


def uncompiled() -> AbstractContextManager[Any]:
    """Nothing is compiled until dynamo has been imported, and importing it takes seconds."""
    is_loaded = private.has_compiled_anything()
    return torch.compiler.set_stance("force_eager") if is_loaded else nullcontext()


@contextmanager
def full_precision() -> Iterator[None]:
    """Without TF32 and narrow reductions, whose lost digits are not the layer's fault."""
    changed = []
    for settings, name, full in SHORTCUTS:
        try:
            if (was := getattr(settings, name)) not in (full, "none"):
                with private.unfrozen_flags():
                    setattr(settings, name, full)
                changed.append((settings, name, was))
        except (AttributeError, RuntimeError):  # it refuses an old flag once a new one is set
            pass
    try:
        yield
    finally:
        with private.unfrozen_flags():
            for settings, name, was in reversed(changed):
                setattr(settings, name, was)
