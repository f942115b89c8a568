"""Searching one problem for a fault."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gradcheck.diagnose import explain
from gradcheck.diagnose.survey import Survey
from gradcheck.engine.stored import judge_stored
from gradcheck.engine.tally import Tally
from gradcheck.example import Example
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.trial import Stopped
from gradcheck.layer import Problem
from gradcheck.oracle.screen import Screen
from gradcheck.report import Report
from gradcheck.search.building import Builder, Recipe
from gradcheck.search.limits import AFFORDABLE, CHEAP, elements
from gradcheck.search.plan import Plan
from gradcheck.search.shrink import Shrinker

ATTEMPTS = 4  # times the budget, when examples fall outside the forward's domain
UNSCREENED = 12  # one small example in this many goes straight to mpmath
COSTLY_ELEMENTS = 2000  # once mpmath has had to judge more, later examples are kept smaller
UNSCREENED_ELEMENTS = 300  # for layers that mpmath must judge, perhaps in cubic time


def audit_problem(
    problem: Problem,
    landmarks: Sequence[float],
    seed: int,
    max_examples: int,
    replay: Sequence[Example],
    screen: bool,
) -> Report:
    judge, builder = Judge(problem), Builder(problem, landmarks)
    tally = Tally(judge)
    for stored in replay:
        tally.add(judge_stored(stored, judge, builder))
    if tally.fault and tally.fault.verdict == "wrong":
        return tally.explained()
    replayed_fault, plan = tally.fault, Plan(builder, max_examples, seed)
    in_domain = 0
    for recipe in itertools.islice(plan, ATTEMPTS * max_examples):
        judgement = _judge(recipe, builder, tally, screen)
        tally.add(judgement)
        if judgement.is_fault or _is_past_the_screen(judgement, judge):
            builder.elements = UNSCREENED_ELEMENTS
        in_domain += judgement.trial is not None or judgement.verdict != "inconclusive"
        # A lesser fault does not end the search, since it may hide a wrong formula.
        if in_domain == max_examples or judgement.verdict == "wrong":
            break
    if tally.fault is None or tally.fault is replayed_fault:
        return tally.explained()
    smallest = Shrinker(judge, builder, tally.fault).shrink()
    if smallest.method == Screen.name and elements(smallest.example) <= AFFORDABLE:
        # Only an `unsafe` comes by the screen, which found its values right. mpmath says so too.
        confirmed = judge(smallest.example, screen=False)
        smallest = confirmed if confirmed.verdict == smallest.verdict else smallest
    survey = Survey(judge, builder, plan.options, _examples(plan, builder), tally.fault)
    return explain(tally.report(), judge, [smallest, tally.fault], survey)


def _judge(recipe: Recipe, builder: Builder, tally: Tally, screen: bool) -> Judgement:
    try:
        example = builder.build(recipe)
    except Stopped as stop:
        return Judgement.of(stop)
    by_mpmath = tally.judged_by["mpmath"]
    is_due = by_mpmath * UNSCREENED <= tally.judged_by.total()
    is_cheap = elements(example) <= (CHEAP // 2 if by_mpmath else AFFORDABLE)
    return tally.judge(example, screen and not (is_due and is_cheap))


def _is_past_the_screen(judgement: Judgement, judge: Judge) -> bool:
    is_large = elements(judgement.example) > COSTLY_ELEMENTS
    return judgement.method == "mpmath" and (is_large or judge.history.screen_fails)


def _examples(plan: Plan, builder: Builder) -> Iterator[Example]:
    for recipe in itertools.islice(plan, plan.budget):
        with suppress(Stopped):
            yield builder.build(recipe)
