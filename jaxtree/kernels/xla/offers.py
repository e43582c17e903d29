"""The split that each feature offers each node of a batch: between its bins, and inside them."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.data.steps import LAST_STEP, STEP_BITS
from jaxtree.kernels.xla.arrays import put, take
from jaxtree.kernels.xla.entries import Work
from jaxtree.kernels.xla.plan import NO_FEATURE, Group
from jaxtree.kernels.xla.tiles import Jobs, Kin, TileRequest, sweep
from jaxtree.split import sides
from jaxtree.split.candidates import MISSING_ALONE, MULTIWAY, ORDERED, ZOOMED_BINS
from jaxtree.split.offers import Candidates, Charges, Offers, Search, best_offers, extent, score_candidates
from jaxtree.split.policy import Choice, c45_least_weight, random_position
from jaxtree.split.scores import Bounds, Context, weight_of
from jaxtree.split.sides import Cells

N_STEPS = LAST_STEP + 1
N_FLOATS = Offers._fields.index("n_allowed")
REFINED_BINS = 2
FINE_SLOTS = 1 << 11  # of a tile of codes, at least


class Batch(NamedTuple):
    """[nodes]: what their search needs to know."""

    jobs: Jobs
    context: Context
    tolerance: Array
    chance: Array | None
    bounds: Bounds | None  # without a direction
    key: Array | None


def pack(offers: Offers) -> Array:
    """On a last axis of float64, which holds their integers exactly. One scatter then records them all."""
    return jnp.stack([jnp.broadcast_to(jnp.asarray(field, float), offers.gain.shape) for field in offers], -1)


def unpack(table: Array) -> Offers:
    fields = jnp.moveaxis(table, -1, 0)
    return Offers(*fields[:N_FLOATS], *fields[N_FLOATS:].astype(jnp.int32))


def no_offers(*shape: int) -> Array:
    return jnp.broadcast_to(np.array([-np.inf] + [0.0] * (len(Offers._fields) - 1)), (*shape, len(Offers._fields)))


def bins_request(work: Work, group: Group, features: Array, is_wanted: Array, kin: Kin | None = None) -> TileRequest:
    """For the bins of some features, [nodes, width] or the same [1, width] for all."""
    features = jnp.where(features == NO_FEATURE, features[:, :1], features)
    missing = take(work.facts.missing, features) * (features != NO_FEATURE)

    def read(row: Array, node: Array) -> Array:
        if len(features) == 1:
            return work.bins(row.ravel(), features.T, group.is_wide).reshape(-1, *row.shape)
        return work.bins(row, jnp.moveaxis(take(features, node), -1, 0), group.is_wide)

    return TileRequest(group, is_wanted, missing.max() + 1, missing, read, kin)


def between_bins(
    work: Work, batch: Batch, group: Group, features: Array, is_wanted: Array, table: Array, kin: Any, store: Any
) -> tuple[Array, Any]:
    """Record the offers of some `features`, as for `bins_request`, in a packed table of [nodes, all features]."""

    def record(table: Array, node: Array, cells: Cells) -> Array:
        own = take(features, node)
        found = _offers(work, batch, group.search, node, own, cells)
        places = jnp.where((node[:, None] < 0) | (own == NO_FEATURE), -1, node[:, None] * table.shape[1] + own)
        return put(lax.collapse(table, 0, 2), places, pack(found)).reshape(table.shape)

    return sweep(work, batch.jobs, bins_request(work, group, features, is_wanted, kin), record, table, store)


def zoom(work: Work, batch: Batch, is_zoomed: Array, table: Array) -> Array:
    """Replace some offers of a packed table by those of their codes. Each node takes its features one at a time."""
    nodes = jnp.arange(len(table))

    def next_feature(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_waiting, table = state
        feature = is_waiting.argmax(1).astype(jnp.int32)
        coarse = unpack(table[nodes, feature])
        found = _inside_bins(work, batch, feature, coarse, is_waiting.any(1), refines=False)
        is_done = jnp.arange(table.shape[1]) == feature[:, None]
        return is_waiting & ~is_done, jnp.where((is_waiting & is_done)[..., None], pack(found)[:, None], table)

    return lax.while_loop(lambda state: state[0].any(), next_feature, (is_zoomed, table))[1]


def refine(work: Work, batch: Batch, feature: Array, coarse: Offers, is_coarse: Array) -> Offers:
    """Each node's split, [nodes], with those that are in the bins of a column with steps turned into codes."""
    in_codes = coarse._replace(
        position=jnp.where(is_coarse, (coarse.position << STEP_BITS) | LAST_STEP, coarse.position),
        above=jnp.where(is_coarse, coarse.above << STEP_BITS, coarse.above),
    )
    if work.plan.random_cuts:
        return in_codes
    is_moved = is_coarse & (coarse.side != MISSING_ALONE)
    found = _inside_bins(work, batch, feature, coarse, is_moved, refines=True)
    is_beyond = found.above >> STEP_BITS >= coarse.position + REFINED_BINS
    moved = in_codes._replace(
        position=found.position,
        above=jnp.where(is_beyond, in_codes.above, found.above),
        left_value=found.left_value,
        right_value=found.right_value,
    )
    return jax.tree.map(lambda new, old: jnp.where(is_moved, new, old), moved, in_codes)


