"""Each leaf's quantile on the devices, as quantiles.py finds it on the host.

The value of a rank is found a digit at a time from its leading bits. That needs only sums, so no row leaves its device.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.boost.quantiles import nearest_ranks, whole_weights
from jaxtree.kernels.interface import NO_LEAF
from jaxtree.kernels.xla.arrays import from_keys, take, to_keys
from jaxtree.split.runs import bit_length

DIGIT_BITS = 4
RADIX = 1 << DIGIT_BITS
KEY_BITS = 64
KEYS = np.iinfo(np.int64)

Combine = Callable[..., Array]  # over the devices: the sum, or the collective that is given


def leaf_quantiles(
    values: Array, weight: Array | None, leaf: Array, n_rows: Array, quantile: float, combined: Combine
) -> Array:
    """[nodes], as is `n_rows`. That of a node without rows of its own means nothing."""
    n_nodes = len(n_rows)
    mass = jnp.ones(len(leaf), jnp.int64)
    if weight is not None:
        heaviest = combined(jax.ops.segment_max(to_keys(weight), leaf, n_nodes), lax.pmax)
        mass = whole_weights(weight, take(from_keys(heaviest), leaf), take(bit_length(n_rows), leaf))
    lower_rank, upper_rank = nearest_ranks(combined(jax.ops.segment_sum(mass, leaf, n_nodes)), quantile)
    keys = to_keys(values)
    lower = _key_of_rank(keys, mass, leaf, lower_rank, combined)
    is_above = keys > take(lower, leaf)
    reached = combined(jax.ops.segment_sum(mass * ~is_above, leaf, n_nodes))
    following = combined(jax.ops.segment_min(jnp.where(is_above, keys, KEYS.max), leaf, n_nodes), lax.pmin)
    upper = jnp.where(reached >= upper_rank, lower, following)
    return (from_keys(lower) + from_keys(upper)) / 2


def _key_of_rank(keys: Array, mass: Array, leaf: Array, rank: Array, combined: Combine) -> Array:
    """[nodes]: the least key at which the masses, in the order of their keys, total `rank`."""
    n_nodes = len(rank)
    bits = keys ^ KEYS.min  # in order, if read without a sign

    def add_digit(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        """`found` has the digits so far, and `rank` counts among the rows that begin with them."""
        found, rank = state
        leading = lax.shift_right_logical(bits, jnp.int64(KEY_BITS - DIGIT_BITS * (number + 1)))
        is_candidate = (leaf != NO_LEAF) & (lax.shift_right_logical(leading, np.int64(DIGIT_BITS)) == take(found, leaf))
        cell = jnp.where(is_candidate, leaf * RADIX + (leading & (RADIX - 1)), -1)
        masses = combined(jax.ops.segment_sum(mass, cell, n_nodes * RADIX)).reshape(n_nodes, RADIX)
        is_passed = masses.cumsum(1) < rank[:, None]
        return (found << DIGIT_BITS) + is_passed.sum(1), rank - (masses * is_passed).sum(1)

    found, _ = lax.fori_loop(0, KEY_BITS // DIGIT_BITS, add_digit, (jnp.zeros_like(rank), rank))
    return found ^ KEYS.min
