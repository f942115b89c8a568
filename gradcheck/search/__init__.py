"""Choosing examples for a problem, and shrinking those that fail."""
