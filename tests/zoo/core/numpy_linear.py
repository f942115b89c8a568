"""Dense layers, residual blocks and lookups."""

import numpy as np

from gradcheck import Spec, floats, indices
from tests.zoo.case import Case


def square_dense(x, w):
    return x @ w


def square_dense_backward(dy, x, w):
    return dy @ w, x.T @ dy


def residual_block(x, w):
    return x + np.tanh(x @ w)


def residual_block_backward(dy, x, w):
    dz = dy * (1 - np.tanh(x @ w) ** 2)
    return dz @ w.T, x.T @ dz


def projection_block(x, w, shortcut):
    return np.tanh(x @ w) + x @ shortcut


def projection_block_backward(dy, x, w, shortcut):
    dz = dy * (1 - np.tanh(x @ w) ** 2)
    return dz @ w.T, x.T @ dz, x.T @ dy


def affine(x, w, b):
    return x @ w + b


def affine_squeezed_backward(dy, x, w, b):
    db = np.zeros_like(b)
    db += np.squeeze(dy).sum(axis=0)
    return dy @ w.T, x.T @ dy, db


def affine_keepdims_backward(dy, x, w, b):
    return dy @ w.T, x.T @ dy, dy.sum(axis=0, keepdims=True)


def channel_gate(x, gate):
    return x * gate


def channel_gate_backward(dy, x, gate):
    stretched = gate.shape.index(1)
    return dy * gate, np.resize((dy * x).sum(axis=stretched), gate.shape)


def microbatched_dense(x, w):
    return np.concatenate([x[i : i + 64] @ w for i in range(0, len(x), 64)])


def microbatched_dense_backward(dy, x, w):
    for i in range(0, len(x), 64):
        dw = x[i : i + 64].T @ dy[i : i + 64]
    return dy @ w.T, dw


def embedding(table, tokens):
    return table[tokens]


def embedding_backward(dy, table, tokens):
    dtable = np.zeros_like(table)
    dtable[tokens] += dy
    return (dtable,)


def embedding_bag(table, weights, tokens):
    return np.einsum("bt,btd->bd", weights, table[tokens])


def embedding_bag_backward(dy, table, weights, tokens):
    dtable = np.zeros(table.shape)
    np.add.at(dtable, tokens, weights[:, :, None] * dy[:, None, :])
    return dtable, np.einsum("bd,btd->bt", dy, table[tokens])


def dense_float32(x, w, b):
    return np.tanh(x @ w + b)


def dense_float32_backward(dy, x, w, b):
    dz = dy * (1 - dense_float32(x, w, b) ** 2)
    return dz @ w.T, x.T @ dz, dz.sum(axis=0)


def tanh_tower_states(x, w, b):
    states = [x]
    for _ in range(50):
        states.append(np.tanh(states[-1] @ w / len(x) + b))
    return states


def tanh_tower(x, w, b):
    return tanh_tower_states(x, w, b)[-1]


def tanh_tower_backward(dy, x, w, b):
    states = tanh_tower_states(x, w, b)
    dh, dw, db = dy, np.zeros_like(w), np.zeros_like(b)
    for layer in range(50, 0, -1):
        dz = dh * (1 - states[layer] ** 2)
        dw += np.outer(states[layer - 1], dz) / len(x)
        db += dz
        dh = w @ dz / len(x)
    return dh, dw, db


AFFINE = {"x": floats("batch n"), "w": floats("n m"), "b": floats("m")}
SQUARE = {"x": floats("batch n"), "w": floats("n n")}

CASES = [
    Case(
        "square_dense",
        Spec(square_dense, square_dense_backward, inputs=SQUARE),
        "wrong",
        "dx multiplies by w where it needs the transpose.",
        source="https://github.com/tile-ai/TileOPs/pull/54",
    ),
    Case(
        "residual_block",
        Spec(residual_block, residual_block_backward, inputs=SQUARE),
        "wrong",
        "The skip path is missing from dx.",
        source="https://github.com/paiml/entrenar/issues/313",
    ),
    Case(
        "projection_block",
        Spec(
            projection_block,
            projection_block_backward,
            inputs={"x": floats("batch n"), "w": floats("n m"), "shortcut": floats("n m")},
        ),
        "wrong",
        "The projection gets its gradient but passes none on to x.",
    ),
    Case(
        "affine_squeezed",
        Spec(affine, affine_squeezed_backward, inputs=AFFINE),
        "wrong",
        "With one sample, squeeze removes the batch axis and db sums over features.",
    ),
    Case(
        "channel_gate",
        Spec(
            channel_gate,
            channel_gate_backward,
            inputs={"x": floats("2 channels time"), "gate": floats("2 channels 1")},
        ),
        "wrong",
        "The first axis of size 1 is taken for the broadcast one, which fails with one channel.",
        source="https://github.com/HomericIntelligence/Odyssey/pull/2080",
    ),
    Case(
        "microbatched_dense",
        Spec(
            microbatched_dense,
            microbatched_dense_backward,
            inputs={"x": floats("batch n"), "w": floats("n m")},
        ),
        "wrong",
        "Past 64 rows, each slice overwrites dw instead of adding to it.",
    ),
    Case(
        "embedding",
        Spec(
            embedding,
            embedding_backward,
            inputs={"table": floats("vocab dim"), "tokens": indices("time", "vocab")},
        ),
        "wrong",
        "A repeated token keeps only its last contribution.",
        source="https://github.com/HIPS/autograd/pull/136",
    ),
    Case(
        "affine_keepdims",
        Spec(affine, affine_keepdims_backward, inputs=AFFINE),
        "wrong",
        "db has shape (1, m), which broadcasts against the right (m,).",
        source="https://github.com/jimfleming/differentiation/issues/1",
    ),
    Case(
        "embedding_bag",
        Spec(
            embedding_bag,
            embedding_bag_backward,
            inputs={
                "table": floats("vocab dim"),
                "weights": floats("batch time"),
                "tokens": indices("batch time", "vocab"),
            },
        ),
        "pass",
        "Repeated tokens are accumulated; unused rows get exactly zero.",
    ),
    Case(
        "dense_float32",
        Spec(
            dense_float32,
            dense_float32_backward,
            inputs={
                "x": floats("batch n", -2, 2, "float32"),
                "w": floats("n m", -1, 1, "float32"),
                "b": floats("m", -1, 1, "float32"),
            },
        ),
        "pass",
        "Right to single precision.",
    ),
    Case(
        "tanh_tower",
        Spec(
            tanh_tower,
            tanh_tower_backward,
            inputs={"x": floats("n", -3, 3), "w": floats("n n", -1, 1), "b": floats("n", -1, 1)},
        ),
        "pass",
        "Fifty tied layers: dx all but vanishes while dw stays of order 1.",
    ),
]
