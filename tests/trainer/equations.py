"""The papers' equations in NumPy, one video and one step at a time. Nothing here is Keras's."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(x, h, c, wx, wh, b):
    n = len(h)
    i, f, g, o = (
        x @ wx[:, k : k + n] + h @ wh[:, k : k + n] + b[k : k + n] for k in range(0, 4 * n, n)
    )
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def boundary_encoder(frames, z, first, detector, second):
    """The video vector and the boundaries, with the segments gathered as the paper describes."""
    w_sx, w_sh, b_s, v_s = detector
    h = c = np.zeros(len(w_sh))
    segments, boundaries = [], []
    for t, x in enumerate(frames):
        s = t > 0 and sigmoid(v_s @ (x @ w_sx + h @ w_sh + b_s)) > z[t]
        boundaries.append(float(s))
        if s:
            segments.append(h)
            h = c = np.zeros_like(h)
        h, c = lstm(x, h, c, *first)
    segments.append(h)
    h = c = np.zeros_like(h)
    for segment in segments:
        h, c = lstm(segment, h, c, *second)
    return h, boundaries


def relaxed_boundary_encoder(frames, fired, first, detector, second, anchors=None):
    """The same with s = fired + sigmoid - anchor: equal in value, with Eq. 12 as its slope."""
    w_sx, w_sh, b_s, v_s = detector
    h = c = big_h = big_c = np.zeros(len(w_sh))
    chances = []
    for t, x in enumerate(frames):
        chances.append(sigmoid(v_s @ (x @ w_sx + h @ w_sh + b_s)))
        s = fired[t] + (chances[t] - anchors[t] if anchors and t else 0)
        new_h, new_c = lstm(h, big_h, big_c, *second)
        big_h, big_c = s * new_h + (1 - s) * big_h, s * new_c + (1 - s) * big_c
        h, c = lstm(x, h * (1 - s), c * (1 - s), *first)
    return lstm(h, big_h, big_c, *second)[0], chances


def gru(x, h, wx, b, w_gates, w_candidate, extra=0):
    n = len(h)
    terms = x @ wx + b + extra
    z = sigmoid(terms[:n] + h @ w_gates[:, :n])
    r = sigmoid(terms[n : 2 * n] + h @ w_gates[:, n:])
    return z * np.tanh(terms[2 * n :] + (r * h) @ w_candidate) + (1 - z) * h
