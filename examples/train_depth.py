"""Do deeper networks train worse? Plain and residual networks of 20 and 56 layers, on digits.

    pip install scikit-learn matplotlib
    python examples/train_depth.py --plot depth.png

The data are the 1,797 8x8 images of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository), as scikit-learn ships them.
"""

import click
import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

from gradcheck.reference import Model, descend, plain_twin, resnet

DEPTHS = (20, 56)
WIDTHS = (8, 16, 32)  # half those of the paper, for images a sixteenth the size


def digits():
    data = load_digits()
    x = (data.images[:, None] - data.images.mean()) / data.images.std()
    return x.astype(np.float32), np.eye(10, dtype=np.float32)[data.target]


def twins(depth, seed):
    """A plain and a residual network with the same first weights, in float32 for speed."""
    network = resnet(depth, n_in=1, n_out=10, widths=WIDTHS, seed=seed)
    single = {name: array.astype(np.float32) for name, array in network.parameters().items()}
    network = network.with_parameters(single)
    return {"plain": plain_twin(network), "residual": network}


def training_error(network, x, y):
    """The percentage of images put in the wrong class."""
    parts = np.array_split(x, 8)  # each is large enough for steady batch statistics
    guesses = np.concatenate([network(part).argmax(axis=1) for part in parts])
    return 100 * np.mean(guesses != y.argmax(axis=1))


def train(network, x, y, epochs, seed):
    steps = descend(Model(network), x, y, rate=0.02, batch_size=64, momentum=0.9, seed=seed)
    return [training_error(network, x, y) for _ in zip(range(epochs), steps)]


def draw(errors, path):
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = dict(zip(["plain", "residual"], figure.subplots(1, 2, sharey=True)))
    for (kind, depth), curve in errors.items():
        panels[kind].plot(range(1, len(curve) + 1), curve, ".-", label=f"{depth} layers")
    for kind, panel in panels.items():
        panel.set(title=kind, xlabel="epoch")
        panel.locator_params(axis="x", integer=True)
        panel.grid(alpha=0.3)
        panel.legend()
    panels["plain"].set_ylabel("training error (%)")
    figure.savefig(path)


@click.command(help="Train plain and residual networks of 20 and 56 layers on digits.")
@click.option("--epochs", type=click.IntRange(1), default=15, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--plot", type=click.Path(dir_okay=False), default="depth.png", show_default=True)
def main(epochs, seed, plot):
    x, y = digits()
    errors = {}
    for depth in DEPTHS:
        for kind, network in twins(depth, seed).items():
            errors[kind, depth] = curve = train(network, x, y, epochs, seed)
            click.echo(
                f"{kind:>8} {depth}, % wrong by epoch:" + "".join(f" {e:.1f}" for e in curve)
            )
    draw(errors, plot)


if __name__ == "__main__":
    main()
