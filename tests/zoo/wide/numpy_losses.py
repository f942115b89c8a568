"""Losses over logits, distributions and embeddings."""

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit, log_expit, log_softmax, softmax, xlogy

from gradcheck import Spec, derived, floats, indices, one_hot, simplex
from tests.zoo.case import Case


def focal(logits, labels, gamma):
    margin = logits * (2 * labels - 1)
    return -np.mean(expit(-margin) ** gamma * log_expit(margin))


def focal_backward(dy, logits, labels, gamma):
    sign = 2 * labels - 1
    p, q = expit(logits * sign), expit(-logits * sign)
    return (dy * sign * q**gamma * (gamma * p * log_expit(logits * sign) - q) / len(logits),)


def focal_detached_backward(dy, logits, labels, gamma):
    sign = 2 * labels - 1
    return (-dy * sign * expit(-logits * sign) ** (gamma + 1) / len(logits),)


def logistic_loss(logits, targets):
    return np.maximum(logits, 0) - logits * targets + np.log1p(np.exp(-np.abs(logits)))


def logistic_loss_backward(dy, logits, targets):
    return dy * (expit(logits) - targets), -dy * logits


def logistic_loss_chained_backward(dy, logits, targets):
    p = expit(logits)
    dp = dy * (p - targets) / (p * (1 - p))
    return dp * p * (1 - p), -dy * logits


def clipped_log_loss(p, labels):
    p = np.clip(p, 1e-7, 1 - 1e-7)
    return -np.sum(labels * np.log(p) + (1 - labels) * np.log1p(-p))


def clipped_log_loss_backward(dy, p, labels):
    p = np.clip(p, 1e-7, 1 - 1e-7)
    return (dy * (p - labels) / (p * (1 - p)),)


def kl_divergence(p, q):
    return np.sum(xlogy(p, p / q), axis=1)


def kl_divergence_backward(dy, p, q):
    return dy[:, None] * np.log(p / q), -dy[:, None] * p / q


def kl_divergence_swapped_backward(dy, p, q):
    return dy[:, None] * (np.log(p / q) + 1), -dy[:, None] * q / p


def soft_cross_entropy(logits, targets):
    return -np.sum(targets * log_softmax(logits, axis=1)) / len(logits)


def soft_cross_entropy_backward(dy, logits, targets):
    return (dy * (softmax(logits, axis=1) - targets) / len(logits),)


def soft_cross_entropy_reused_backward(dy, logits, targets):
    targets -= softmax(logits, axis=1)
    return (-dy * targets / len(logits),)


def distillation(student, teacher, temperature):
    targets = softmax(teacher / temperature, axis=1)
    return temperature**2 * soft_cross_entropy(student / temperature, targets)


def distillation_backward(dy, student, teacher, temperature):
    gap = softmax(student / temperature, axis=1) - softmax(teacher / temperature, axis=1)
    return (dy * temperature**2 * gap / len(student),)


def padded_cross_entropy(logits, labels):
    kept = labels != 0
    picked = log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return -picked[kept].sum() / max(kept.sum(), 1)


def padded_cross_entropy_backward(dy, logits, labels):
    grad = softmax(logits, axis=1) - np.eye(logits.shape[1])[labels]
    return (dy * grad * (labels != 0)[:, None] / len(labels),)


def triplet(anchor, positive, negative):
    near, far = np.sum((anchor - positive) ** 2, 1), np.sum((anchor - negative) ** 2, 1)
    return np.maximum(near - far + 1, 0)


def triplet_backward(dy, anchor, positive, negative):
    g = 2 * (dy * (triplet(anchor, positive, negative) > 0))[:, None]
    return g * (negative - positive), g * (positive - anchor), g * (anchor - negative)


def triplet_no_margin_backward(dy, anchor, positive, negative):
    near, far = np.sum((anchor - positive) ** 2, 1), np.sum((anchor - negative) ** 2, 1)
    g = 2 * (dy * (near > far))[:, None]
    return g * (negative - positive), g * (positive - anchor), g * (anchor - negative)


def log_cosh(residual):
    return np.logaddexp(residual, -residual) - np.log(2)


def log_cosh_backward(dy, residual):
    return (dy * np.tanh(residual),)


def log_cosh_ratio_backward(dy, residual):
    return (dy * (np.sinh(residual) / np.cosh(residual)),)


def gaussian_nll(mean, log_variance, target):
    return 0.5 * np.sum(log_variance + (target - mean) ** 2 * np.exp(-log_variance))


def gaussian_nll_backward(dy, mean, log_variance, target):
    pull = (mean - target) * np.exp(-log_variance)
    return dy * pull, dy * 0.5 * (1 - pull * (mean - target)), -dy * pull


def masked_mean_square(x, mask):
    return np.mean(x[mask] ** 2)


def masked_mean_square_backward(dy, x, mask):
    return (dy * 2 * x * mask / mask.sum(),)


