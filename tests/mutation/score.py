"""Audit one-token mutants of right backward passes: python -m tests.mutation.score"""

import random
import sys
from collections import Counter
from contextlib import suppress

import click
import numpy as np

from gradcheck import UsageError
from gradcheck.model import running
from gradcheck.model.running import preserved_state
from tests.engine.layers import unshrunk
from tests.mutation.mutants import mutants_of
from tests.mutation.subjects import subjects


def verdict(spec, **options):
    with suppress(UsageError):
        return unshrunk(spec, **options).verdict
    return "refused"


def torch_passes(subject):
    """torch's checker at its defaults, in float64, at the points of the independent check."""
    import torch

    from gradcheck.bench import torch_peer

    def passes(inputs, names):
        def run(arrays):
            return running.run(
                subject.problem.layer, inputs | dict(zip(names, map(np.array, arrays))), 0
            )

        def backward(*arguments):
            found = run(arguments[-len(names) :])[1](list(map(np.array, arguments[: -len(names)])))
            return tuple(np.array(found[name], float) for name in names)

        function = torch_peer.wrap(lambda *arrays: tuple(map(np.array, run(arrays)[0])), backward)
        leaves = [
            torch.tensor(np.asarray(inputs[name], float), requires_grad=True) for name in names
        ]
        with suppress(Exception):
            return torch.autograd.gradcheck(function, leaves)
        return False

    return all(passes(inputs, list(gradients)) for inputs, gradients in subject.points[:3])


def score(subject, mutants, peer=False):
    """Counts for the mutants that differ. A way of judging must first pass the original."""
    ways = {
        "declared": lambda: verdict(subject.declared) == "pass",
        "unaided": lambda: verdict(subject.unaided) == "pass",
        **({"torch": lambda: torch_passes(subject)} if peer else {}),
    }
    tally = Counter(made=len(mutants))
    with preserved_state():
        ways = {way: passes for way, passes in ways.items() if subject.points and passes()}
        for mutant in mutants:
            with mutant.applied():
                if not subject.differs():
                    continue
                tally["differ"] += 1
                for way, passes in ways.items():
                    tally[way] += 1
                    if passes():
                        tally[f"{way} passed"] += 1
                        print(f"{subject.name}: {mutant} passes {way}", flush=True)
    return tally


def some_mutants(subject, count, seed):
    mutants = list(mutants_of(subject.backward))
    return random.Random(f"{subject.name}{seed}").sample(mutants, min(count, len(mutants)))


@click.command()
@click.option("--each", default=10, help="Mutants of each layer.")
@click.option("--seed", default=0, help="Seed of their choice.")
@click.option("--peer", is_flag=True, help="Also run torch's checker.")
def main(each, seed, peer):
    """Exit 1 if a mutant that differs passes when declared, or more than 1% of them unaided."""
    tally = sum((score(s, some_mutants(s, each, seed), peer) for s in subjects()), Counter())
    print(f"{tally['made']} mutants, of which {tally['differ']} differ")
    for way in filter(tally.get, ("declared", "unaided", "torch")):
        print(f"{way}: {tally[f'{way} passed']} of {tally[way]} pass")
    sys.exit(tally["declared passed"] > 0 or tally["unaided passed"] > tally["unaided"] / 100)


if __name__ == "__main__":
    main()
