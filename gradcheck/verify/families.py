"""What `gradcheck verify` covers. The percentages of the gradient families add up to 100."""

from itertools import product

from gradcheck.reference import ACTIVATIONS, BRANCHES, COSTS
from gradcheck.strategies import convolutional_networks, feedforward_networks, residual_networks
from gradcheck.verify import gradients, laws
from gradcheck.verify.family import Family

FEEDFORWARD = [
    *(feedforward_networks(activations=[s], costs=["quadratic"], outputs=[s]) for s in ACTIVATIONS),
    *(feedforward_networks(costs=["cross_entropy"], outputs=[s]) for s in COSTS["cross_entropy"]),
    feedforward_networks(depths=[2, 3, 4]),
    feedforward_networks(scales=[30, 800]),
]
CONVOLUTIONAL = [
    convolutional_networks(layers=["conv2d"], kernels=[2, 3], strides=[1]),
    convolutional_networks(layers=["conv2d"], strides=[2, 3], paddings=[1, 2]),
    convolutional_networks(layers=["batch_norm"], heads=["none", "flatten"]),
    *(
        convolutional_networks(depths=[1], layers=[pool], kernels=[2, 3], strides=[stride])
        for pool, stride in product(["max_pool", "average_pool"], [1, 2])
    ),
    convolutional_networks(heads=["flatten"]),
    convolutional_networks(heads=["global_average_pool"]),
]
DENSE, IMAGES = ([1, 2, 3], [None]), ([1, 2], [3])  # the numbers of blocks, and the kernels
BLOCKS = list(product(BRANCHES, ["identity", "projection"], [False, True]))
DENSE_RESIDUAL = [
    *(residual_networks(*DENSE, [F], [h], [preactivation]) for F, h, preactivation in BLOCKS),
    residual_networks(*DENSE, batch_norm=[True]),
]
CONVOLUTIONAL_RESIDUAL = [
    *(residual_networks(*IMAGES, [F], [h], [preactivation]) for F, h, preactivation in BLOCKS),
    residual_networks(*IMAGES, batch_norm=[True]),
]
DEEP = [feedforward_networks(depths=[2, 3, 4])]
# R1 and R2 need both h and f to be the identity.
IDENTITY_MAPPINGS = [
    residual_networks(*DENSE, shortcuts=["identity"], preactivation=[True]),
    residual_networks(*IMAGES, shortcuts=["identity"], preactivation=[True]),
]

OF_FEEDFORWARD = gradients.whole_feedforward, gradients.feedforward_by_layer
OF_NETWORKS = gradients.whole_network, gradients.network_by_layer

FAMILIES = (
    Family("feedforward", 36, FEEDFORWARD, *OF_FEEDFORWARD),
    Family("convolutional", 27, CONVOLUTIONAL, *OF_NETWORKS),
    Family("dense residual", 27, DENSE_RESIDUAL, *OF_NETWORKS),
    Family("convolutional residual", 10, CONVOLUTIONAL_RESIDUAL, *OF_NETWORKS),
    Family("BP1", 12, FEEDFORWARD, laws.bp1),
    Family("BP2", 6, DEEP, laws.bp2),
    Family("BP3", 6, DEEP, laws.bp3),
    Family("BP4", 6, DEEP, laws.bp4),
    Family("batch is the mean of online", 6, DEEP, laws.batch_is_mean_of_online),
    Family("R1", 4, IDENTITY_MAPPINGS, laws.r1),
    Family("R2", 4, IDENTITY_MAPPINGS, laws.r2),
)
