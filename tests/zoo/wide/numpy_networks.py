"""Whole networks, nested parameters and attention."""

import numpy as np
from scipy.special import expit, softmax

from gradcheck import Spec, floats, indices
from tests.zoo.case import Case


def activations(x, weights, activate):
    values = [x]
    for w in weights:
        values.append(activate(values[-1] @ w))
    return values


def backpropagate(dy, values, weights, slope):
    dweights = []
    for l in reversed(range(len(weights))):
        dy = dy * slope(values[l + 1])
        dweights.insert(0, values[l].T @ dy)
        dy = dy @ weights[l].T
    return dy, dweights


def sigmoid_network(x, weights):
    return activations(x, weights, expit)[-1]


def sigmoid_network_backward(dy, x, weights):
    return backpropagate(dy, activations(x, weights, expit), weights, lambda a: a * (1 - a))


def sigmoid_network_twice_backward(dy, x, weights):
    values = activations(x, weights, expit)
    return backpropagate(dy, values, weights, lambda a: expit(a) * (1 - expit(a)))


def sigmoid_network_updating_backward(dy, x, weights):
    dx, dweights = sigmoid_network_backward(dy, x, weights)
    for w, dw in zip(weights, dweights):
        w -= 1e-3 * dw
    return dx, dweights


def relu(z):
    return np.maximum(z, 0)


def deep_relu(x, weights):
    return activations(x, weights, relu)[-1]


def deep_relu_backward(dy, x, weights):
    return backpropagate(dy, activations(x, weights, relu), weights, lambda a: a > 0)


def deep_relu_open_backward(dy, x, weights):
    return backpropagate(dy, activations(x, weights, relu), weights, lambda a: a >= 0)


def deep_relu_reversed_backward(dy, x, weights):
    dx, dweights = deep_relu_backward(dy, x, weights)
    return dx, dweights[::-1]


def two_layer(x, params):
    return np.tanh(x @ params["w1"] + params["b1"]) @ params["w2"] + params["b2"]


def two_layer_backward(dy, x, params):
    hidden = np.tanh(x @ params["w1"] + params["b1"])
    grads = {"w2": hidden.T @ dy, "b2": dy.sum(axis=0)}
    dz = dy @ params["w2"].T * (1 - hidden**2)
    grads.update(w1=x.T @ dz, b1=dz.sum(axis=0))
    return dz @ params["w1"].T, grads


def two_layer_mean_bias_backward(dy, x, params):
    dx, grads = two_layer_backward(dy, x, params)
    return dx, {**grads, "b2": dy.mean(axis=0)}


def pooled_features(x, kernel):
    return relu(kernel[0] * x[:-1] + kernel[1] * x[1:]).reshape(-1, 2)


def conv_relu_pool(x, kernel):
    return pooled_features(x, kernel).max(axis=1)


def conv_relu_pool_backward(dy, x, kernel):
    features = pooled_features(x, kernel)
    winners = np.arange(2) == features.argmax(axis=1)[:, None]
    dz = (dy[:, None] * winners * (features > 0)).ravel()
    return np.convolve(dz, kernel), np.array([dz @ x[:-1], dz @ x[1:]])


def tied_autoencoder(x, w):
    return np.tanh(x @ w) @ w.T


def tied_autoencoder_backward(dy, x, w):
    dz = dy @ w * (1 - np.tanh(x @ w) ** 2)
    return dz @ w.T, x.T @ dz


def causal_weights(q, k):
    visible = np.tri(len(q), dtype=bool)
    return softmax(np.where(visible, q @ k.T / np.sqrt(q.shape[1]), -np.inf), axis=1)


def causal_attention(q, k, v):
    return causal_weights(q, k) @ v


def causal_attention_backward(dy, q, k, v):
    p = causal_weights(q, k)
    ds = p * (dy @ v.T - np.sum(dy * (p @ v), axis=1, keepdims=True)) / np.sqrt(q.shape[1])
    return ds @ k, ds.T @ q, p.T @ dy


def causal_attention_value_width_backward(dy, q, k, v):
    p = causal_weights(q, k)
    ds = p * (dy @ v.T - np.sum(dy * (p @ v), axis=1, keepdims=True)) / np.sqrt(v.shape[1])
    return ds @ k, ds.T @ q, p.T @ dy


def masked_softmax(scores, mask):
    return softmax(np.where(mask == 1, scores, -1e9), axis=1)


def masked_softmax_leaky_backward(dy, scores, mask):
    p = masked_softmax(scores, mask)
    return (p * (dy - np.sum(dy * p, axis=1, keepdims=True)),)


def masked_softmax_backward(dy, scores, mask):
    return (mask * masked_softmax_leaky_backward(dy, scores, mask)[0],)


