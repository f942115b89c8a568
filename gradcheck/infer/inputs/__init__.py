"""Guessing the inputs that a forward runs on, in any array library."""