def _inside_bins(work: Work, batch: Batch, feature: Array, coarse: Offers, is_wanted: Array, refines: bool) -> Offers:
    """The offers of one feature a node, from the codes of a few bins.

    Those are counted from 1. All lower codes count as 0, all higher ones as the next, and missing values come last.
    """
    n_codes = (REFINED_BINS if refines else ZOOMED_BINS) * N_STEPS
    first_bin = coarse.position if refines else coarse.first
    origin = (first_bin << STEP_BITS) - 1
    missing = take(work.facts.missing, feature)
    ordered = [group for group in work.plan.groups if group.search.method == ORDERED]
    narrow = min(ordered, key=lambda group: bool(group.is_wide))
    group = narrow._replace(n_slots=max(FINE_SLOTS, narrow.n_slots), width=1)

    def read(row: Array, node: Array) -> Array:
        own, lowest, own_origin, own_missing = (take(field, node) for field in (feature, first_bin, origin, missing))
        bins = work.bins(row, own, is_wide=False)
        is_near = (bins >= lowest) & (bins < lowest + n_codes // N_STEPS)
        code = work.codes(row, own, bins, is_near) - own_origin
        return jnp.where(bins == own_missing, n_codes + 2, code.clip(0, n_codes + 1))[None]

    def record(table: Array, node: Array, cells: Cells) -> Array:
        side = take(coarse.side, node) if refines else None
        found = _offers(work, batch, group.search, node, take(feature, node)[:, None], cells, side)
        return put(table, node, pack(found)[:, 0])

    request = TileRequest(group, is_wanted, n_codes + 3, jnp.full((1, 1), n_codes + 2, jnp.int32), read)
    found = unpack(sweep(work, batch.jobs, request, record, no_offers(len(feature)))[0])
    above = jnp.where(found.above == n_codes + 2, missing << STEP_BITS, origin + found.above)
    return found._replace(position=origin + found.position, above=above)


def _offers(
    work: Work, batch: Batch, search: Search, node: Array, features: Array, cells: Cells, refined_side: Any = None
) -> Offers:
    """Of a tile's nodes and their `features`."""
    rule, facts = work.plan.rule, work.facts
    own = jax.tree.map(lambda field: take(field, node)[:, None], batch)
    context = own.context._replace(values=facts.values)
    if rule.choice is Choice.C45:
        known = weight_of(rule.objective, cells.known) * context.unit
        context = context._replace(least_weight=c45_least_weight(facts.limits, known, search.method == MULTIWAY))
    bounds = own.bounds and own.bounds._replace(direction=take(facts.direction, features))
    charges = Charges(take(facts.charge_rate, features), own.chance) if search.is_charged else None
    found, n_allowed = score_candidates(rule, search, cells, context, bounds, charges)

    is_tried: Any = True
    if refined_side is not None:
        is_tried = _is_refinement(work, cells, found, refined_side)
    elif work.plan.random_cuts and search.method == ORDERED:
        is_tried = _is_drawn(work, cells, found, own.key, features)
    found = found._replace(gain=jnp.where(is_tried, found.gain, -jnp.inf))
    scans = rule.choice is Choice.C45 and search.method != MULTIWAY and refined_side is None
    return best_offers(rule.objective, search, cells, found, own.tolerance, scans)._replace(n_allowed=n_allowed)


def _is_refinement(work: Work, cells: Cells, found: Candidates, side: Array) -> Array:
    is_near = sides.occupied(work.plan.objective, cells) & (cells.bins <= REFINED_BINS * N_STEPS)
    last = cells.runs.spread(cells.runs.max(jnp.where(is_near, cells.bins, 0)))
    is_cut = (cells.bins > 0) & ((cells.bins <= N_STEPS) | (cells.bins < last))
    return is_cut & (found.side == cells.runs.spread(side)[:, None])


def _is_drawn(work: Work, cells: Cells, found: Candidates, key: Array, features: Array) -> Array:
    runs = cells.runs
    first, last = (end.astype(jnp.int64) for end in extent(work.plan.objective, cells))
    drawn = runs.spread(random_position(key, features.astype(jnp.uint64), first, last))
    is_left = sides.occupied(work.plan.objective, cells) & (cells.bins <= drawn)
    position = runs.spread(runs.max(jnp.where(is_left, cells.bins, -1)))
    return (cells.bins == position) | (found.side == MISSING_ALONE)
