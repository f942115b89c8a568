"""Several calls of a JAX function within one trace, as a jitted step of training makes them."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import jax

from gradcheck.layers.jax.staging import Staged
from gradcheck.model.layer import Forwarded, Inputs, Refusal, Trainer, Upstreams

if TYPE_CHECKING:
    from gradcheck.layers.jax.layer import Arguments, JaxLayer


class JaxTrainer(Trainer):
    """Each backward is a program of its own, with all the calls of its step so far."""

    def __init__(self, layer: "JaxLayer") -> None:
        self.layer = layer
        self.forwards: list[Arguments] = []
        self.backwards: list[Upstreams] = []
        self.frozen: Collection[str] = ()

    def begin_step(self, updates: bool, frozen: Collection[str]) -> None:
        self.forwards, self.backwards, self.frozen = [], [], frozen

    def forward(self, inputs: Inputs) -> Forwarded:
        arguments = self.layer.arguments(inputs)
        with arguments.settings():
            program = arguments.program()
            # A compilation is dear. Only a rule can keep state, or be told what is frozen.
            if program and ("symbolic_zeros=True" if self.frozen else "custom_") not in program:
                raise Refusal
            self.forwards.append(arguments)
            return Forwarded(arguments.outputs())

    def backward(self, upstream: Upstreams, is_last: bool) -> Mapping[str, Any]:
        first = self.forwards[0]
        self.backwards.append(upstream)
        if len(self.forwards) == len(self.backwards) == 1 and not self.frozen:
            return first.pull(upstream[0])[1]
        fixed, wanted = [], []
        for each in self.forwards:
            wanted.append({k: x for k, x in each.wanted.items() if k not in self.frozen})
            fixed.append(each.fixed | {k: x for k, x in each.wanted.items() if k in self.frozen})
        with first.settings():
            arguments = dict(enumerate(fixed)), wanted, self.backwards
            return Staged(self._calls, *arguments).native(*arguments)  # type: ignore[no-any-return,arg-type]

    def _calls(self, fixed: Any, wanted: list[Inputs], backwards: list[Upstreams]) -> Any:
        def forward(index: int) -> Any:
            static = self.forwards[index].static
            return jax.vjp(
                lambda x: self.layer.call({**static, **fixed[index], **x}), wanted[index]
            )[1]

        pullbacks = [forward(index) for index in range(len(wanted))]
        for upstream in backwards:
            parts = [pullbacks[i](list(upstream[i]))[0] for i in sorted(upstream, reverse=True)]
        return {name: sum(part[name] for part in parts) for name in parts[0]}
