"""`gradcheck flow`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from gradcheck.commands.options import format_option, seed_option
from gradcheck.errors import UsageError


@click.command("flow", context_settings={"show_default": True})
@click.option("--depth", default=100, help="Layers in each network.")
@click.option("--width", default=32, help="Units in each layer.")
@click.option("--activation", default="sigmoid", help="Such as tanh, relu or gelu.")
@click.option("--gain", default=1.0, help="Weights have the deviation GAIN / sqrt(WIDTH).")
@click.option("--batch-norm", is_flag=True, help="Normalise in front of each activation.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Also draw a .png or .svg."
)
@seed_option
@format_option
def command(plot: Path | None, format: str, **architecture: Any) -> None:
    """Show gradient size by layer, for a plain network and its residual twin."""
    from gradcheck.reference.flow import Twins
    from gradcheck.render import flow as render

    if plot and plot.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"Cannot tell what to draw in {plot}. End its name in .png or .svg.")
    if plot and not find_spec("matplotlib"):
        raise UsageError("--plot needs matplotlib. Run: pip install matplotlib")
    try:
        twins = Twins(**architecture)
        flow = twins.flow()
    except ValueError as error:
        raise UsageError(str(error)) from None
    click.echo((render.as_json if format == "json" else render.chart)(twins, flow))
    if plot:
        try:
            render.plot(twins, flow, plot)
        except OSError as error:
            raise UsageError(f"Cannot write {plot}: {error.strerror}. Name another file.") from None
