"""`gradcheck flow`."""

from pathlib import Path
from typing import Any

import click

from gradcheck.commands.destinations import plot_option, writing
from gradcheck.commands.options import format_option, seed_option
from gradcheck.errors import UsageError


@click.command("flow", context_settings={"show_default": True})
@click.option("--depth", default=100, help="Layers in each network.")
@click.option("--width", default=32, help="Units in each layer.")
@click.option("--activation", default="sigmoid", help="Such as tanh, relu or gelu.")
@click.option("--gain", default=1.0, help="Weights have the deviation GAIN / sqrt(WIDTH).")
@click.option("--batch-norm", is_flag=True, help="Normalise in front of each activation.")
@plot_option
@seed_option
@format_option
def command(plot: Path | None, format: str, **architecture: Any) -> None:
    """Show gradient size by layer, for a plain network and its residual twin."""
    from gradcheck.commands.output import echo
    from gradcheck.reference.flow import Twins
    from gradcheck.render import flow as render

    try:
        twins = Twins(**architecture)
        flow = twins.flow()
    except ValueError as error:
        raise UsageError(str(error)) from None
    echo((render.as_json if format == "json" else render.chart)(twins, flow))
    if plot:
        with writing(plot):
            render.plot(twins, flow, plot)
