"""Which feature a node splits on, given the best split that each has to offer. Arrays are JAX's."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.split.policy import C45_AVERAGE_MARGIN, C45_EPSILON, C45_MANY_VALUED
from jaxtree.split.runs import Runs, bisect, bit_length, take


class C45Roles(NamedTuple):
    """bool [features]: how each takes part in C4.5's choice."""

    is_numeric: Array
    is_averaged: Array

    @classmethod
    def of(cls, is_numeric: Array, is_nominal: Array, n_categories: Array, root_weight: Array) -> "C45Roles":
        is_ordinary = is_numeric | (is_nominal & (n_categories < C45_MANY_VALUED * root_weight - C45_EPSILON))
        return cls(is_numeric, is_ordinary | ~is_ordinary.any())


def first_best(merit: Array, tolerance: Array, turn: Array | None = None) -> Array:
    """The place on the last axis of the first, or the first by `turn`, that is within `tolerance` of the highest."""
    is_tied = merit >= merit.max(-1, keepdims=True) - tolerance
    return is_tied.argmax(-1) if turn is None else jnp.where(is_tied, turn, np.iinfo(turn.dtype).max).argmin(-1)


def best_ratio(gain: Array, information: Array, tolerance: Array, turn: Array | None = None) -> Array:
    """`first_best` by gain ratio, of those that gain anything."""
    is_useful = gain > tolerance
    information = jnp.where(is_useful, information, 1)
    return first_best(jnp.where(is_useful, gain / information, -jnp.inf), tolerance / information, turn)


def c45_best(gain: Array, information: Array, n_allowed: Array, weight: Array, roles: C45Roles) -> tuple[Array, Array]:
    """Of [nodes, features] in true units, the best gain ratio of at least average gain, and whether there is any."""
    # A numeric feature pays for the number of cuts that it chose from.
    paid = roles.is_numeric * jnp.log2(n_allowed.clip(1).astype(float))
    net = (jnp.where(gain < C45_EPSILON, 0, gain) - paid) / weight
    is_valid = jnp.isfinite(gain) & jnp.where(roles.is_numeric, net >= C45_EPSILON, n_allowed >= 2)
    is_averaged = is_valid & roles.is_averaged
    n_averaged = is_averaged.sum(1, keepdims=True)
    average = jnp.where(is_averaged, net, 0).sum(1, keepdims=True) / n_averaged.clip(1)
    is_eligible = is_valid & (net >= average - C45_AVERAGE_MARGIN) & (n_averaged > 0) & (information >= C45_EPSILON)
    ratios = jnp.where(is_eligible, net * weight / information, 0)
    ratio, winner = scanned_best(Runs.single(ratios.shape[1]), ratios.T, jnp.full((1, 1), C45_EPSILON))
    return winner[0], ratio[0] > 0


def scanned_best(runs: Runs, merit: Array, tolerance: Array) -> tuple[Array, Array]:
    """Go along each run of [slots, columns] from a merit of 0, moving to each that is higher by more than `tolerance`.

    Gives the last merit, or -inf without a move, and its slot. All that the scan has passed are too low to move to, so
    a move is a search of the running maximum. Moves are then chained by doubling, and no loop has a trip for each slot.
    """
    columns = jnp.arange(merit.shape[1])
    highest = runs.running_max(merit)

    def move(origin: Array, start: Array, size: Array, tolerance: Array) -> tuple[Array, Array]:
        start = jnp.broadcast_to(start[:, None], origin.shape)
        found = bisect(lambda slot: take(highest, slot, columns) - origin > tolerance, start, size[:, None])
        return found, found < start + size[:, None]

    goal, moves = move(merit.clip(0), *runs.spread((runs.start, runs.size, tolerance)))
    goal = jnp.where(moves, goal, runs.slot[:, None])
    goal = lax.fori_loop(jnp.int32(0), bit_length(runs.size.max()), lambda _, goal: take(goal, goal, columns), goal)
    first, moves = move(jnp.zeros((len(runs.start), len(columns))), runs.start, runs.size, tolerance)
    winner = take(goal, first, columns)
    return jnp.where(moves, take(merit, winner, columns), -jnp.inf), winner
