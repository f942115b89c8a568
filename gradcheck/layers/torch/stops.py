"""Who stops a gradient in a torch forward: torch's own layers, which mean it, or the user."""

import itertools
from types import FrameType

from gradcheck.precise.watch import frames_within, is_user_code

HAND_WRITTEN = ("torch.autograd", "torch._library")


def stopper(is_explicit: bool) -> str | None:
    """The function of torch that stops it, "" for the user's code, or None if nothing is stopped.

    A stop is explicit, as `detach` is, or else lies in gradients being off. Within a Function's
    forward or any backward they are always off, and the code there is the very function to check.
    """
    if any(_module(frame).startswith(HAND_WRITTEN) for frame in frames_within()):
        return None
    frames = list(frames_within())
    within = itertools.takewhile(lambda frame: not is_user_code(frame.f_globals), frames)
    layers = [frame for frame in within if _module(frame).startswith("torch.nn.")]
    means_it = any(is_explicit or _turns_gradients_off(frame) for frame in layers)
    if means_it:
        return f"in torch's {layers[0].f_code.co_qualname}"
    return "" if any(is_user_code(frame.f_globals) for frame in frames) else None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _turns_gradients_off(frame: FrameType) -> bool:
    is_decorated = frame.f_back is not None and "contextlib" in _module(frame.f_back)
    return is_decorated or "no_grad" in frame.f_code.co_names
