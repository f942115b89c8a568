"""Gated cells, scans and dynamic programmes."""

import numpy as np
from scipy.special import expit, logsumexp, softmax

from gradcheck import Spec, floats, indices
from tests.zoo.case import Case


def gru_gates(x, h, w, u):
    update = expit(x @ w[0] + h @ u[0])
    reset = expit(x @ w[1] + h @ u[1])
    return update, reset, np.tanh(x @ w[2] + (reset * h) @ u[2])


def gru(x, h, w, u):
    update, _, candidate = gru_gates(x, h, w, u)
    return (1 - update) * h + update * candidate


def gru_backward(dy, x, h, w, u):
    update, reset, candidate = gru_gates(x, h, w, u)
    dcandidate = dy * update * (1 - candidate**2)
    dupdate = dy * (candidate - h) * update * (1 - update)
    dgated = dcandidate @ u[2].T
    dreset = dgated * h * reset * (1 - reset)
    dx = dupdate @ w[0].T + dreset @ w[1].T + dcandidate @ w[2].T
    dh = dy * (1 - update) + dgated * reset + dupdate @ u[0].T + dreset @ u[1].T
    dw = np.stack([x.T @ dupdate, x.T @ dreset, x.T @ dcandidate])
    du = np.stack([h.T @ dupdate, h.T @ dreset, (reset * h).T @ dcandidate])
    return dx, dh, dw, du


def gru_ungated_backward(dy, x, h, w, u):
    update, _, candidate = gru_gates(x, h, w, u)
    dx, dh, dw, du = gru_backward(dy, x, h, w, u)
    du[2] = h.T @ (dy * update * (1 - candidate**2))
    return dx, dh, dw, du


def lstm_gates(x, h, w, u):
    i, f, o, g = np.split(x @ w + h @ u, 4, axis=1)
    return expit(i), expit(f), expit(o), np.tanh(g)


def lstm(x, h, c, w, u):
    i, f, o, g = lstm_gates(x, h, w, u)
    cell = f * c + i * g
    return o * np.tanh(cell), cell


def lstm_backward(dy, x, h, c, w, u):
    dhidden, dcell = dy
    i, f, o, g = lstm_gates(x, h, w, u)
    t = np.tanh(f * c + i * g)
    dcell = dcell + dhidden * o * (1 - t * t)
    di, df = dcell * g * i * (1 - i), dcell * c * f * (1 - f)
    da = np.hstack([di, df, dhidden * t * o * (1 - o), dcell * i * (1 - g * g)])
    return da @ w.T, da @ u.T, dcell * f, x.T @ da, h.T @ da


def lstm_hidden_only_backward(dy, x, h, c, w, u):
    return lstm_backward((dy[0], 0.0), x, h, c, w, u)


def leaky_states(x, decay):
    states = [x[0]]
    for frame in x[1:]:
        states.append(decay * states[-1] + frame)
    return np.array(states)


def leaky_states_backward(dy, x, decay):
    states = leaky_states(x, decay)
    dx = np.array(dy)
    for t in range(len(x) - 2, -1, -1):
        dx[t] += decay * dx[t + 1]
    return dx, np.sum(dx[1:] * states[:-1])


def leaky_states_in_place_backward(dy, x, decay):
    states = leaky_states(x, decay)
    for t in range(len(x) - 2, -1, -1):
        dy[t] += decay * dy[t + 1]
    return dy, np.sum(dy[1:] * states[:-1])


def discounted_return(rewards, gamma):
    return rewards @ gamma ** np.arange(len(rewards))


def discounted_return_backward(dy, rewards, gamma):
    t = np.arange(len(rewards))
    return dy * gamma**t, dy * np.sum(rewards * t * gamma ** (t - 1))


def char_rnn(x, w):
    states = {-1: np.zeros(x.shape[1])}
    for t in range(len(x)):
        states[t] = np.tanh(x[t] + w @ states[t - 1] / len(w))
    return np.array([states[t] for t in range(len(x))])


def char_rnn_clipped_backward(dy, x, w):
    states = char_rnn(x, w)
    dx, dw, dnext = np.zeros_like(x), np.zeros_like(w), 0
    for t in reversed(range(len(x))):
        dx[t] = (1 - states[t] ** 2) * (dy[t] + dnext)
        dnext = w.T @ dx[t] / len(w)
        if t:
            dw += np.outer(dx[t], states[t - 1]) / len(w)
    return np.clip(dx, -5, 5), np.clip(dw, -5, 5)


def char_rnn_truncated_backward(dy, x, w):
    states = char_rnn(x, w)
    dx, dw = np.zeros_like(x), np.zeros_like(w)
    for end in range(len(x)):
        dh = dy[end]
        for t in range(end, max(end - 10, -1), -1):
            delta = (1 - states[t] ** 2) * dh
            dx[t] += delta
            dh = w.T @ delta / len(w)
            if t:
                dw += np.outer(delta, states[t - 1]) / len(w)
    return dx, dw


def alignment_lattice(scores):
    """Log-sums over the paths that start at label 0, then stay or advance at each frame."""
    alpha = np.full(scores.shape, -np.inf)
    alpha[0, 0] = scores[0, 0]
    for t in range(1, len(scores)):
        advanced = np.concatenate([[-np.inf], alpha[t - 1, :-1]])
        alpha[t] = scores[t] + np.logaddexp(alpha[t - 1], advanced)
    return alpha


def alignment_loss(log_probs, labels):
    return -alignment_lattice(log_probs[:, labels])[-1, -1]


def alignment_occupancy(log_probs, labels):
    scores = log_probs[:, labels]
    alpha = alignment_lattice(scores)
    beta = alignment_lattice(scores[::-1, ::-1])[::-1, ::-1]
    return np.exp(alpha + beta - scores - alpha[-1, -1])


