"""Options that several commands share."""

import click

seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Seed of the search.  [default: 0]",
)
max_examples_option = click.option(
    "--max-examples",
    type=click.IntRange(min=1),
    default=100,
    metavar="N",
    help="How many examples to try.  [default: 100]",
)
format_option = click.option(
    "--format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="What goes to stdout.",
)
