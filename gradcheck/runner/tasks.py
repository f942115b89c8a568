"""What a worker does with one layer."""

from collections.abc import Sequence
from dataclasses import replace

import gradcheck.engine.auditing  # noqa: F401 - loaded once here, and not again in every fork
from gradcheck.codec import decode_example, encode_example
from gradcheck.discover import Config, Found
from gradcheck.engine import audit_spec
from gradcheck.example import Example
from gradcheck.report import Report


def audit_layer(
    found: Found, *, config: Config, seed: int, max_examples: int, replay: Sequence[Example]
) -> Report:
    report = audit_spec(
        config.apply(found.spec), seed=seed, max_examples=max_examples, replay=replay
    )
    nearest_passing = _portable(report.diagnosis.nearest_passing)
    return replace(
        report,
        name=found.name,
        counterexample=_portable(report.counterexample),
        diagnosis=replace(report.diagnosis, nearest_passing=nearest_passing),
    )


def _portable(example: Example | None) -> Example | None:
    """Hyperparameters may be users' objects, which the parent must not unpickle."""
    return example and decode_example(encode_example(example))
