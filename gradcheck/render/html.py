"""A run as one page that loads nothing and runs no script."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.render import summary
from gradcheck.report import Mismatch, text
from gradcheck.report.results import Result, Run
from gradcheck.report.values import one_line, printable, told_apart

POLICY = "default-src 'none'; style-src 'unsafe-inline'"
MOST_CELLS = 48  # along each side of a map; beyond that, a cell stands for a block of entries
ROUNDING = 1e-14
SHADES = 5  # each a hundred times nearer to right than the last; page.css has their colours


def render(run: Run) -> str:
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("meta", content=POLICY, **{"http-equiv": "Content-Security-Policy"}),
        _tag("title", "gradcheck"),
        _tag("style", files("gradcheck.render").joinpath("page.css").read_text("utf-8")),
    )
    results = run.worst_first
    body = _tag(
        "body",
        _tag("h1", "gradcheck"),
        *(_tag("p", printable(line)) for line in (summary.tally(run), *summary.notes(run))),
        _table(results),
        *(_error(name, message) for name, message in run.errors.items()),
        *(_section(number, result) for number, result in enumerate(results)),
    )
    page = ElementTree.tostring(_tag("html", head, body, lang="en"), "us-ascii", method="html")
    return f"<!DOCTYPE html>\n{page.decode()}"


def _tag(tag: str, /, *content: Element | str, kind: str = "", **attributes: str) -> Element:
    """Text only ever enters the page through here, so the serialiser escapes all of it."""
    element = Element(tag, attributes | ({"class": kind} if kind else {}))
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend([part for part in content if isinstance(part, Element)])
    return element


def _table(results: list[Result]) -> Element:
    rows = [_tag("tr", *(_tag("th", column) for column in summary.COLUMNS))]
    for number, result in enumerate(results):
        verdict, *figures, name = summary.cells(result)
        link = _tag("a", name, href=f"#layer-{number}")
        cells = [*(_tag("td", figure) for figure in figures), _tag("td", link)]
        rows.append(_tag("tr", _tag("td", verdict, kind=result.outcome), *cells))
    return _tag("table", *rows, kind="summary")


def _error(name: str, message: str) -> Element:
    title = _tag("h2", _tag("span", "not loaded", kind="failed"), _tag("code", one_line(name)))
    return _tag("section", title, _tag("p", printable(message)))


def _section(number: int, result: Result) -> Element:
    report = result.report
    verdict = _tag("span", report.verdict, kind=result.outcome)
    rows = [text.Row("defined at", [one_line(":".join(filter(None, text.place(report))))])]
    facts = [
        element
        for label, items, *_ in (*rows, *text.facts(report), *summary.context(result))
        if any(items)
        for element in (_tag("dt", label), _tag("dd", *(_tag("span", item) for item in items)))
    ]
    return _tag(
        "section",
        _tag("h2", verdict, _tag("code", one_line(report.name))),
        _tag("p", text.finding(report)),
        _tag("dl", *facts),
        *(_error_map(report.mismatch) if report.mismatch else ()),
        *(_tag("pre", printable(note)) for note in report.notes),
        id=f"layer-{number}",
    )


def _error_map(mismatch: Mismatch) -> Iterator[Element]:
    """The gradient as a grid, its last axis across, shaded by the error of each entry."""
    if mismatch.gradient is None or mismatch.true_gradient is None or not mismatch.gradient.size:
        return
    yours, true = mismatch.gradient.astype(float), mismatch.true_gradient.astype(float)
    errors, shades = _shaded(yours, true)
    name = one_line(f"d{mismatch.input}")
    grid = np.arange(yours.size).reshape(-1, yours.shape[-1] if yours.ndim else 1)

    def cell(block: list[int]) -> Element:
        entry = max(block, key=lambda entry: np.nan_to_num(errors.flat[entry], nan=-1))
        index = [int(i) for i in np.unravel_index(entry, yours.shape)]
        mine, truth = told_apart(yours.flat[entry], true.flat[entry])
        shade = "unknown" if np.isnan(shades.flat[entry]) else f"shade-{int(shades.flat[entry])}"
        return _tag("td", kind=shade, title=f"{name}{index or ''}: yours {mine}, true {truth}")

    rows = [
        _tag("tr", *(cell(block.ravel().tolist()) for block in _split(band, axis=1)))
        for band in _split(grid, axis=0)
    ]
    caption = f"{name} {yours.shape}, its last axis across. Darker is further off; pale is right."
    yield _tag("figure", _tag("table", *rows, kind="map"), _tag("figcaption", caption))


def _shaded(yours: Array, true: Array) -> tuple[Array, Array]:
    """Each entry's error, and its shade against the worst. Both are NaN where the truth is."""
    with np.errstate(all="ignore"):
        size = np.max(np.abs(true), where=np.isfinite(true), initial=0)
        errors = np.where(np.isfinite(yours), np.abs(yours - true), np.maximum(size, 1))
        errors = np.where(errors <= ROUNDING * size, 0, errors)
        worst = np.max(errors, where=np.isfinite(errors), initial=0) or 1
        return errors, np.clip(np.floor(-np.log10(errors / worst) / 2), 0, SHADES)


def _split(grid: Array, axis: int) -> list[Array]:
    return np.array_split(grid, min(grid.shape[axis], MOST_CELLS), axis)
