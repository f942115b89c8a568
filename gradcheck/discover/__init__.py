"""From a target on the command line to the Specs of the layers in it."""

from gradcheck.discover.config import Config, load_config
from gradcheck.discover.describing import describe
from gradcheck.discover.finding import Found, find
from gradcheck.discover.sources import Source, modules

__all__ = ["Config", "Found", "Source", "describe", "find", "load_config", "modules"]
