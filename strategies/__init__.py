"""Hypothesis strategies for architectures, shapes and values."""

from gradcheck.strategies.architectures import (
    FeedforwardCase,
    NetworkCase,
    convolutional_networks,
    feedforward_networks,
    networks_around,
    residual_networks,
)
from gradcheck.strategies.recipes import Recipe, recipes
from gradcheck.strategies.shapes import axis_lengths, shapes
from gradcheck.strategies.values import REGIMES, arrays, fill

__all__ = [
    "REGIMES",
    "FeedforwardCase",
    "NetworkCase",
    "Recipe",
    "arrays",
    "axis_lengths",
    "convolutional_networks",
    "feedforward_networks",
    "fill",
    "networks_around",
    "recipes",
    "residual_networks",
    "shapes",
]
