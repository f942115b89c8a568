"""Gradient flow as a chart for the terminal, as JSON, and as a plot."""

import json
import math
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from textwrap import fill

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.reference.flow import DECADES, Flow, Twins, trend
from gradcheck.report.text import WIDTH

ROWS = 11
BAR_WIDTH = 14


def chart(twins: Twins, flow: Flow) -> str:
    """A row for each of a few layers, from the output down, as the gradient travels."""
    layers = sorted({twins.depth * row // (ROWS - 1) for row in range(ROWS)}, reverse=True)
    both = np.concatenate([flow.plain, flow.residual])
    finite = both[np.isfinite(both)]
    span = (min(finite.min(), -DECADES), max(finite.max(), DECADES))
    table = [("layer", "plain", "", "residual", "", "shortcut", "branch")] + [
        (
            str(l),
            *(magnitude(flow.plain[l]), _bar(flow.plain[l], *span)),
            *(magnitude(flow.residual[l]), _bar(flow.residual[l], *span)),
            *(magnitude(flow.shortcut[l]), magnitude(flow.branch[l])),
        )
        for l in layers
    ]
    widths = [max(map(len, column)) for column in zip(*table)]
    rows = ["  ".join(map(str.rjust, row, widths)) for row in table]
    key = "Sizes are |dloss/dx[l]|. Bars are logarithmic: '-' is below 1, and '+' above."
    findings = [_finding("plain", flow.plain), _finding("residual", flow.residual)]
    title, *findings = (fill(line, WIDTH) for line in (_title(twins), *findings))
    return "\n".join([title, "", *rows, "", key, "", *findings])


def as_json(twins: Twins, flow: Flow) -> str:
    terms = {"log10_shortcut": _listed(flow.shortcut), "log10_branch": _listed(flow.branch)}
    results = [
        {"name": name, "trend": trend(sizes), "log10_size": _listed(sizes), **more}
        for name, sizes, more in [("plain", flow.plain, {}), ("residual", flow.residual, terms)]
    ]
    return json.dumps({"schema": 1, **asdict(twins), "results": results})


def plot(twins: Twins, flow: Flow, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), dpi=120, layout="constrained")
    figure.suptitle(_title(twins))
    both, split = figure.subplots(1, 2)
    both.plot(flow.plain, "C3", label=f"plain: {trend(flow.plain)}")
    both.plot(flow.residual, "C0", label=f"residual: {trend(flow.residual)}")
    split.plot(flow.residual, "C0", label="residual")
    split.plot(flow.shortcut, "C2--", label="shortcut term")
    split.plot(flow.branch, "C1:", label="branch term")
    for panel, title in [(both, "Plain against residual"), (split, "The two terms of R2")]:
        panel.set(title=title, xlabel="layer $l$", ylabel=r"$\log_{10}\,|d\,loss/dx_l|$")
        panel.locator_params(axis="x", integer=True)
        panel.grid(alpha=0.3)
        panel.legend()
    figure.savefig(path)


def magnitude(log10: float) -> str:
    """Such as 3.1e-642, which no float can hold."""
    if abs(log10) < 3 or log10 == -math.inf:
        return f"{10**log10:.3g}"
    return f"{Decimal(10) ** Decimal(log10):.1e}"


def _title(twins: Twins) -> str:
    layers = f"{twins.depth:,} {twins.activation} layer{'s' * (twins.depth != 1)}"
    norm = ", with batch normalisation" * twins.batch_norm
    return f"Gradient flow through {layers} of width {twins.width}, gain {twins.gain:g}{norm}"


def _finding(name: str, sizes: Array) -> str:
    if sizes[0] == -math.inf:
        dead = np.flatnonzero(np.isinf(sizes))[-1]
        return f"{name}: the gradient vanishes. Every path is dead from layer {dead} down."
    factor = 10 ** (sizes[0] / (len(sizes) - 1))
    return (
        f"{name}: the gradient {trend(sizes)}. It is {magnitude(sizes[0])} at the input, "
        f"x{factor:.5g} a layer."
    )


def _bar(log10: float, low: float, high: float) -> str:
    """From the mark at size 1 out to this size, on a scale from `low` to `high`."""
    one, end = map(int, np.interp([0, log10], [low, high], [0, BAR_WIDTH - 1]).round())
    return ("-" * (one - end)).rjust(one) + "|" + ("+" * (end - one)).ljust(BAR_WIDTH - 1 - one)


def _listed(sizes: Array) -> list[float | None]:
    """JSON has no -inf, so a gradient of exactly zero is null."""
    return [size if math.isfinite(size) else None for size in sizes.tolist()]
