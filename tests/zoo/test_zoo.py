import pytest

from tests.engine.layers import unshrunk
from tests.zoo.case import SETS, installed_frameworks, load
from tests.zoo.score import audited

CASES = [
    case
    for case_set in SETS
    for framework in installed_frameworks()
    for case in load(case_set, framework)
]
DIAGNOSED = {case.name for case in CASES[::4]}  # shrinking and explaining take most of the time


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_verdict_matches_the_label(case):
    report = audited(case) if case.name in DIAGNOSED else unshrunk(case.spec)
    assert report.verdict == case.expected, f"{case.why}\n{report}"


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
