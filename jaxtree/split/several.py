"""The objective `Means` in JAX, but for absolute error. Arguments are as in split/scores.py."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxtree.split.criteria import POISSON
from jaxtree.split.gains import SMALL_SHIFT
from jaxtree.split.objectives import Means


def gain(objective: Means, sums: Array, total: Array, context: Any) -> Array:
    """Of a branch."""
    step = context.step[..., None]
    own = _per_mass(objective, sums)
    before = _per_mass(objective, total)
    terms = objective.divergence(step * (own - before), step * before)
    if objective.criterion == POISSON:  # a mean of zero has no logarithm
        terms = jnp.where((own <= 0) & (before > 0), jnp.inf, terms)
    return sums[..., 0].astype(float) * terms.sum(-1)


def cost(objective: Means, total: Array, context: Any, shift: float = 1.0) -> Array:
    mean = context.step * _per_mass(objective, total).mean(-1)
    return total[..., 0].astype(float) * objective.n_columns * objective.divergence(shift * context.deviation, mean)


def chance(objective: Means, total: Array, context: Any) -> Array:
    return cost(objective, total, context, SMALL_SHIFT) / SMALL_SHIFT**2


def _per_mass(objective: Means, sums: Array) -> Array:
    return sums[..., 1 : 1 + objective.n_columns].astype(float) / sums[..., :1].astype(float)
