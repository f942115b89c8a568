"""Backpropagation in plain NumPy, to learn from and to test against. See docs/maths.md."""

from gradcheck.reference.activations import ACTIVATIONS
from gradcheck.reference.blocks import BRANCHES, Design, plain_twin, resnet
from gradcheck.reference.costs import COSTS
from gradcheck.reference.feedforward import Feedforward, Trace, backprop
from gradcheck.reference.layers import (
    Activation,
    AveragePool,
    BatchNorm,
    Conv2d,
    Dense,
    Flatten,
    GlobalAveragePool,
    Layer,
    MaxPool,
)
from gradcheck.reference.network import Module, Network, Residual
from gradcheck.reference.training import Model, descend

__all__ = [
    "ACTIVATIONS",
    "BRANCHES",
    "COSTS",
    "Activation",
    "AveragePool",
    "BatchNorm",
    "Conv2d",
    "Dense",
    "Design",
    "Feedforward",
    "Flatten",
    "GlobalAveragePool",
    "Layer",
    "MaxPool",
    "Model",
    "Module",
    "Network",
    "Residual",
    "Trace",
    "backprop",
    "descend",
    "plain_twin",
    "resnet",
]
