"""Choosing examples for a Spec, and shrinking those that fail."""

from gradcheck.search.entry import audit_spec, check_spec, replay_spec

__all__ = ["audit_spec", "check_spec", "replay_spec"]
