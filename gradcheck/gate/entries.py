"""What the baseline holds for one layer, and its form in JSON."""

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from gradcheck.engine.survey import Mark, StoredProbe
from gradcheck.gate.evidence import Evidence
from gradcheck.gate.extent import Extent
from gradcheck.model.codec import decode_example, encode_example, expect, finite, one_of, record
from gradcheck.model.example import Example
from gradcheck.report import FAULTS, STRONGEST_FIRST, WORST_FIRST, Verdict

REQUIRED = ("file", "verdict", "method", "error", "sensitivity", "cases")
OPTIONAL = {1: ("right",), 2: ("right", "evidence", "extent")}  # by format version
NAME_LISTS = ("modes", "gradients", "unreached")


@dataclass(frozen=True)
class Entry:
    """What the baseline holds for one layer. None stands for what was not recorded."""

    file: str  # from the baseline's folder; empty for a module outside it
    verdict: Verdict
    method: str
    error: float | None
    sensitivity: float | None
    cases: tuple[Example, ...] = ()  # every input at which it ever failed
    right: tuple[str, ...] = ()  # in a faulty layer, the inputs whose gradients were right
    evidence: Evidence | None = None
    extent: Extent | None = None  # of a fault

    @property
    def is_loose(self) -> bool:
        """Whether it lacks a part, and so lets some regressions through."""
        return self.evidence is None or (self.verdict in FAULTS and self.extent is None)


def encode(entry: Entry) -> dict[str, Any]:
    data: dict[str, Any] = {
        "file": entry.file,
        "verdict": entry.verdict,
        "method": entry.method,
        "error": finite(entry.error),
        "sensitivity": finite(entry.sensitivity),
        **({"right": list(entry.right)} if entry.right else {}),
        **({"evidence": asdict(entry.evidence)} if entry.evidence else {}),
        "cases": [encode_example(case) for case in entry.cases],
    }
    if entry.extent:  # a tuple is written on one line, which keeps a diff short
        probes = tuple(map(_encode_probe, entry.extent.probes))
        data["extent"] = {"numbers": entry.extent.numbers, "probes": probes}
    return data


def decode(data: Any, version: int) -> Entry:
    """Version 1 has no evidence and no extent, and so migrates to an entry without them."""
    given = record(data, "the entry", REQUIRED, OPTIONAL[version])
    return Entry(
        expect(given["file"], str, "file"),
        one_of(given["verdict"], WORST_FIRST),
        one_of(given["method"], STRONGEST_FIRST),
        None if given["error"] is None else _number(given["error"], "error"),
        None if given["sensitivity"] is None else _number(given["sensitivity"], "sensitivity"),
        tuple(map(decode_example, expect(given["cases"], list, "cases"))),
        _names(given.get("right", []), "right"),
        _evidence(given["evidence"]) if "evidence" in given else None,
        _extent(given["extent"]) if "extent" in given else None,
    )


def _encode_probe(probe: StoredProbe) -> dict[str, Any]:
    marks = {
        name: {"verdict": verdict, "error": finite(error), "checksums": checksums}
        for name, (verdict, error, checksums) in probe.marks.items()
    }
    return {"marks": marks, "example": encode_example(probe.example)}


def _extent(data: Any) -> Extent:
    given = record(data, "the extent", Extent._fields)
    return Extent(
        tuple(map(_probe, expect(given["probes"], list, "probes"))),
        tuple(_number(each, "a number") for each in expect(given["numbers"], list, "numbers")),
    )


def _probe(data: Any) -> StoredProbe:
    given = record(data, "a probe", ("marks", "example"))
    marks = {name: _mark(mark) for name, mark in expect(given["marks"], dict, "marks").items()}
    return StoredProbe(decode_example(given["example"]), marks)


def _mark(data: Any) -> Mark:
    given = record(data, "a mark", Mark._fields)
    checksums = expect(given["checksums"], list, "checksums")
    return Mark(
        one_of(given["verdict"], WORST_FIRST),
        _number(given["error"], "error"),
        tuple(_number(each, "a checksum", least=-math.inf) for each in checksums),
    )


def _evidence(data: Any) -> Evidence:
    given = record(data, "evidence", tuple(field.name for field in fields(Evidence)))
    values: dict[str, Any] = {
        key: _names(value, key) if key in NAME_LISTS else expect(value, int, key)
        for key, value in given.items()
    }
    evidence = Evidence(**values)
    if not 0 <= evidence.judged <= evidence.ran <= evidence.tried < 2**53:
        raise ValueError("the counts of examples contradict each other")
    return evidence


def _names(value: Any, what: str) -> tuple[str, ...]:
    return tuple(expect(name, str, "a name") for name in expect(value, list, what))


def _number(value: Any, what: str, least: float = 0) -> float:
    if not (type(value) in (int, float) and math.isfinite(value) and value >= least):
        raise ValueError(f"{what} is {value!r}, not a finite number{' from zero up' * (not least)}")
    return float(value)
