"""Watching a program as it runs, to fill in a Spec for each hand-written gradient that it uses.

Nothing here imports NumPy, torch or JAX before the program does, since it may configure them first.
"""
