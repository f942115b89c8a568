"""The data that all parts share, from the Spec that a user writes to a concrete Example."""
