"""The reference operations as Specs: gradcheck audit examples/reference_layers.py"""

from hypothesis import strategies as st

from gradcheck import Spec, floats
from gradcheck.reference import ACTIVATIONS
from gradcheck.reference import operations as ops

dense = Spec(
    ops.dense,
    ops.dense_backward,
    inputs={"x": floats("batch n"), "w": floats("m n"), "b": floats("m")},
)

conv2d = Spec(
    ops.conv2d,
    ops.conv2d_backward,
    inputs={
        "x": floats("batch c rows columns"),
        "w": floats("k c u v"),
        "b": floats("k"),
        "stride": st.integers(1, 3),
        "padding": st.integers(0, 2),
    },
    sizes={"u": (1, 3), "v": (1, 3), "rows": ("u", 6), "columns": ("v", 6), "c": (1, 3)},
)

batch_norm = Spec(
    ops.batch_norm,
    ops.batch_norm_backward,
    inputs={"x": floats("batch n"), "gamma": floats("n"), "beta": floats("n")},
)

pooling = {
    "inputs": {
        "x": floats("batch c rows columns"),
        "size": st.integers(1, 3),
        "stride": st.integers(1, 3),
    },
    "sizes": {"rows": (3, 6), "columns": (3, 6)},
}
max_pool = Spec(ops.max_pool, ops.max_pool_backward, **pooling)
average_pool = Spec(ops.average_pool, ops.average_pool_backward, **pooling)

sigmoid, tanh, relu, leaky_relu, softplus, gelu, softmax = (
    Spec(*ACTIVATIONS[name], inputs={"z": floats("batch n")})
    for name in ["sigmoid", "tanh", "relu", "leaky_relu", "softplus", "gelu", "softmax"]
)
