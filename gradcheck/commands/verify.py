"""`gradcheck verify`."""

import click

from gradcheck.commands.options import format_option, max_examples_option, seed_option


@click.command("verify")
@seed_option
@max_examples_option
@format_option
def command(seed: int, max_examples: int, format: str) -> None:
    """Check the reference backward passes against mpmath, on generated networks.

    The families of networks share --max-examples. Each law gets a few networks more.
    """
    from gradcheck.commands.output import finish, progress
    from gradcheck.verify import FAMILIES

    with progress(sum(family.count(max_examples) for family in FAMILIES), "verify") as advance:
        reports = [family.verify(max_examples, seed, advance) for family in FAMILIES]
    finish(reports, format)
