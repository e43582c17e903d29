"""Absolute error in JAX, from the weight at or below each of the task's values. Arguments are as in split/scores.py."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxtree.split.gains import median_cost, median_gain
from jaxtree.split.objectives import Means, Ranks


def gain(objective: Means | Ranks, sums: Array, total: Array, context: Any) -> Array:
    """Of a branch."""
    below, weight = _below(objective, total, context)
    return _over_values(median_gain(*_below(objective, sums, context), 2 * below < weight), context)


def cost(objective: Means | Ranks, total: Array, context: Any) -> Array:
    return _over_values(median_cost(*_below(objective, total, context)), context)


chance = cost


def _below(objective: Means | Ranks, sums: Array, context: Any) -> tuple[Array, Array]:
    """For each value but the last, and then the whole weight."""
    if isinstance(objective, Means):
        moments = sums[..., 1 : objective.n_columns].astype(float)
        return context.step[..., None] * moments, sums[..., :1].astype(float)
    running = sums[..., : objective.n_classes].cumsum(-1, dtype=sums.dtype).astype(float)
    return running[..., :-1], running[..., -1:]


def _over_values(terms: Array, context: Any) -> Array:
    return (terms * jnp.diff(context.values).clip(0)).sum(-1)
