"""A run as JSON. docs/reports.md describes each field."""

from collections.abc import Mapping
from typing import Any

from gradcheck.model.codec import dumps, encode_example, encode_value, finite
from gradcheck.render import summary
from gradcheck.report import Diagnosis, Mismatch
from gradcheck.report.results import Result, Run

SCHEMA = 1


def render(run: Run) -> str:
    return dumps(
        {
            "schema": SCHEMA,
            "results": [_result(result) for result in run.worst_first],
            "errors": [{"name": name, "message": text} for name, text in run.errors.items()],
            "notes": summary.notes(run),
            "passed_over": places(run.passed_over),
            "interrupted": run.interrupted,
        }
    )


def places(reasons: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"path": path, "reason": why} for path, why in reasons.items()]


def _result(result: Result) -> dict[str, Any]:
    report = result.report
    return {
        "name": report.name,
        "verdict": report.verdict,
        "method": report.method,
        "error": finite(report.error),
        "sensitivity": finite(report.sensitivity),
        "reason": report.reason,
        "location": report.location,
        "path": report.path,
        "culprits": [
            {"name": c.name, "path": c.path, "location": c.location} for c in report.culprits
        ],
        "dependents": list(result.dependents),
        "outcome": result.outcome,
        "change": result.change,
        "remark": result.remark,
        "judged": report.judged,
        "judged_by": dict(report.judged_by),
        "set_aside": report.set_aside,
        "set_aside_for": dict(report.set_aside_for),
        "modes": dict(report.modes),
        "gradients": list(report.gradients),
        "scope": report.scope,
        "unreached": list(report.unreached),
        "notes": list(report.notes),
        "seed": report.seed,
        "counterexample": report.counterexample and encode_example(report.counterexample),
        "mismatch": report.mismatch and _mismatch(report.mismatch),
        "diagnosis": _diagnosis(report.diagnosis),
    }


def _mismatch(mismatch: Mismatch) -> dict[str, Any]:
    return {
        "input": mismatch.input,
        "index": None if mismatch.index is None else [int(i) for i in mismatch.index],
        "yours": encode_value(float(mismatch.yours)),
        "true": encode_value(float(mismatch.true)),
        "gradient": encode_value(mismatch.gradient),
        "true_gradient": encode_value(mismatch.true_gradient),
    }


def _diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "slip": diagnosis.slip,
        "passes_when": diagnosis.passes_when,
        "right": list(diagnosis.right),
        "nearest_passing": diagnosis.nearest_passing and encode_example(diagnosis.nearest_passing),
    }
