"""The candidates of split/candidates.py for dense histograms, in JAX. Every array leads with nodes and features."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Integer

from jaxtree.split import candidates
from jaxtree.split.candidates import (
    EXHAUSTIVE_LEVELS,
    MISSING_ALONE,
    MISSING_LEFT,
    MISSING_RIGHT,
    MULTIWAY,
    ONEHOT,
    ORDERED,
    ORDERINGS,
    RARE_ROWS,
    SUBSET,
)
from jaxtree.split.scores import Rule


class Cells(NamedTuple):
    """Histograms with the missing values set apart. The slots that have weight are the cells, by ascending bin."""

    sums: Integer[Array, "nodes features slots channels"]
    bins: Integer[Array, "nodes features slots"]
    gap: Integer[Array, "nodes features channels"]  # the sums of the missing bin
    missing: Integer[Array, "nodes features"]  # its number

    @classmethod
    def of(cls, histograms: Array, bins: Any, missing: Any) -> "Cells":
        shape = histograms.shape
        bins = jnp.broadcast_to(jnp.arange(shape[2], dtype=jnp.int32) if bins is None else bins, shape[:3])
        if missing is None:
            return cls(histograms, bins, jnp.zeros_like(histograms[:, :, 0]), bins.max(2) + 1)
        missing = jnp.broadcast_to(jnp.asarray(missing, bins.dtype), shape[:2])
        is_gap = (bins == missing[..., None])[..., None]
        return cls(jnp.where(is_gap, 0, histograms), bins, add_up(jnp.where(is_gap, histograms, 0), 2), missing)


class Sides(NamedTuple):
    """The left sides, in the order that breaks ties. For MULTIWAY, the branches of the one split."""

    left: Integer[Array, "nodes features candidates channels"]
    valid: Bool[Array, "nodes features candidates"]
    position: Integer[Array, "nodes features candidates"]
    ordering: Integer[Array, "nodes features candidates"]
    side: Integer[Array, "nodes features candidates"]

    @classmethod
    def of(cls, left: Array, valid: Array, position: Any, ordering: int = 0, side: int = 0) -> "Sides":
        names = (jnp.broadcast_to(jnp.asarray(name, jnp.int32), valid.shape) for name in (position, ordering, side))
        return cls(left, valid, *names)


def add_up(sums: Array, axis: int) -> Array:
    return sums.sum(axis, dtype=sums.dtype)


def weight_of(rule: Rule, sums: Array) -> Array:
    return sums[..., 0] if rule.criterion.is_regression else add_up(_classes(rule, sums), -1)


def list_sides(rule: Rule, cells: Cells, method: int, guarded: bool, may_miss: bool) -> Sides:
    has_gap = weight_of(rule, cells.gap)[..., None] > 0
    if method == ORDERED:
        sides = _prefixes(rule, cells.sums, cells.bins)
    elif method == SUBSET:
        sides = _subsets(rule, _merge_rare(rule, cells) if guarded else cells)
    else:
        sides = _singles(rule, _gap_as_cell(cells) if method == MULTIWAY and may_miss and not rule.c45 else cells)
    sides = sides._replace(side=jnp.where(has_gap, MISSING_RIGHT, sides.side))
    return _with_gaps(rule, sides, cells, has_gap) if may_miss and method != MULTIWAY and not rule.c45 else sides


def most_sides(method: int, n_slots: int, n_classes: int) -> int:
    """About how many candidates `list_sides` gives a feature without missing values."""
    if method != SUBSET or n_classes <= 2:
        return n_slots
    return n_slots * min(n_classes, ORDERINGS) + 2 ** (min(n_slots, EXHAUSTIVE_LEVELS) - 1)


def branches(rule: Rule, cells: Cells, method: int, guarded: bool, cut: Array) -> Array:
    """The branch that each node's cut gives each slot of a nominal feature, or -1 where the slot is not a cell."""
    _, position, ordering, side = candidates.unpack(cut[:, None, None])
    is_cell = weight_of(rule, cells.sums) > 0
    if method == MULTIWAY:
        return jnp.where(is_cell, _count_before(is_cell), -1)
    if method == ONEHOT:
        is_left = cells.bins == position
    elif guarded:
        is_left = _in_subset(rule, _merge_rare(rule, cells), position, ordering)
        is_left = jnp.where(_is_rare(rule, cells.sums), is_left[..., -1:], is_left[..., :-1])
    else:
        is_left = _in_subset(rule, cells, position, ordering)
    return jnp.where(is_cell, (~is_left & (side != MISSING_ALONE)).astype(jnp.int32), -1)


def _classes(rule: Rule, sums: Array) -> Array:
    return sums[..., :-1] if rule.counts_rows else sums


def _count_before(is_cell: Array) -> Array:
    return lax.cumsum(is_cell.astype(jnp.int32), 2) - 1


def _joined(*parts: Sides) -> Sides:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays, 2), *parts)


def _prefixes(rule: Rule, sums: Array, bins: Array, ordering: int = 0) -> Sides:
    left = lax.cumsum(sums, 2)
    weight = weight_of(rule, left)
    return Sides.of(left, (weight_of(rule, sums) > 0) & (weight < weight[..., -1:]), bins, ordering)


def _singles(rule: Rule, cells: Cells) -> Sides:
    is_cell = weight_of(rule, cells.sums) > 0
    return Sides.of(cells.sums, is_cell & (is_cell.sum(2, keepdims=True) > 1), cells.bins)


