"""Which feature a node splits on, given the best split that each has to offer."""

from typing import NamedTuple

import numpy as np

from jaxtree import ragged
from jaxtree.split.candidates import FEATURE_SHIFT
from jaxtree.split.scores import C45_EPSILON

C45_AVERAGE_MARGIN = 1e-3
C45_MANY_VALUED = 0.3  # a column with this many levels a training row stays out of the average gain


class Offers(NamedTuple):
    """The best split of each run of a node's features, node by node and in the order that breaks ties.

    Within a feature the best is the first candidate within `slack` of that feature's highest gain. Within a run it is
    the best of the first feature whose highest gain is within `slack` of the run's. So the choice does not depend on
    how a kernel cuts the features into runs. C4.5 instead scans a feature's candidates from a gain of 0, and moves to
    one only if it is higher by more than `slack`.
    """

    per_node: np.ndarray  # how many offers each node has: one at least, and one a feature if the rule has `ratio`
    gain: np.ndarray  # the highest of the run; -inf if it has no split
    cut: np.ndarray
    slack: np.ndarray
    information: np.ndarray  # meaningful only if the rule has `ratio`
    n_allowed: np.ndarray  # meaningful only in C4.5


class Choice(NamedTuple):
    """Each node's split."""

    gain: np.ndarray  # -inf if there is none
    cut: np.ndarray
    slack: np.ndarray
    information: np.ndarray


def by_gain(offers: Offers) -> Choice:
    return _first_best(offers, offers.gain, offers.slack)


def by_gain_ratio(offers: Offers) -> Choice:
    useful = offers.gain > offers.slack
    information = np.where(useful, offers.information, 1)
    return _first_best(offers, np.where(useful, offers.gain / information, -np.inf), offers.slack / information)


def by_c45(offers: Offers, weight: np.ndarray, n_levels: np.ndarray, n_rows: float) -> Choice:
    """The best gain ratio among the features of at least average gain. `n_levels` is -1 for a numeric feature."""
    shape = len(weight), -1
    levels = n_levels[offers.cut >> FEATURE_SHIFT].reshape(shape)
    raw, n_allowed, information = (a.reshape(shape) for a in (offers.gain, offers.n_allowed, offers.information))
    numeric = levels < 0

    # A numeric feature pays for the number of cuts that it chose from.
    gain = (np.where(raw < C45_EPSILON, 0, raw) - numeric * np.log2(n_allowed.clip(1))) / weight[:, None]
    valid = np.isfinite(raw) & np.where(numeric, gain >= C45_EPSILON, n_allowed >= 2)
    ordinary = n_levels < C45_MANY_VALUED * n_rows - C45_EPSILON
    averaged = valid & ((levels < C45_MANY_VALUED * n_rows - C45_EPSILON) | ~ordinary.any())
    average = (gain * averaged).sum(1) / averaged.sum(1).clip(1)
    eligible = valid & (gain >= average[:, None] - C45_AVERAGE_MARGIN) & averaged.any(1, keepdims=True)
    eligible &= information >= C45_EPSILON
    ratio = np.where(eligible, gain * weight[:, None] / np.where(eligible, information, 1), 0)

    best, winner = np.zeros(len(weight)), np.zeros(len(weight), np.int64)
    for column in np.flatnonzero(ratio.any(0)):
        better = ratio[:, column] - best > C45_EPSILON
        best[better], winner[better] = ratio[better, column], column
    choice = _take(offers, ragged.offsets(offers.per_node)[:-1] + winner)
    return choice._replace(gain=np.where(best > 0, choice.gain, -np.inf))


def _first_best(offers: Offers, merit: np.ndarray, slack: np.ndarray) -> Choice:
    if len(merit) == len(offers.per_node):
        return _take(offers, slice(None))
    starts = ragged.offsets(offers.per_node)[:-1]
    tied = np.flatnonzero(merit >= np.maximum.reduceat(merit, starts).repeat(offers.per_node) - slack)
    return _take(offers, tied[tied.searchsorted(starts)])


def _take(offers: Offers, chosen: np.ndarray | slice) -> Choice:
    return Choice(offers.gain[chosen], offers.cut[chosen], offers.slack[chosen], offers.information[chosen])
