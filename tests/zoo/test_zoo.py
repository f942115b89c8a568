import pytest

from gradcheck.engine import auditing
from tests.engine.layers import unshrunk
from tests.zoo.case import SETS, installed_frameworks, load
from tests.zoo.score import audited

CASES = [
    case
    for case_set in SETS
    for framework in installed_frameworks()
    for case in load(case_set, framework)
]
DIAGNOSED = {case.name for case in CASES[::4]}  # real sizes and shrinking take most of the time


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_verdict_matches_the_label(case, monkeypatch):
    if case.name not in DIAGNOSED:
        monkeypatch.setattr(auditing, "long_examples", lambda *_: ())
    report = audited(case) if case.name in DIAGNOSED else unshrunk(case.spec)
    assert report.verdict == case.expected, f"{case.why}\n{report}"


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
