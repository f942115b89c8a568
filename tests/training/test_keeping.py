"""A fault of use outlives the run, as a saved test."""

import runpy

import pytest

from gradcheck import GradientError, save_test
from tests.frameworks.support import audited

SOURCE = """
import numpy as np
from gradcheck import Spec, floats

class Relu:
    mask = None

    def forward(self, x):
        if self.mask is None or self.mask.shape != x.shape:
            self.mask = x > 0
        return np.maximum(x, 0)

    def backward(self, dy):
        return dy * self.mask

relu = Spec(Relu, inputs={"x": floats("n")})
"""


def test_a_saved_test_makes_the_calls_again(tmp_path):
    layers = tmp_path / "stale_relu.py"
    layers.write_text(SOURCE)
    report = audited(runpy.run_path(str(layers))["relu"])
    saved = save_test(report, f"{layers}:relu", tmp_path)
    assert "y_2 = forward(x_2)" in saved.read_text()
    with pytest.raises(GradientError, match="in a later step"):
        runpy.run_path(str(saved))["test_stale_relu_relu"]()
