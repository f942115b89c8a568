"""What a worker does with one layer."""

from collections.abc import Sequence
from dataclasses import replace

# Loaded once here, and not again in every fork.
import gradcheck.engine.auditing
import gradcheck.infer  # noqa: F401
from gradcheck.discover import Config, Found
from gradcheck.model.codec import decode_example, encode_example
from gradcheck.model.example import Example
from gradcheck.pipeline import audit_spec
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
