"""A torch code as a layer: autograd is its backward."""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian

from gradcheck.errors import UsageError
from gradcheck.layers.binding import Binding
from gradcheck.layers.torch.modules import Modules
from gradcheck.layers.torch.run import Autograd, Run
from gradcheck.layers.torch.sparse import Pattern
from gradcheck.layers.torch.tensors import float_outputs, to_array
from gradcheck.layers.torch.training import TorchTrainer
from gradcheck.model.layer import (
    Array,
    BrokenContract,
    Contract,
    Inputs,
    Layer,
    Pullback,
    Refusal,
    Trainer,
    split_upstream,
)
from gradcheck.model.problem import Derivative
from gradcheck.model.running import remark
from gradcheck.model.trees import rebuild

# How autograd says that a backward broke its contract.
BREACHES = ("returned an invalid gradient", "incorrect number of gradients", "different than None")
ABOUT_MODE = re.compile("train|eval|inference")
COMPILED_FOR_ONE_BACKWARD = "donated buffers"

Forward: TypeAlias = Callable[[], list[Tensor]]


class TorchLayer(Layer):
    """Runs torch code on tensors made from the engine's arrays, and asks autograd for gradients."""

    takes_none = True

    def __init__(
        self,
        binding: Binding,
        device: torch.device,
        devices: Mapping[str, torch.device],
        patterns: Mapping[str, Pattern],
    ) -> None:
        self.binding, self.device = binding, device
        self.devices = devices  # of the inputs that were given as tensors
        self.patterns = patterns  # of the sparse ones, whose stored values are the engine's input
        self.is_gradient = False
        self.autograd = Autograd()
        code = binding.code
        self.modules = Modules(binding, device) if code.has_modes else None
        if self.modules is None:
            self._arrange = code.forward.arrangement("forward", list(binding.tree), gapless=True)
        else:
            self._arrange = self.modules.arrange

    @property
    def contract(self) -> Contract:
        return Contract(
            "torch",
            has_steps=True,
            has_updates=self.binding.training is not False,
            has_graphs=True,
            sees_frozen=True,
            takes_any_loss=True,
            allocates=True,
            usual_dtype="float32",
        )

    def trainer(self) -> Trainer:
        return TorchTrainer(self)

    def parameters(self, inputs: Inputs) -> dict[str, Array]:
        held = (
            self.modules.parameters(self._with_sparse(self.tensors(inputs).values))
            if self.modules
            else {}
        )
        return {name: to_array(tensor).copy() for name, tensor in held.items()}

    def gradient(self) -> Layer:
        self._refuse_sparse(Derivative.SECOND_ORDER, but=torch.sparse_coo)
        twin = copy.copy(self)
        twin.is_gradient = True
        return twin

    def run(self, inputs: Inputs) -> tuple[list[Any], Pullback]:
        return self._run(inputs, lambda run: self._bind(run, run.values))

    def run_batched(self, inputs: Inputs, axes: Mapping[str, int]) -> tuple[list[Any], Pullback]:
        def bind(run: Run) -> Forward:
            def member(moved: dict[str, Tensor]) -> list[Tensor]:
                return list(float_outputs(self.call(run.values | moved)())[0].values())

            batched = torch.vmap(member, in_dims=(dict(axes),), randomness="same")
            return lambda: _differentiable(batched({name: run.values[name] for name in axes}))

        self._refuse_sparse(Derivative.VMAP)
        with self._refusable(Derivative.VMAP):
            return self._run(inputs, bind)

    def push(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        self._refuse_sparse(Derivative.FORWARD)
        run = self.tensors(inputs)
        moves = {name: run.tensor(v, run.values[name].device) for name, v in tangents.items()}
        with forward_ad.dual_level(), self._refusable(Derivative.FORWARD):
            with run.running():
                duals = {k: forward_ad.make_dual(run.values[k], v) for k, v in moves.items()}  # type: ignore[no-untyped-call]
            forward = self._bind(run, run.values | duals)
            with run.running():
                pairs = map(forward_ad.unpack_dual, forward())
                pushed = [torch.zeros_like(y) if dy is None else dy for y, dy in pairs]
            return [run.array(tangent) for tangent in pushed]

    def pull_batched(self, inputs: Inputs, dy: Sequence[Array]) -> Mapping[str, Any]:
        self._refuse_sparse(Derivative.BATCHED_GRADIENTS)
        _, pullback = self._run(inputs, lambda run: self._bind(run, run.values), is_batched=True)
        return pullback(dy)

    def push_batched(self, inputs: Inputs, tangents: Inputs) -> list[Any]:
        """The Jacobian by the weights of the tangents is torch's public way to batch them."""
        run = self.tensors(inputs)
        moves = {name: run.tensor(v, run.values[name].device) for name, v in tangents.items()}

        def forward(weights: Tensor) -> tuple[Tensor, ...]:
            moved = {
                k: run.values[k] + sum(map(torch.mul, weights.to(v.device, v.dtype.to_real()), v))
                for k, v in moves.items()
            }
            return tuple(self._bind(run, run.values | moved)())

        size = len(next(iter(moves.values())))
        with self._refusable(Derivative.FORWARD), run.running():
            columns = jacobian(forward, torch.zeros(size), vectorize=True, strategy="forward-mode")  # type: ignore[no-untyped-call]
        return [run.array(each.movedim(-1, 0)) for each in columns]

    def tensors(self, inputs: Inputs, frozen: Collection[str] = ()) -> Run:
        parameters = self.parameter_names(inputs)
        return Run(self.binding, self.device, self.devices, inputs, parameters, frozen)

    def parameter_names(self, inputs: Inputs) -> list[str]:
        """Of those inputs that a module has been seen to hold."""
        return [name for name in inputs if name in self.modules.names] if self.modules else []

    def call(self, values: Inputs, module: nn.Module | None = None) -> Callable[[], Any]:
        """The user's forward with its arguments, on this module or else on a new one."""
        values = self._with_sparse(values)
        if self.modules and module is None:
            module = self.modules.copy(values)
        if self.modules and self.modules.note:
            remark(self.modules.note)
        args, kwargs = self._arrange(rebuild(self.binding.tree, "", values))
        call = partial(self.binding.code.original if module is None else module, *args, **kwargs)
        if self.binding.autocast is None:
            return call
        return torch.autocast(self.device.type, getattr(torch, self.binding.autocast))(call)  # type: ignore[no-any-return]

    @contextmanager
    def naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, AssertionError) as failure:
            text, is_eval = str(failure), self.binding.training is False
            if any(breach in text for breach in BREACHES):
                raise BrokenContract(text) from None
            if is_eval and (type(failure) is not RuntimeError or ABOUT_MODE.search(text)):
                raise Refusal from failure
            if COMPILED_FOR_ONE_BACKWARD in text:
                raise Refusal from failure
            raise

    def _refuse_sparse(self, kind: Derivative, but: torch.layout | None = None) -> None:
        """torch cannot carry these derivatives to the stored values, and the layer is blameless."""
        for name, pattern in self.patterns.items():
            if name not in self.binding.constants and pattern.layout is not but:
                if kind in self.binding.code.rules:  # so it was not asked for
                    raise Refusal
                raise UsageError(
                    f"The mode {str(kind)!r} cannot differentiate {name}, of layout "
                    f"{pattern.layout}. Leave that check out, or that input with wrt=."
                )

    def _with_sparse(self, values: Inputs) -> Inputs:
        return {**values, **{k: pattern.filled(values[k]) for k, pattern in self.patterns.items()}}

    def _run(
        self, inputs: Inputs, bind: Callable[[Run], Forward], is_batched: bool = False
    ) -> tuple[list[Any], Pullback]:
        run = self.tensors(inputs)
        forward, options = bind(run), {"is_grads_batched": True} if is_batched else {}
        with run.running():
            outputs = forward()

        def pullback(dy: Sequence[Any]) -> Mapping[str, Any]:
            used = [(y, part) for y, part in zip(outputs, dy) if part is not None]
            upstream = [run.tensor(part, y.device) for y, part in used]
            arguments = [(inputs[name], tensor) for name, tensor in run.values.items()]
            arguments += [(part, tensor) for (_, part), tensor in zip(used, upstream)]
            with self.naming_failures(), run.showing_writes(arguments), run.running():
                watched = list(run.watched.values())
                gradients = self.autograd.gradients(
                    [y for y, _ in used], upstream, watched, **options
                )
            return dict(zip(run.watched, map(run.array, gradients)))

        return [run.array(y) for y in outputs], pullback

    def _bind(self, run: Run, values: Inputs) -> Forward:
        values, upstream = split_upstream(values) if self.is_gradient else (values, [])
        call = self.call(values)
        if not self.is_gradient:
            return lambda: _differentiable(call())

        def backward() -> list[Tensor]:
            wanted = {name: each for name, each in run.watched.items() if name in values}
            gradients = self.autograd.gradients(
                _differentiable(call()), upstream, list(wanted.values()), create_graph=True
            )
            return [
                torch.zeros_like(values[k]) if g is None else g for k, g in zip(wanted, gradients)
            ]

        return backward

    @contextmanager
    def _refusable(self, rule: Derivative) -> Iterator[None]:
        """A Function may define a rule only to say that it has none."""
        try:
            yield
        except NotImplementedError as failure:
            if rule in self.binding.code.rules:
                raise Refusal from failure
            raise


def _differentiable(returned: Any) -> list[Tensor]:
    """Like torch's own checker, leave out statistics that are marked as not differentiable."""
    floats, count = float_outputs(returned)
    kept = {place: y for place, y in floats.items() if y.requires_grad} or floats
    for place in sorted(floats.keys() - kept.keys()):
        remark(f"Output {place} of {count} was not checked, as it does not require grad.")
    return list(kept.values())
