"""Score gradcheck on the zoo: python -m tests.zoo.score"""

import sys
import time
from collections import Counter

import click

from gradcheck import GradientError, audit
from tests.zoo.case import FAULTS, FRAMEWORKS, SETS, installed_frameworks, load


def audited(case, **options):
    """gradcheck sees the Spec alone, never the label."""
    try:
        return audit(case.spec, **options)
    except GradientError as failure:
        return failure.report


def count(case, accused, exact=False):
    if case.is_faulty:
        return Counter(faulty=1, caught=int(accused), exact=int(exact))
    return Counter(correct=1, accused=int(accused), passed=int(exact))


def score_gradcheck(cases, seeds, max_examples, diagnoses):
    tally = Counter()
    for case in cases:
        for seed in seeds:
            report = audited(case, seed=seed, max_examples=max_examples)
            exact = report.verdict == case.expected
            tally += count(case, report.verdict in FAULTS, exact)
            if not exact or (diagnoses and case.is_faulty):
                print(f"{case.name}, seed {seed}: {report.verdict}, labelled {case.expected}.")
                print(f"    {case.why}\n{report}\n" if diagnoses else f"    {report.reason}")
    return tally


def score_peers(cases, framework, seeds, draws):
    from tests.zoo.peers import PEERS, objects

    for peer, (check, frameworks) in PEERS.items():
        if framework in frameworks:
            runs = [count(c, objects(check, c, seed, draws)) for c in cases for seed in seeds]
            yield peer, sum(runs, Counter())


def print_table(rows):
    print("\n| Cases | Checker | Faults caught | Correct layers accused |\n|---|---|---|---|")
    for group, checker, tally in rows:
        caught, accused = "{caught} of {faulty}", "{accused} of {correct}"
        print(f"| {group} | {checker} | {caught} | {accused} |".format_map(tally))


@click.command()
@click.argument("names", nargs=-1)
@click.option("--set", "sets", type=click.Choice(SETS), multiple=True, help="[default: both]")
@click.option(
    "--framework",
    "frameworks",
    type=click.Choice(FRAMEWORKS),
    multiple=True,
    help="[default: those installed]",
)
@click.option("--seeds", type=click.IntRange(1), default=1, help="Run at seeds 0 to N - 1.")
@click.option("--max-examples", type=click.IntRange(1), help="Examples in each audit.")
@click.option("--diagnoses", is_flag=True, help="Show each fault's report beside its reason.")
@click.option("--peers", is_flag=True, help="Also score torch's and JAX's checkers.")
@click.option("--draws", type=click.IntRange(1), default=20, help="Inputs that a peer may try.")
def main(names, sets, frameworks, seeds, max_examples, diagnoses, peers, draws):
    """Audit the cases called NAMES, or all. Exit 1 unless every verdict matches its label."""
    groups = {
        (case_set, framework): [
            c for c in load(case_set, framework) if c.name in names or not names
        ]
        for case_set in sets or SETS
        for framework in frameworks or installed_frameworks()
    }
    groups = {group: cases for group, cases in groups.items() if cases}
    unknown = set(names) - {case.name for cases in groups.values() for case in cases}
    if unknown or not groups:
        raise click.UsageError(f"No case matches {', '.join(sorted(unknown)) or 'these options'}.")

    rows, total, seconds = [], Counter(), 0.0
    for (case_set, framework), cases in groups.items():
        start = time.process_time()
        tally = score_gradcheck(cases, range(seeds), max_examples, diagnoses)
        seconds += time.process_time() - start
        total += tally
        others = score_peers(cases, framework, range(seeds), draws) if peers else []
        rows += [(f"{case_set}, {framework}", *row) for row in [("gradcheck", tally), *others]]

    print_table(rows)
    audits = total["faulty"] + total["correct"]
    right = total["exact"] + total["passed"]
    print(f"\n{right} of {audits} verdicts match their label; {seconds / audits:.2f} s an audit")
    sys.exit(right != audits)


if __name__ == "__main__":
    main()