def moments(x):
    return {"mean": x.mean(axis=0), "variance": x.var(axis=0)}


def moments_backward(dy, x):
    return ((dy["mean"] + 2 * dy["variance"] * (x - x.mean(axis=0))) / len(x),)


def best_of(x):
    return x.max(axis=1), x.argmax(axis=1)


def best_of_backward(dy, x):
    return (dy[0][:, None] * (np.arange(x.shape[1]) == x.argmax(axis=1)[:, None]),)


STACK = {"x": floats("batch n"), "weights": [floats("n a"), floats("a b"), floats("b m")]}
SQUARE_STACK = {"x": floats("batch n"), "weights": [floats("n n") for _ in range(4)]}
TWO_LAYER = {
    "x": floats("batch n"),
    "params": {"w1": floats("n h"), "b1": floats("h"), "w2": floats("h m"), "b2": floats("m")},
}
ATTENTION = {"q": floats("time d"), "k": floats("time d"), "v": floats("time m")}
MASKED = {"scores": floats("batch n"), "mask": indices("batch n", 2)}

CASES = [
    Case(
        "sigmoid_network",
        Spec(sigmoid_network, sigmoid_network_backward, inputs=STACK),
        "pass",
        "Unbounded weights amplify the rounding of a * (1 - a) in saturated units.",
    ),
    Case(
        "sigmoid_network_twice",
        Spec(sigmoid_network, sigmoid_network_twice_backward, inputs=STACK),
        "wrong",
        "The slope is taken at the activation instead of at its argument.",
    ),
    Case(
        "sigmoid_network_updating",
        Spec(sigmoid_network, sigmoid_network_updating_backward, inputs=STACK),
        "unsafe",
        "The backward also takes a descent step on the caller's list of weights.",
    ),
    Case(
        "deep_relu",
        Spec(deep_relu, deep_relu_backward, inputs=SQUARE_STACK),
        "pass",
        "A dead layer puts every later unit exactly on its kink.",
    ),
    Case(
        "deep_relu_open",
        Spec(deep_relu, deep_relu_open_backward, inputs=SQUARE_STACK),
        "wrong",
        "The mask tests the output for >= 0, which always holds.",
    ),
    Case(
        "deep_relu_reversed",
        Spec(deep_relu, deep_relu_reversed_backward, inputs=SQUARE_STACK),
        "wrong",
        "The weight gradients are listed from the last layer to the first.",
    ),
    Case(
        "two_layer",
        Spec(two_layer, two_layer_backward, inputs=TWO_LAYER),
        "pass",
        "A dict of gradients, in another order than the dict of parameters.",
    ),
    Case(
        "two_layer_mean_bias",
        Spec(two_layer, two_layer_mean_bias_backward, inputs=TWO_LAYER),
        "wrong",
        "One gradient in the dict is averaged over the batch instead of summed.",
    ),
    Case(
        "conv_relu_pool",
        Spec(
            conv_relu_pool,
            conv_relu_pool_backward,
            inputs={"x": floats("2*n+1"), "kernel": floats("2")},
        ),
        "pass",
        "Dead units tie in the pool at generic inputs, and the ReLU masks them.",
    ),
    Case(
        "tied_autoencoder",
        Spec(
            tied_autoencoder,
            tied_autoencoder_backward,
            inputs={"x": floats("batch n"), "w": floats("n m")},
        ),
        "wrong",
        "w is used twice, and dw holds the encoder's share only.",
    ),
    Case(
        "causal_attention",
        Spec(causal_attention, causal_attention_backward, inputs=ATTENTION),
        "pass",
        "Scores of up to 1e6 beside -inf, with the row term taken from the output.",
    ),
    Case(
        "causal_attention_value_width",
        Spec(causal_attention, causal_attention_value_width_backward, inputs=ATTENTION),
        "wrong",
        "The backward scales by the width of the values, not of the keys.",
    ),
    Case(
        "masked_softmax",
        Spec(masked_softmax, masked_softmax_backward, inputs=MASKED),
        "pass",
        "A fully masked row is uniform and gets no gradient.",
    ),
    Case(
        "masked_softmax_leaky",
        Spec(masked_softmax, masked_softmax_leaky_backward, inputs=MASKED),
        "wrong",
        "A fully masked row is constant, yet gets a gradient.",
    ),
    Case(
        "moments",
        Spec(moments, moments_backward, inputs={"x": floats("batch n")}),
        "pass",
        "The output, and so dy, is a dict.",
    ),
    Case(
        "best_of",
        Spec(best_of, best_of_backward, inputs={"x": floats("batch n")}),
        "pass",
        "One of the two outputs is an integer array.",
    ),
]
