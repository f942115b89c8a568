"""Choosing examples, and shrinking those that fail."""
