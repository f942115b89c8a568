import pytest

from tests.zoo.case import SETS, installed_frameworks, load
from tests.zoo.score import audited

CASES = [
    case
    for case_set in SETS
    for framework in installed_frameworks()
    for case in load(case_set, framework)
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_verdict_matches_the_label(case):
    report = audited(case)
    assert report.verdict == case.expected, f"{case.why}\n{report}"


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
