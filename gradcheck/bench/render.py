"""Benchmarks as tables, as JSON, and as a plot."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import Any

from gradcheck.bench.comparison import Change
from gradcheck.bench.results import FITTED_SIZES, OURS, Growth, Race, Timing, Timings
from gradcheck.report.text import packed
from gradcheck.report.values import one_line

OUTCOMES = {True: "met", False: "MISSED", None: "not run"}


def as_text(run: Timings, machine: Mapping[str, str], changes: Sequence[Change]) -> str:
    races = [result for result in run.results if isinstance(result, Race)]
    sections = [
        _race_table(races),
        *(_growth_table(result) for result in run.results if isinstance(result, Growth)),
        _change_table(changes),
        "\n".join(one_line(f"NOT TIMED  {name}: {why}") for name, why in run.failures.items()),
        "\n".join(["Fastest CPU time, one thread.", *packed(map(" ".join, machine.items()))]),
    ]
    return "\n\n".join(filter(None, sections))


def as_json(run: Timings, machine: Mapping[str, str], changes: Sequence[Change]) -> str:
    document = {
        "schema": 1,
        "machine": machine,
        "yardstick": run.yardstick,
        "results": [asdict(result) | _derived(result) for result in run.results],
        "failures": run.failures,
        "errors": run.errors,
        "changes": list(map(asdict, changes)),
    }
    return json.dumps(document, indent=1)


def plot(run: Timings, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, max(5, 0.28 * len(run.results))), layout="constrained")
    panel = figure.subplots()
    for row, result in enumerate(run.results):
        if isinstance(result, Race):
            _draw_race(panel, result)
        else:
            _draw_growth(panel, result, colour=f"C{row}")
    lines = {str(line.get_label()): line for line in panel.lines}
    legend = figure.legend(lines.values(), lines.keys(), loc="outside right upper")
    for label in legend.get_texts():
        label.set_parse_math(False)  # users' names stay plain text
    panel.grid(alpha=0.3)
    figure.savefig(path)


def duration(seconds: float) -> str:
    unit, scale = next(((u, s) for u, s in (("s", 1), ("ms", 1e-3)) if seconds >= s), ("us", 1e-6))
    return f"{_rounded(seconds / scale)} {unit}"


def _rounded(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def _derived(result: Timing) -> dict[str, Any]:
    if isinstance(result, Race):
        return {"speedup": {peer: result.speedup(peer) for peer in result.peers}, "met": result.met}
    return {
        "ratio": result.ratios,
        "forward_exponent": result.exponent(result.forward),
        "backward_exponent": result.exponent(result.backward),
        "backward_outgrows": result.backward_outgrows,
    }


def _race_table(races: Sequence[Race]) -> str:
    rows = [row for race in races for row in _race_rows(race)]
    table = _table(("job, and its peers", "time", "our speed-up", "target", ""), rows, "<>>><")
    outcomes = [race.met for race in races if race.met is not None]
    return f"{table}\n\n{sum(outcomes)} of {len(outcomes)} targets met." if outcomes else table


def _race_rows(race: Race) -> Iterator[tuple[str, ...]]:
    """Our row, then one for each peer, the target's first."""
    cells = {p: [duration(race.seconds[p]), f"{_rounded(race.speedup(p))}x"] for p in race.peers}
    if target := race.target:
        measured = cells.pop(target.peer, ["", ""])
        label = f"{target.peer}, net" if target.less else target.peer
        cells = {label: [*measured, f"{target.speedup:g}x", OUTCOMES[race.met]], **cells}
    yield race.name, duration(race.seconds[OURS])
    for peer, figures in cells.items():
        yield f"  {peer}", *figures


def _growth_table(growth: Growth) -> str:
    measured = zip(growth.sizes, growth.forward, growth.backward, growth.ratios)
    rows = [[f"{n:,}", duration(f), duration(b), f"{_rounded(r)}x"] for n, f, b, r in measured]
    exponents = [growth.exponent(growth.forward), growth.exponent(growth.backward)]
    rows.append(["growth", *("-" if k is None else f"n^{k:.1f}" for k in exponents)])
    table = _table(("inputs", "forward", "backward", "ratio"), rows[-FITTED_SIZES - 1 :], ">>>>")
    warning = "  THE BACKWARD GROWS FASTER THAN THE FORWARD" * growth.backward_outgrows
    return f"{one_line(growth.name)}{warning}\n{table}"


def _change_table(changes: Sequence[Change]) -> str:
    rows = [
        (one_line(c.name), c.part, f"{c.factor - 1:+.0%}", "SLOWER" * c.too_slow) for c in changes
    ]
    return _table(("against the saved run", "", "time", ""), rows, "<<><")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], alignments: str) -> str:
    widths = [max(map(len, column)) for column in zip_longest(header, *rows, fillvalue="")]
    lines = (
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths))
        for row in (header, *rows)
    )
    return "\n".join(map(str.rstrip, lines)) if rows else ""


def _draw_race(panel: Any, race: Race) -> None:
    for contender, seconds in race.seconds.items():
        style = {OURS: "C3o", "torch": "C0s", "jax": "C2^"}.get(contender.split()[0], "C7x")
        panel.semilogx(seconds, race.name, style, label=contender)
    panel.set(xlabel="seconds")
    panel.yaxis.set_inverted(True)


def _draw_growth(panel: Any, growth: Growth, colour: str) -> None:
    for part, seconds, style in (
        ("forward", growth.forward, ":"),
        ("backward", growth.backward, "-"),
    ):
        label = f" {one_line(growth.name)} {part}"  # a leading underscore would hide it
        panel.loglog(growth.sizes, seconds, f"{colour}.{style}", label=label)
    panel.set(xlabel="inputs", ylabel="seconds")
