"""Options that several commands share."""

import click

seed_option = click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    show_default=True,
    help="Seed of the search.",
)
max_examples_option = click.option(
    "--max-examples",
    type=click.IntRange(min=1),
    default=100,
    metavar="N",
    show_default=True,
    help="How many examples to try.",
)
format_option = click.option(
    "--format",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="What goes to stdout.",
)
