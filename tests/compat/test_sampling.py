"""The precise rules that sample an image. Had one another forward, Richardson would step in."""

import itertools

import pytest

from gradcheck import check

torch = pytest.importorskip("torch")

MODES = [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear")]


@pytest.mark.parametrize(("rank", "mode"), MODES)
def test_the_rule_agrees_with_torch(rank, mode):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(2, 2, *(3, 4, 1)[:rank], generator=generator).double()
    grid = 1.5 * torch.randn(2, *(3, 2, 1)[:rank], rank, generator=generator).double()
    for padding, aligned in itertools.product(("zeros", "border", "reflection"), (False, True)):
        inputs = {"input": x, "grid": grid, "mode": mode, "padding_mode": padding}
        report = check(
            torch.nn.functional.grid_sample,
            inputs=inputs | {"align_corners": aligned},
            screen="always",
        )
        assert report.method != "richardson", report.notes


def test_fractional_pooling_agrees_with_torch():
    x = torch.randn(2, 5, 6, generator=torch.Generator().manual_seed(0)).double()
    pool = torch.nn.FractionalMaxPool2d((2, 3), (3, 2))
    assert check(lambda x: pool(x).square(), inputs={"x": x}, order=2).method == "mpmath"
