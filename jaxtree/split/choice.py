"""Which feature a node splits on, given the best split that each has to offer. Arrays are NumPy's or JAX's."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from jaxtree.split.candidates import MISSING_LEFT, MULTIWAY, NONE_MISSING
from jaxtree.split.scores import C45_EPSILON, Rule
from jaxtree.tree import SPREAD, STAY

C45_AVERAGE_MARGIN = 1e-3
C45_MANY_VALUED = 0.3  # a column with this many levels a training row stays out of the average gain


class Offers(NamedTuple):
    """[nodes, runs]: the best split of each run of a node's features, in the order that breaks ties.

    Within a feature the best is the first candidate within `slack` of that feature's highest gain. Within a run it is
    the best of the first feature whose highest gain is within `slack` of the run's. So the choice does not depend on
    how a kernel cuts the features into runs. If the rule has `ratio`, each feature is a run. C4.5 scans a feature's
    candidates from a gain of 0, and moves to one only if it is higher by more than `slack`.
    """

    gain: Any  # the highest of the run; -inf if it has no split
    cut: Any
    slack: Any
    information: Any  # meaningful only if the rule has `ratio`
    n_allowed: Any  # meaningful only in C4.5

    def taken(self) -> "Choice":
        """Where there is but one offer for each node, and so no axis of runs."""
        return Choice(self.gain, self.cut, self.slack, self.information)

    @classmethod
    def none(cls, shape: Any, xp: Any = np) -> "Offers":
        zeros = partial(xp.zeros, shape)
        return cls(zeros(float) - np.inf, zeros(int), zeros(float), zeros(float), zeros(int))


class Choice(NamedTuple):
    """Each node's split."""

    gain: Any  # -inf if there is none
    cut: Any
    slack: Any
    information: Any


class Roles(NamedTuple):
    """bool [features]: how each takes part in C4.5's choice."""

    numeric: Any
    averaged: Any

    @classmethod
    def of(cls, numeric: np.ndarray, n_levels: np.ndarray, total_weight: float) -> "Roles":
        ordinary = np.where(numeric, -1, n_levels) < C45_MANY_VALUED * total_weight - C45_EPSILON
        return cls(numeric, ordinary | ~ordinary.any())


def choose(rule: Rule, offers: Offers, weight: Any, roles: Roles | None) -> Choice:
    """By gain, by gain ratio, or as C4.5 does, which alone needs each node's `weight` and the `roles`."""
    xp, gain = offers.gain.__array_namespace__(), offers.gain
    if roles is not None:
        ratio, winner = scanned_best(_c45_ratios(offers, weight[:, None], roles), C45_EPSILON)
        gain = xp.where(ratio[:, None] > 0, gain, -np.inf)
    elif rule.ratio:
        useful = gain > offers.slack
        information = xp.where(useful, offers.information, 1)
        _, winner = first_best(xp.where(useful, gain / information, -np.inf), offers.slack / information)
    else:
        _, winner = first_best(gain, offers.slack)
    places = xp.arange(len(winner)), winner
    return Choice(gain[places], offers.cut[places], offers.slack[places], offers.information[places])


def branching(rule: Rule, method: Any, side: Any, n_levels: Any) -> tuple[Any, Any]:
    """How many branches each split has, and which of them missing values take."""
    xp = side.__array_namespace__()
    n_branches, missing_branch = 0 * side + 2, 1 * (side != MISSING_LEFT)
    if rule.multiway:
        multiway, has_gap = method == MULTIWAY, (side != NONE_MISSING) & (not rule.c45)
        n_branches = xp.where(multiway, n_levels + has_gap, n_branches)
        missing_branch = xp.where(multiway, xp.where(has_gap, n_levels, STAY), missing_branch)
    if rule.c45 and rule.weighted:
        missing_branch = xp.where(side == NONE_MISSING, missing_branch, SPREAD)
    return n_branches, missing_branch


def first_best(merit: Any, slack: Any) -> tuple[Any, Any]:
    """The highest on the last axis, and the place of the first that is within `slack` of it."""
    xp, highest = merit.__array_namespace__(), merit.max(-1)
    places = xp.arange(merit.shape[-1], dtype=np.int32)
    return highest, xp.where(merit >= highest[..., None] - slack, places, places[-1]).min(-1)


def scanned_best(merit: Any, slack: Any) -> tuple[Any, Any]:
    """Go along the last axis from a merit of 0, moving to each that is higher by more than `slack`."""
    xp = merit.__array_namespace__()
    merits = xp.moveaxis(merit, -1, 0)

    def step(place: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        better = merits[place] - state[0] > slack
        return xp.where(better, merits[place], state[0]), xp.where(better, place, state[1])

    state = xp.zeros(merit.shape[:-1], float), xp.zeros(merit.shape[:-1], int)
    if xp is not np:
        return lax.fori_loop(0, len(merits), step, state)
    for place in np.flatnonzero(merits.any(1)):
        state = step(place, state)
    return state


def _c45_ratios(offers: Offers, weight: Any, roles: Roles) -> Any:
    """The gain ratio of the features of at least average gain, and 0 for the others."""
    xp, (raw, _, _, information, n_allowed) = weight.__array_namespace__(), offers
    # A numeric feature pays for the number of cuts that it chose from.
    gain = (xp.where(raw < C45_EPSILON, 0, raw) - roles.numeric * xp.log2(n_allowed.clip(1).astype(float))) / weight
    valid = xp.isfinite(raw) & xp.where(roles.numeric, gain >= C45_EPSILON, n_allowed >= 2)
    averaged = valid & roles.averaged
    average = (gain * averaged).sum(1, keepdims=True) / averaged.sum(1, keepdims=True).clip(1)
    eligible = valid & (gain >= average - C45_AVERAGE_MARGIN) & averaged.any(1, keepdims=True)
    eligible &= information >= C45_EPSILON
    return xp.where(eligible, gain * weight / xp.where(eligible, information, 1), 0)