def alignment_loss_backward(dy, log_probs, labels):
    grad = np.zeros_like(log_probs)
    for label, occupancy in zip(labels, alignment_occupancy(log_probs, labels).T):
        grad[:, label] -= occupancy
    return (dy * grad,)


def alignment_loss_assigned_backward(dy, log_probs, labels):
    grad = np.zeros_like(log_probs)
    grad[:, labels] = -alignment_occupancy(log_probs, labels)
    return (dy * grad,)


def chain_messages(emissions, transitions, combine):
    messages = [emissions[0]]
    for emission in emissions[1:]:
        messages.append(combine(messages[-1][:, None] + transitions, axis=0) + emission)
    return messages


def crf_partition(emissions, transitions):
    return logsumexp(chain_messages(emissions, transitions, logsumexp)[-1])


def crf_partition_backward(dy, emissions, transitions):
    messages = chain_messages(emissions, transitions, logsumexp)
    demissions, dtransitions = np.zeros_like(emissions), np.zeros_like(transitions)
    demissions[-1] = dy * softmax(messages[-1])
    for t in range(len(emissions) - 1, 0, -1):
        pairs = softmax(messages[t - 1][:, None] + transitions, axis=0) * demissions[t]
        dtransitions += pairs
        demissions[t - 1] = pairs.sum(axis=1)
    return demissions, dtransitions


def viterbi_score(emissions, transitions):
    return chain_messages(emissions, transitions, np.max)[-1].max()


def viterbi_score_backward(dy, emissions, transitions):
    messages = chain_messages(emissions, transitions, np.max)
    demissions, dtransitions = np.zeros_like(emissions), np.zeros_like(transitions)
    state = messages[-1].argmax()
    demissions[-1, state] = dy
    for t in range(len(emissions) - 2, -1, -1):
        previous = (messages[t] + transitions[:, state]).argmax()
        dtransitions[previous, state] += dy
        demissions[t, previous] = dy
        state = previous
    return demissions, dtransitions


GRU = {
    "x": floats("batch n"),
    "h": floats("batch m", -1, 1),
    "w": floats("3 n m", -3, 3),
    "u": floats("3 m m", -3, 3),
}
LSTM = {
    "x": floats("batch n"),
    "h": floats("batch m", -1, 1),
    "c": floats("batch m"),
    "w": floats("n 4*m", -3, 3),
    "u": floats("m 4*m", -3, 3),
}
LEAKY = {"x": floats("time n"), "decay": floats("", -1, 1)}
RNN = {"x": floats("time n"), "w": floats("n n", -1, 1)}
ALIGNMENT = {"log_probs": floats("time vocab", -30, 0), "labels": indices("3", "vocab")}
LONG_ENOUGH = {"time": (3, None)}
CHAIN = {"emissions": floats("time tags"), "transitions": floats("tags tags")}

CASES = [
    Case(
        "gru",
        Spec(gru, gru_backward, inputs=GRU),
        "pass",
        "Three gates that saturate, with their weights stacked.",
    ),
    Case(
        "gru_ungated",
        Spec(gru, gru_ungated_backward, inputs=GRU),
        "wrong",
        "The candidate's third of du uses h without the reset gate.",
    ),
    Case(
        "lstm",
        Spec(lstm, lstm_backward, inputs=LSTM),
        "pass",
        "Two outputs, and four gates split from one product.",
    ),
    Case(
        "lstm_hidden_only",
        Spec(lstm, lstm_hidden_only_backward, inputs=LSTM),
        "wrong",
        "The upstream gradient of the second output is dropped.",
    ),
    Case(
        "leaky_states",
        Spec(leaky_states, leaky_states_backward, inputs=LEAKY),
        "pass",
        "A 0-d parameter shared by every step.",
    ),
    Case(
        "leaky_states_in_place",
        Spec(leaky_states, leaky_states_in_place_backward, inputs=LEAKY),
        "unsafe",
        "From two steps on, the adjoint is accumulated in the caller's dy.",
    ),
    Case(
        "discounted_return",
        Spec(
            discounted_return,
            discounted_return_backward,
            inputs={"rewards": floats("time"), "gamma": floats("", 0, 1)},
        ),
        "unstable",
        "At gamma = 0 the first term of dgamma is 0 * inf.",
    ),
    Case(
        "char_rnn_clipped",
        Spec(char_rnn, char_rnn_clipped_backward, inputs=RNN),
        "wrong",
        "Gradients are clipped to 5 inside the backward.",
    ),
    Case(
        "char_rnn_truncated",
        Spec(char_rnn, char_rnn_truncated_backward, inputs=RNN),
        "wrong",
        "Backpropagation through time stops after ten steps.",
    ),
    Case(
        "alignment_loss",
        Spec(alignment_loss, alignment_loss_backward, inputs=ALIGNMENT, sizes=LONG_ENOUGH),
        "pass",
        "A CTC-like recursion in log space, with -inf in the unreachable cells.",
    ),
    Case(
        "alignment_loss_assigned",
        Spec(alignment_loss, alignment_loss_assigned_backward, inputs=ALIGNMENT, sizes=LONG_ENOUGH),
        "wrong",
        "A label that occurs twice keeps only its last occupancy.",
    ),
    Case(
        "crf_partition",
        Spec(crf_partition, crf_partition_backward, inputs=CHAIN),
        "pass",
        "Log-sums grow into the thousands, while marginals stay below 1.",
    ),
    Case(
        "viterbi_score",
        Spec(viterbi_score, viterbi_score_backward, inputs=CHAIN),
        "pass",
        "Nested maxima; of tied paths, the first gets the gradient.",
    ),
]
