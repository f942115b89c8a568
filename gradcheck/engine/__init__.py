"""From a Spec to its Report: examples are searched, judged, shrunk and explained."""

from gradcheck.engine.entry import audit_spec, check_spec, replay_spec

__all__ = ["audit_spec", "check_spec", "replay_spec"]
