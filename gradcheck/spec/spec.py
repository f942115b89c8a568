"""A layer and the inputs to try it on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.layer import Size
from gradcheck.spec.dims import validate_sizes


@dataclass(frozen=True, eq=False)
class Spec:
    """A layer to audit. The CLI and pytest find a Spec wherever a module holds one."""

    forward: Any  # a function, a class or an instance
    backward: Callable[..., Any] | None = None
    _: KW_ONLY
    inputs: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, Size] = field(default_factory=dict)
    wrt: Sequence[str] | None = None
    rtol: float = 0.0
    framework: str | None = None
    reference: Callable[..., Any] | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Mapping):
            raise UsageError(
                f"inputs is a {type(self.inputs).__name__}. "
                'Map each argument name to its value: inputs={"x": floats("n")}.'
            )
        if not (isinstance(self.rtol, int | float) and 0 <= self.rtol < 1):
            raise UsageError(f"rtol={self.rtol!r} is no relative error. Give one in [0, 1).")
        if isinstance(self.wrt, str):
            object.__setattr__(self, "wrt", (self.wrt,))
        validate_sizes(self.sizes)
