"""A sample of the mutation test. `python -m tests.mutation.score` runs the whole."""

from collections import Counter

from tests.mutation.score import score, some_mutants
from tests.mutation.subjects import subjects


def test_no_mutant_that_differs_passes():
    tally = sum((score(s, some_mutants(s, 2, seed=1)) for s in list(subjects())[::32]), Counter())
    assert tally["declared"] > 4 and tally["unaided"] > 2
    assert tally["declared passed"] == tally["unaided passed"] == 0