FOCAL = {"logits": floats("n"), "labels": indices("n", 2), "gamma": st.sampled_from([0, 0.5, 2])}
LOGISTIC = {"logits": floats("n"), "targets": floats("n", 0, 1)}
DISTRIBUTIONS = {"p": simplex("batch k"), "q": simplex("batch k")}
ONE_HOT = {"logits": floats("batch k"), "targets": one_hot("batch k")}
TRIPLET = {name: floats("batch n") for name in ("anchor", "positive", "negative")}

CASES = [
    Case(
        "focal",
        Spec(focal, focal_backward, inputs=FOCAL),
        "pass",
        "Easy examples underflow to zero, and are then raised to a fractional power.",
    ),
    Case(
        "focal_detached",
        Spec(focal, focal_detached_backward, inputs=FOCAL),
        "wrong",
        "The focusing weight is treated as a constant, which suits gamma = 0 only.",
    ),
    Case(
        "logistic_loss",
        Spec(logistic_loss, logistic_loss_backward, inputs=LOGISTIC),
        "pass",
        "The kinks of max and abs cancel at zero.",
    ),
    Case(
        "logistic_loss_chained",
        Spec(logistic_loss, logistic_loss_chained_backward, inputs=LOGISTIC),
        "unstable",
        "Past a logit of 37, p (1 - p) rounds to zero and is divided by.",
    ),
    Case(
        "clipped_log_loss",
        Spec(
            clipped_log_loss,
            clipped_log_loss_backward,
            inputs={"p": floats("n", 0, 1), "labels": indices("n", 2)},
        ),
        "wrong",
        "Within 1e-7 of either end the loss is flat, yet gets a gradient.",
    ),
    Case(
        "kl_divergence",
        Spec(kl_divergence, kl_divergence_backward, inputs=DISTRIBUTIONS),
        "pass",
        "dp omits the constant 1, which no direction within the simplex can see.",
    ),
    Case(
        "kl_divergence_swapped",
        Spec(kl_divergence, kl_divergence_swapped_backward, inputs=DISTRIBUTIONS),
        "wrong",
        "The ratio in dq is upside down.",
    ),
    Case(
        "one_hot_cross_entropy",
        Spec(soft_cross_entropy, soft_cross_entropy_backward, inputs=ONE_HOT),
        "pass",
        "p - 1 and the loss both round to zero for a confident, right prediction.",
    ),
    Case(
        "multi_hot_cross_entropy",
        Spec(
            soft_cross_entropy,
            soft_cross_entropy_backward,
            inputs={"logits": floats("batch k"), "targets": indices("batch k", 2)},
        ),
        "wrong",
        "softmax - targets holds only where the targets sum to one.",
    ),
    Case(
        "one_hot_cross_entropy_reused",
        Spec(soft_cross_entropy, soft_cross_entropy_reused_backward, inputs=ONE_HOT),
        "unsafe",
        "The targets, which are not differentiated, serve as scratch space.",
    ),
    Case(
        "distillation",
        Spec(
            distillation,
            distillation_backward,
            inputs={
                "student": floats("batch k"),
                "teacher": floats("batch k"),
                "temperature": st.sampled_from([1.0, 2.0, 4.0]),
            },
            wrt=["student"],
        ),
        "wrong",
        "The chain rule's division by the temperature is missing.",
    ),
    Case(
        "padded_cross_entropy",
        Spec(
            padded_cross_entropy,
            padded_cross_entropy_backward,
            inputs={"logits": floats("time vocab"), "labels": indices("time", "vocab")},
        ),
        "wrong",
        "The forward averages over real tokens and the backward over padding too.",
    ),
    Case(
        "triplet",
        Spec(triplet, triplet_backward, inputs=TRIPLET),
        "pass",
        "A hinge on a difference of large squares.",
    ),
    Case(
        "triplet_no_margin",
        Spec(triplet, triplet_no_margin_backward, inputs=TRIPLET),
        "wrong",
        "Triplets that are ordered rightly but within the margin get no gradient.",
    ),
    Case(
        "log_cosh",
        Spec(log_cosh, log_cosh_backward, inputs={"residual": floats("n")}),
        "pass",
        "Near zero the forward cancels to nothing, while the backward stays exact.",
    ),
    Case(
        "log_cosh_ratio",
        Spec(log_cosh, log_cosh_ratio_backward, inputs={"residual": floats("n")}),
        "unstable",
        "sinh / cosh is inf / inf past 710.",
    ),
    Case(
        "gaussian_nll",
        Spec(
            gaussian_nll,
            gaussian_nll_backward,
            inputs={
                "mean": floats("n"),
                "log_variance": floats("n", -30, 30),
                "target": floats("n"),
            },
        ),
        "pass",
        "One scalar sums terms that are 30 orders of magnitude apart.",
    ),
    Case(
        "masked_mean_square",
        Spec(
            masked_mean_square,
            masked_mean_square_backward,
            inputs={"x": floats("n"), "mask": derived(lambda n: np.arange(n) % 3 == 0)},
        ),
        "pass",
        "A boolean mask made from an axis length.",
    ),
]
