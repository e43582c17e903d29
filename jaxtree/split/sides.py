"""The left sides of split/candidates.py in JAX, for histograms that lie in runs.

A feature's sides come in *orderings*, each with a side for every slot. That is also the order that breaks ties.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.portable import clip
from jaxtree.split.candidates import EXHAUSTIVE_CATEGORIES, MULTIWAY, ONEHOT, ORDERED, ORDERINGS, RARE_ROWS, SUBSET
from jaxtree.split.objectives import Classes, Means, Objective, Ranks
from jaxtree.split.runs import Runs, take
from jaxtree.split.scores import rows_of, weight_of

BY_CODE = -1  # the ordering of ORDERED sides. The leading channels count from 0, and then again with rare bins pooled.
MASK_BITS = EXHAUSTIVE_CATEGORIES - 1


class Cells(NamedTuple):
    """Histograms with the missing values set apart. A node's occupied slots ascend by bin.

    Where a node has missing values or is charged, the last slot of its run must be free.
    """

    runs: Runs
    sums: Array  # [slots, features, channels]
    bins: Array  # int32 [slots, features]
    missing: Array  # int32 [nodes, features]: the bin of missing values
    missing_sums: Array  # [nodes, features, channels]
    total: Array  # [nodes, 1 or features, channels], missing values included

    @classmethod
    def of(cls, runs: Runs, sums: Array, bins: Array, missing: Array, total: Array, may_miss: bool) -> "Cells":
        if not may_miss:
            return cls(runs, sums, bins, missing, jnp.zeros_like(total), total)
        is_missing = (bins == runs.spread(missing))[..., None]
        return cls(runs, jnp.where(is_missing, 0, sums), bins, missing, runs.sum(jnp.where(is_missing, sums, 0)), total)

    @property
    def known(self) -> Array:
        return self.total - self.missing_sums

    def ending_in(self, sums: Array) -> "Cells":
        """With one more group of rows for each node, in its free slot and under the name of the missing bin."""
        runs = self.runs
        is_added = runs.is_last[:, None] & runs.spread(sums.any(-1))
        return self._replace(
            sums=jnp.where(is_added[..., None], runs.spread(sums), self.sums),
            bins=jnp.where(is_added, runs.spread(self.missing), self.bins),
        )


class Sides(NamedTuple):
    """[orderings, slots, features]. For MULTIWAY, the branches of the one split."""

    left: Array  # and channels
    is_valid: Array
    position: Array


def n_orderings(objective: Objective) -> int:
    """The most leading channels that a node can have."""
    if isinstance(objective, Means | Ranks):
        return ORDERINGS if isinstance(objective, Means) else 1
    n_classes = objective.n_classes if isinstance(objective, Classes) else 0
    return min(n_classes, ORDERINGS) if n_classes > 2 else 1


def orderings(objective: Objective, method: int, is_charged: bool) -> np.ndarray:
    """Those of a feature's sides, in turn."""
    if method == ORDERED:
        return np.array([BY_CODE], np.int32)
    count = n_orderings(objective) if method == SUBSET else 1
    return np.arange(BY_CODE, 2 * count, dtype=np.int32) if is_charged else np.arange(count, dtype=np.int32)