def _with_gaps(rule: Rule, sides: Sides, cells: Cells, has_gap: Array) -> Sides:
    gap = cells.gap[:, :, None]
    twins = sides._replace(
        left=sides.left + gap, valid=sides.valid & has_gap, side=jnp.full_like(sides.side, MISSING_LEFT)
    )
    paired = jax.tree.map(lambda a, b: jnp.stack([a, b], 3).reshape(*a.shape[:2], -1, *a.shape[3:]), sides, twins)
    has_cell = (weight_of(rule, cells.sums) > 0).any(2, keepdims=True)
    # The missing values alone are written the other way round, which scores the same.
    return _joined(paired, Sides.of(gap, has_gap & has_cell, cells.missing[..., None] - 1, side=MISSING_ALONE))


def _appended(cells: Cells, sums: Array, last_bin: Array) -> Cells:
    return cells._replace(
        sums=jnp.concatenate([cells.sums, sums[:, :, None]], 2),
        bins=jnp.concatenate([cells.bins, last_bin[..., None]], 2),
    )


def _gap_as_cell(cells: Cells) -> Cells:
    return _appended(cells, cells.gap, cells.missing)


def _is_rare(rule: Rule, sums: Array) -> Array:
    return (sums[..., -1] if rule.counts_rows else weight_of(rule, sums)) < RARE_ROWS


def _merge_rare(rule: Rule, cells: Cells) -> Cells:
    rare = jnp.where(_is_rare(rule, cells.sums)[..., None], cells.sums, 0)
    return _appended(cells._replace(sums=cells.sums - rare), add_up(rare, 2), cells.missing + 1)


def _leading(rule: Rule, cells: Cells) -> Array:
    """[nodes, features, 1 or 3 or 4]: `candidates.leading_channels`, less the orderings that no node can have."""
    if rule.criterion.is_regression:
        return jnp.ones((*cells.missing.shape, 1), jnp.int32)
    totals = _classes(rule, add_up(cells.sums, 2) + cells.gap)
    if totals.shape[-1] <= 2:
        return totals.argmax(-1, keepdims=True)
    heaviest = jnp.argsort(-totals, stable=True)[..., :ORDERINGS]
    leading = jnp.where(jnp.take_along_axis(totals, heaviest, -1) > 0, heaviest, -1)
    return leading.at[..., 1].set(jnp.where(leading[..., 2] < 0, -1, leading[..., 1]))


def _shares(rule: Rule, sums: Array, channel: Array) -> Array:
    """What the cells are sorted by. Empty slots come last."""
    weight, part = weight_of(rule, sums), jnp.take_along_axis(sums, channel.clip(0)[..., None], -1)[..., 0]
    return jnp.where(weight > 0, part.astype(float) / weight.astype(float), jnp.inf)


def _is_exhaustive(is_cell: Array, leading: Array) -> Array:
    return (is_cell.sum(2, keepdims=True) <= EXHAUSTIVE_LEVELS) & (leading[..., 2:3] >= 0).any(-1, keepdims=True)


def _subsets(rule: Rule, cells: Cells) -> Sides:
    is_cell, leading = weight_of(rule, cells.sums) > 0, _leading(rule, cells)
    exhaustive, parts = _is_exhaustive(is_cell, leading), []
    for ordering in range(leading.shape[-1]):
        channel = leading[..., ordering, None]
        order = jnp.argsort(_shares(rule, cells.sums, channel), stable=True)
        sums, bins = jnp.take_along_axis(cells.sums, order[..., None], 2), jnp.take_along_axis(cells.bins, order, 2)
        sides = _prefixes(rule, sums, bins, ordering)
        parts.append(sides._replace(valid=sides.valid & (channel >= 0) & ~exhaustive))
    if leading.shape[-1] > 2:
        sides = _every_subset(cells.sums, is_cell)
        parts.append(sides._replace(valid=sides.valid & exhaustive))
    return _joined(*parts)


def _every_subset(sums: Array, is_cell: Array) -> Sides:
    n_bits = min(is_cell.shape[2], EXHAUSTIVE_LEVELS) - 1
    masks, bits = jnp.arange(2**n_bits), jnp.arange(n_bits)
    slots = (_count_before(is_cell)[:, :, None] < bits[:, None]).sum(3)
    first_cells = jnp.take_along_axis(sums, slots[..., None], 2, mode="clip")
    left = sum(
        (jnp.where((masks >> bit & 1 > 0)[:, None], first_cells[:, :, bit, None], 0) for bit in range(n_bits)),
        jnp.zeros_like(sums[:, :, :1]),
    )
    count = is_cell.sum(2, keepdims=True).clip(1, EXHAUSTIVE_LEVELS)
    return Sides.of(left, (masks > 0) & (masks < 1 << count - 1), masks)


def _in_subset(rule: Rule, cells: Cells, position: Array, ordering: Array) -> Array:
    is_cell, leading = weight_of(rule, cells.sums) > 0, _leading(rule, cells)
    shares = _shares(rule, cells.sums, jnp.take_along_axis(leading, ordering, -1))
    last = jnp.where(cells.bins == position, shares, jnp.inf).min(2, keepdims=True)
    in_prefix = (shares < last) | ((shares == last) & (cells.bins <= position))
    in_mask = position >> _count_before(is_cell).clip(0, EXHAUSTIVE_LEVELS) & 1 > 0
    return jnp.where(_is_exhaustive(is_cell, leading), in_mask, in_prefix)
