"""A use of a layer, as the calls that a person would type."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.model.example import Example, name_of
from gradcheck.model.training import CALLS, Loss, Step, Trial, Use, use_of

TRIALS = {
    Trial.REPEATED: "# many times over",
    Trial.RESEEDED: "# with another seed between the two",
    Trial.FILLED: "# with NaN in whatever empty() allocates",
}
TORCH_LOSSES = {
    Loss.WEIGHTED: "({y} * {dy}).sum()",
    Loss.SUM: "{y}.sum()",
    Loss.ZERO: "(0 * {y}).sum()",
    Loss.UNDEFINED: "torch._C._functions.UndefinedGrad()({y}).sum()",
}


def calls(example: Example | None) -> list[str]:
    """Empty for a fault that needs no special use."""
    if example is None or CALLS not in example.inputs:
        return []
    use, library = use_of(example)
    names = iter(_names(use))
    lines: list[str] = []
    for step in use.steps:
        lines += _step(step, list(itertools.islice(names, len(step.examples))), library)
    return [*lines, TRIALS[use.trial]] if use.trial in TRIALS else lines


def with_all_values(example: Example) -> Example:
    """The example with the values that its later calls name, in place of the calls."""
    if CALLS not in example.inputs:
        return example
    use, _ = use_of(example)
    values: dict[str, Any] = {}
    losses = (step.loss for step in use.steps for _ in step.examples)
    for each, names, loss in zip(use.examples, _names(use), losses):
        values |= {names[name]: value for name, value in each.inputs.items()}
        if loss is Loss.WEIGHTED:
            dy = names["<dy>"]
            values |= {f"{dy}[{i}]" if each.dy[1:] else dy: part for i, part in enumerate(each.dy)}
    return replace(example, inputs=values)


def _names(use: Use) -> list[dict[str, str]]:
    """What each forward calls its values. One that is new gets the forward's number."""
    found: list[dict[str, str]] = []
    examples = list(use.examples)
    for count, (example, last) in enumerate(zip(examples, [examples[0], *examples])):
        suffix = f"_{count + 1}" if count else ""
        names = {f"<{name}>": name + suffix for name in ("y", "dy", "vjp")}
        for name, value in example.inputs.items():
            is_old = count and _is_same(value, last.inputs.get(name))
            names[name] = found[-1][name] if is_old else name + suffix
        found.append(names)
    return found


def _is_same(value: Any, other: Any) -> bool:
    if isinstance(value, np.ndarray):
        return np.array_equal(value, other)
    return name_of(value) == name_of(other)


def _step(step: Step, names: Sequence[dict[str, str]], library: str) -> Iterator[str]:
    first, parameters = names[0], step.examples[0].parameters
    if step.updates:
        for name in (name for name in parameters if first[name] != name):
            yield f"layer.{name}{'.data' * (library == 'torch')}[...] = {first[name]}"
        if not parameters:
            yield "# new values go into the old arrays, in place"
    for name in step.frozen:
        held = [f"layer.{name}"] if name in parameters else [each[name] for each in names]
        if library == "torch":
            yield from (f"{each}.requires_grad_(False)" for each in dict.fromkeys(held))
        else:
            yield f"# {name} is not differentiated"
    for example, own in zip(step.examples, names):
        arrays = (k for k, v in example.inputs.items() if hasattr(v, "shape"))
        arguments = ", ".join(own[name] for name in arrays if name not in parameters)
        yield {
            "torch": f"{own['<y>']} = layer({arguments})",
            "jax": f"{own['<y>']}, {own['<vjp>']} = jax.vjp(layer, {arguments})",
        }.get(library, f"{own['<y>']} = forward({arguments})")
    for count, added in enumerate(step.backwards, 1):
        is_last = count == len(step.backwards)
        yield _backward([names[index] for index in added], step.loss, library, is_last)


def _backward(added: Sequence[dict[str, str]], loss: Loss, library: str, is_last: bool) -> str:
    if library == "jax":
        return ", ".join(f"{names['<vjp>']}({names['<dy>']})" for names in reversed(added))
    if library != "torch":
        return f"backward({added[0]['<dy>']})"
    retain = [] if is_last else ["retain_graph=True"]
    if loss is Loss.WEIGHTED and len(added) == 1:
        return f"{added[0]['<y>']}.backward({', '.join([added[0]['<dy>'], *retain])})"
    total = " + ".join(TORCH_LOSSES[loss].format(y=n["<y>"], dy=n["<dy>"]) for n in added)
    return f"{f'({total})' if added[1:] else total}.backward({''.join(retain)})"
