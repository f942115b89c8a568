"""Losses and penalties."""

import numpy as np
from scipy.special import logsumexp

from gradcheck import Spec, floats, indices
from tests.zoo.case import Case


def squared_error(prediction, target):
    return np.mean((target - prediction) ** 2)


def squared_error_backward(dy, prediction, target):
    g = dy * 2 * (target - prediction) / prediction.size
    return g, -g


def cross_entropy(logits, labels):
    return np.mean(logsumexp(logits, axis=1) - logits[np.arange(len(labels)), labels])


def cross_entropy_backward(dy, logits, labels):
    g = np.exp(logits - logsumexp(logits, axis=1, keepdims=True))
    g[np.arange(len(labels)), labels] -= 1
    return (dy * g,)


def huber(residual):
    size = np.abs(residual)
    return np.where(size <= 1, 0.5 * residual**2, size - 0.5).sum()


def huber_backward(dy, residual):
    return (np.clip(residual, -1, 1),)


def weight_decay(w):
    return 1e-8 * np.sum(w**2)


def weight_decay_backward(dy, w):
    return (dy * 1e-8 * w,)


def absolute_error(prediction, target):
    return np.abs(prediction - target).mean()


def absolute_error_backward(dy, prediction, target):
    g = dy * np.sign(prediction - target) / prediction.size
    return g, -g


def multiclass_hinge(scores, labels):
    losses = np.zeros(len(labels))
    for i, label in enumerate(labels):
        for j in range(scores.shape[1]):
            if j != label:
                losses[i] += max(0, scores[i, j] - scores[i, label] + 1)
    return losses


def multiclass_hinge_backward(dy, scores, labels):
    rows = np.arange(len(labels))
    active = (scores - scores[rows, labels][:, None] + 1 > 0).astype(float)
    active[rows, labels] = 0
    active[rows, labels] = -active.sum(axis=1)
    return (dy[:, None] * active,)


PAIR = {"prediction": floats("batch n"), "target": floats("batch n")}

CASES = [
    Case(
        "squared_error",
        Spec(squared_error, squared_error_backward, inputs=PAIR),
        "wrong",
        "Both gradients have the wrong sign.",
    ),
    Case(
        "cross_entropy",
        Spec(
            cross_entropy,
            cross_entropy_backward,
            inputs={"logits": floats("batch classes"), "labels": indices("batch", "classes")},
        ),
        "wrong",
        "The loss is a mean, but the gradient is not divided by the batch size.",
        source="https://github.com/fetchai/ledger/pull/1580",
    ),
    Case(
        "huber",
        Spec(huber, huber_backward, inputs={"residual": floats("n")}),
        "wrong",
        "The upstream gradient is ignored, so only dy = 1 works.",
        source="https://github.com/chainer/chainer/issues/1175",
    ),
    Case(
        "weight_decay",
        Spec(weight_decay, weight_decay_backward, inputs={"w": floats("n m", -10, 10)}),
        "wrong",
        "A factor 2 is missing from a gradient that never reaches 1e-6.",
    ),
    Case(
        "absolute_error",
        Spec(absolute_error, absolute_error_backward, inputs=PAIR),
        "pass",
        "sign(0) = 0 is a valid subgradient where the two agree.",
    ),
    Case(
        "multiclass_hinge",
        Spec(
            multiclass_hinge,
            multiclass_hinge_backward,
            inputs={"scores": floats("batch classes"), "labels": indices("batch", "classes")},
        ),
        "pass",
        "A margin of exactly zero counts as inactive.",
    ),
]
