"""The constant scores of least loss, from which the first round starts."""

import math

import numpy as np

from jaxtree.boost.elementary import log
from jaxtree.boost.gradients import Diverged, Gradients
from jaxtree.boost.losses import Pointwise, Softmax
from jaxtree.boost.quantiles import counted_rows, quantile_of
from jaxtree.ensemble import Link

LEAST_MEAN = 2.0**-400  # in place of 0, which has no logarithm
LEAST_SHARE = 1e-15  # likewise for a class without weight
WIDENING = 4.0
FARTHEST = 1e150
TOLERANCE = 1e-6


def baseline_of(rows: Gradients) -> np.ndarray:
    """[scores]"""
    loss = rows.loss
    if loss.link is Link.SOFTMAX or (loss.link is Link.SIGMOID and isinstance(loss, Pointwise)):
        return _of_classes(rows)
    if not isinstance(loss, Pointwise | Softmax):
        return np.array([_where_gradient_vanishes(rows)])
    if loss.quantile is not None:
        return np.array([quantile_of(*counted_rows(rows, rows.target, rows.examples.counts), loss.quantile)])
    mean = np.array([rows.mean(rows.target)])
    return log(mean.clip(LEAST_MEAN)) if loss.link is Link.EXP else mean


def _of_classes(rows: Gradients) -> np.ndarray:
    is_binary = rows.loss.link is Link.SIGMOID
    totals = rows.processes.bincount(rows.target, rows.weight, rows.loss.n_scores + is_binary)
    logs = log((totals / math.fsum(totals)).clip(LEAST_SHARE))
    return np.diff(logs) if is_binary else logs - math.fsum(logs) / len(logs)


def _where_gradient_vanishes(rows: Gradients) -> float:
    """Downhill from 0 in ever longer strides, and then within the last of them. It is 0 if the loss falls for ever."""
    from scipy.optimize import brentq

    def gradient_at(score: float) -> float:
        rows.scores.fill(score)
        rows.begin_round()
        gradient, _ = rows.mean_derivatives(0)
        return gradient

    at_zero = gradient_at(0.0)
    if math.isnan(at_zero):
        raise Diverged
    near = 0.0
    far = -math.copysign(1, at_zero)
    while at_zero and abs(far) < FARTHEST:
        downhill = gradient_at(far) * math.copysign(1, at_zero)
        if downhill < 0:
            return brentq(gradient_at, near, far, xtol=TOLERANCE**2, rtol=TOLERANCE, disp=False)
        if not downhill > 0:
            return far if downhill == 0 and abs(far) == 1 else near
        near = far
        far = far * WIDENING
    return 0.0