def least_slots(objective: Objective, method: int, n_categories: Any) -> Any:
    """That a run needs so that each set of its categories has a place, with one to spare."""
    count = n_orderings(objective)
    if method != SUBSET or count == 1:
        return 0
    return -(-(1 << (clip(n_categories, 1, EXHAUSTIVE_CATEGORIES) - 1)) // count)


def occupied(objective: Objective, cells: Cells) -> Array:
    return weight_of(objective, cells.sums) > 0


def count(objective: Objective, cells: Cells) -> Array:
    """[nodes, features]: the occupied bins."""
    return cells.runs.sum(occupied(objective, cells).astype(jnp.int32))


def list_sides(objective: Objective, method: int, cells: Cells) -> Sides:
    if method == SUBSET:
        return _subsets(objective, cells)
    if method == ORDERED:
        sides = _prefixes(objective, cells)
    else:
        has_several = cells.runs.spread(count(objective, cells) > 1)
        sides = Sides(cells.sums, occupied(objective, cells) & has_several, cells.bins)
    return jax.tree.map(lambda array: array[None], sides)


def pool_rare(objective: Objective, cells: Cells) -> tuple[Cells, Array]:
    """The cells with each node's rare bins as one group, and which slots those were."""
    is_rare = occupied(objective, cells) & (rows_of(objective, cells.sums) < RARE_ROWS)
    rare = jnp.where(is_rare[..., None], cells.sums, 0)
    return cells._replace(sums=cells.sums - rare).ending_in(cells.runs.sum(rare)), is_rare


def branches(objective: Objective, method: int, cells: Cells, ordering: Array, position: Array) -> Array:
    """[slots, features]: the branch of each occupied bin, under each node's split of a nominal feature."""
    runs = cells.runs
    if method == MULTIWAY:
        return rank(objective, cells)
    if method == ONEHOT:
        return (cells.bins != runs.spread(position)).astype(jnp.int32)
    is_pooled, ordering = jnp.divmod(ordering, n_orderings(objective))
    is_pooled = runs.spread(is_pooled > 0)
    pooled, is_rare = pool_rare(objective, cells)
    cells = cells._replace(
        sums=jnp.where(is_pooled[..., None], pooled.sums, cells.sums),
        bins=jnp.where(is_pooled, pooled.bins, cells.bins),
    )
    is_left = _in_subset(objective, cells, ordering, position)
    of_pool = take(is_left, runs.spread(runs.start + runs.size - 1))
    return (~jnp.where(is_pooled & is_rare, of_pool, is_left)).astype(jnp.int32)


def rank(objective: Objective, cells: Cells) -> Array:
    """Of each occupied bin among its node's."""
    return cells.runs.running_sum(occupied(objective, cells).astype(jnp.int32)) - 1


def _prefixes(objective: Objective, cells: Cells) -> Sides:
    left = cells.runs.running_sum(cells.sums)
    is_proper = weight_of(objective, left) < cells.runs.spread(weight_of(objective, cells.known))
    return Sides(left, occupied(objective, cells) & is_proper, cells.bins)


def _subsets(objective: Objective, cells: Cells) -> Sides:
    runs = cells.runs
    leading = _leading(objective, cells.total)

    def by_share(channel: Array) -> Sides:
        shares = _shares(objective, cells, channel)
        owner, slot = (jnp.broadcast_to(array[:, None], shares.shape) for array in (runs.owner, runs.slot))
        order = lax.sort((owner, shares, slot), dimension=0, num_keys=2)[-1]
        columns = jnp.arange(order.shape[1])
        in_order = cells._replace(sums=take(cells.sums, order, columns), bins=take(cells.bins, order, columns))
        sides = _prefixes(objective, in_order)
        return sides._replace(is_valid=sides.is_valid & runs.spread(channel >= 0))

    sides = jax.vmap(by_share, -1)(leading)
    if n_orderings(objective) == 1:
        return sides
    is_exhaustive = runs.spread(_is_exhaustive(objective, cells, leading))
    every = _every_subset(objective, cells)
    return Sides(
        jnp.where(is_exhaustive[..., None], every.left, sides.left),
        jnp.where(is_exhaustive, every.is_valid, sides.is_valid),
        jnp.where(is_exhaustive, every.position, sides.position),
    )


def _every_subset(objective: Objective, cells: Cells) -> Sides:
    """The masks from 1 up are laid along a node's run, one ordering after the other."""
    runs = cells.runs
    ordering = jnp.arange(n_orderings(objective), dtype=jnp.int32)[:, None]
    mask = (ordering * runs.spread(runs.size) + runs.offset + 1)[..., None]
    bit = jnp.where(occupied(objective, cells), rank(objective, cells), MASK_BITS)
    by_bit = jnp.zeros((MASK_BITS, len(runs.start), *cells.sums.shape[1:]), cells.sums.dtype)
    by_bit = by_bit.at[bit, runs.owner[:, None], jnp.arange(bit.shape[1])].add(cells.sums, mode="drop")
    left: Any = sum((mask[..., None] >> at & 1) * runs.spread(by_bit[at]) for at in range(MASK_BITS))
    n_masks = 1 << (count(objective, cells).clip(1, EXHAUSTIVE_CATEGORIES) - 1)
    return Sides(left, mask < runs.spread(n_masks), mask)


def _in_subset(objective: Objective, cells: Cells, ordering: Array, position: Array) -> Array:
    runs = cells.runs
    leading = _leading(objective, cells.total)
    shares = _shares(objective, cells, jnp.take_along_axis(leading, ordering[..., None], -1, mode="clip")[..., 0])
    position = runs.spread(position)
    is_end = occupied(objective, cells) & (cells.bins == position)
    last = runs.spread(runs.max(jnp.where(is_end, shares, -jnp.inf)))
    in_prefix = (shares < last) | ((shares == last) & (cells.bins <= position))
    if n_orderings(objective) == 1:
        return in_prefix
    in_mask = (position >> rank(objective, cells).clip(0, MASK_BITS)) & 1 > 0
    return jnp.where(runs.spread(_is_exhaustive(objective, cells, leading)), in_mask, in_prefix)


def _leading(objective: Objective, total: Array) -> Array:
    """[nodes, 1 or features, orderings]: the leading channels, or -1 where a node has fewer."""
    if isinstance(objective, Means):
        return jnp.broadcast_to(1 + jnp.arange(ORDERINGS) % objective.n_columns, (*total.shape[:2], ORDERINGS))
    if not isinstance(objective, Classes):
        return jnp.ones((*total.shape[:2], 1), jnp.int32)
    weights = total[..., : objective.n_classes]
    if n_orderings(objective) == 1:
        return weights.argmax(-1, keepdims=True)
    weight, heaviest = lax.top_k(weights, n_orderings(objective))
    is_first = jnp.arange(n_orderings(objective)) == 0
    return jnp.where(is_first | ((weight > 0) & (weight[..., 2:3] > 0)), heaviest, -1)


def _shares(objective: Objective, cells: Cells, channel: Array) -> Array:
    """What the bins are sorted by. Empty slots come last."""
    weight = weight_of(objective, cells.sums)
    if isinstance(objective, Ranks):
        masses = cells.sums[..., : objective.n_classes] >> objective.rank_shift
        part = (masses * np.arange(objective.n_classes, dtype=np.int64)).sum(-1)
    else:
        part = jnp.take_along_axis(cells.sums, cells.runs.spread(channel)[..., None], -1, mode="clip")[..., 0]
    # If several channels had one divisor, XLA would multiply by its reciprocal, and equal shares would come out apart.
    divisor = jnp.where(part == 0, 1, weight)
    return jnp.where(weight > 0, part.astype(float) / divisor.astype(float), jnp.inf)


def _is_exhaustive(objective: Objective, cells: Cells, leading: Array) -> Array:
    return (count(objective, cells) <= EXHAUSTIVE_CATEGORIES) & (leading[..., 2] >= 0)
