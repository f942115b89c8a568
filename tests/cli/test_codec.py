import enum
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from gradcheck.model.codec import DTYPES, decode_example, decode_value, encode_example, encode_value
from gradcheck.model.example import Example, Named

seeded = settings(derandomize=True, database=None, deadline=None)


def through_json(value):
    return decode_value(json.loads(json.dumps(encode_value(value), allow_nan=False)))


@seeded
@given(
    hnp.arrays(
        st.sampled_from([name for name in DTYPES if name != "bfloat16"]),
        hnp.array_shapes(min_dims=0, min_side=0, max_side=3),
    )
)
def test_arrays_come_back_exactly(array):
    for original in (array, array.T):
        copy = through_json(original)
        assert (copy.dtype, copy.shape) == (original.dtype, original.shape)
        assert repr(copy.tolist()) == repr(original.tolist())  # tells -0.0 from 0.0, too


def test_bfloat16_comes_back_exactly():
    array = np.array([0.1, -3e38, np.inf], pytest.importorskip("ml_dtypes").bfloat16)
    assert through_json(array).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    "value",
    [None, True, 2**70, -0.0, float("-inf"), "é\0", (1, [2, (3,)]), {1: (2,)}, np.float32(0.1)],
    ids=repr,
)
def test_plain_hyperparameters_keep_their_type(value):
    assert repr(through_json(value)) == repr(value)


def test_anything_else_is_kept_by_a_name_without_an_address():
    mode = enum.IntEnum("Mode", "SAME")
    assert through_json(mode.SAME) == Named("<Mode.SAME: 1>")
    assert through_json(through_json) == Named("<function through_json>")


def test_an_example_keeps_every_field_and_the_order_of_its_inputs():
    example = Example(
        {"z": np.eye(2), "a": 3}, (np.ones(2),), ("z",), {"dy": "strided"}, {"n": 2}, "eval", 7
    )
    assert repr(decode_example(json.loads(json.dumps(encode_example(example))))) == repr(example)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"dtype": "object", "shape": [], "values": [1]}, "'object' is not one of"),
        ({"dtype": "float64", "shape": [10**12], "values": [1]}, "has 1 values"),
        ({"dtype": "float64", "shape": [-1], "values": [1]}, "below zero"),
        ({"dtype": "float64", "shape": [1], "values": [None]}, "holds None"),
        ({"dtype": "int64", "shape": [1], "values": [1.5]}, "holds 1.5"),
        ({"dtype": "int8", "shape": [1], "values": [300]}, "out of its range"),
        ({"dict": [[[], 1]]}, "malformed"),
        ({"pickle": "..."}, "'pickle' is not one of"),
    ],
)
def test_malformed_values_are_refused(value, cause):
    with pytest.raises(ValueError, match=cause):
        decode_value(value)
