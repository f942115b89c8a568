"""From a target on the command line to the Specs of the layers in it."""

from gradcheck.discover.config import Config, load_config
from gradcheck.discover.describing import describe
from gradcheck.discover.finding import Found, find, search
from gradcheck.discover.further import Further
from gradcheck.discover.signs import shows_layer
from gradcheck.discover.sources import Source, modules, skipped

__all__ = [
    "Config",
    "Found",
    "Further",
    "Source",
    "describe",
    "find",
    "load_config",
    "modules",
    "search",
    "shows_layer",
    "skipped",
]
