"""Each node's best split: which features it asks for offers, and which offer it takes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.data.matrices import NO_STEPS
from jaxtree.kernels.xla.arrays import put, take
from jaxtree.kernels.xla.entries import Work
from jaxtree.kernels.xla.offers import Batch, between_bins, no_offers, refine, unpack, zoom
from jaxtree.kernels.xla.plan import NO_FEATURE, NO_METHOD, Group
from jaxtree.kernels.xla.tiles import NOT_KEPT, Kin
from jaxtree.split.candidates import ORDERED, ZOOMED_BINS
from jaxtree.split.choice import C45Roles, best_ratio, c45_best, first_best
from jaxtree.split.offers import Offers
from jaxtree.split.policy import Choice, draw

Stores = tuple[Any, ...]  # for each group, the histograms that are kept of each block of its features in turn, or None


class Best(NamedTuple):
    """[nodes]"""

    feature: Array
    offer: Array  # packed
    is_coarse: Array  # whether it is in the bins of a column with steps

    @property
    def is_found(self) -> Array:
        return unpack(self.offer).gain > -jnp.inf


def search(
    work: Work, batch: Batch, is_permitted: Array, root_weight: Array, kin: Kin | None, stores: Stores
) -> tuple[Array, Offers, Stores]:
    """Each node's feature and its offer, among those that are permitted it: bool [nodes, features]."""
    if work.plan.draws_features:
        best = _search_draws(work, batch, is_permitted, root_weight)
    else:
        table, stores = _gather_offers(work, batch, is_permitted, kin, stores)
        best = _choose(work, batch, table, is_permitted, root_weight)
    offer = unpack(best.offer)
    if work.rows.bins.steps is not None:
        offer = refine(work, batch, best.feature, offer, best.is_coarse & best.is_found)
    return best.feature, offer, stores


def _search_draws(work: Work, batch: Batch, is_permitted: Array, root_weight: Array) -> Best:
    """Each node searches some features in its own order, and as many again while none can split it."""
    n_nodes, width = is_permitted.shape
    nodes = jnp.arange(n_nodes)
    n_features = (work.facts.method != NO_METHOD).sum()
    count = work.facts.limits.max_features

    def shuffle(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        order, turn = state
        other = nodes * width + draw(batch.key, step.astype(jnp.uint64), n_features)
        drawn = nodes * width + take(order, other)
        return put(order, other, take(order, nodes * width + step)), put(turn, drawn, jnp.full(n_nodes, step))

    def next_draw(state: tuple[Array, Any, Best]) -> tuple[Array, Any, Best]:
        first, shuffled, best = state
        stop = jnp.minimum(first + count, n_features)
        shuffled = lax.fori_loop(first, stop, shuffle, shuffled)
        turn = shuffled[1].reshape(n_nodes, width)
        is_wanted = is_permitted & (turn >= first) & ~best.is_found[:, None]
        table, _ = _gather_offers(work, batch, is_wanted, None, (None,) * len(work.plan.groups))
        found = _choose(work, batch, table, is_wanted, root_weight, turn)
        return stop, shuffled, jax.tree.map(lambda old, new: jnp.where(best.is_found, old.T, new.T).T, best, found)

    def is_stuck(state: tuple[Array, Any, Best]) -> Array:
        return (state[0] < n_features) & (is_permitted.any(1) & ~state[2].is_found).any()

    unshuffled = jnp.tile(jnp.arange(width), n_nodes), jnp.full(n_nodes * width, -1)
    nothing = Best(jnp.zeros(n_nodes, jnp.int32), no_offers(n_nodes), jnp.zeros(n_nodes, bool))
    return lax.while_loop(is_stuck, next_draw, (jnp.int64(0), unshuffled, nothing))[2]


def _gather_offers(work: Work, batch: Batch, is_wanted: Array, kin: Kin | None, stores: Stores) -> tuple[Array, Stores]:
    """A packed table of [nodes, features]. It may hold offers that were not wanted."""
    table = no_offers(*is_wanted.shape)
    kept = []
    for group, members, store in zip(work.plan.groups, work.facts.members, stores, strict=True):
        table, store = _ask_group(work, batch, group, members, is_wanted, table, None if store is None else kin, store)
        kept.append(store)
    return table, tuple(kept)


def _ask_group(
    work: Work, batch: Batch, group: Group, members: Array, is_wanted: Array, table: Array, kin: Any, store: Any
) -> tuple[Array, Any]:
    """A block of its features at a time."""
    lists = members[None]
    if work.plan.draws_features:
        is_listed = take(is_wanted.T, members).T & (members != NO_FEATURE)
        places = jnp.arange(len(is_listed))[:, None] * len(members) + is_listed.cumsum(1) - 1
        lists = jnp.full(is_listed.size, NO_FEATURE, jnp.int32)
        lists = put(lists, jnp.where(is_listed, places, -1), members[None]).reshape(is_listed.shape)

    def ask_block(block: Array, state: tuple[Array, Any]) -> tuple[Array, Any]:
        features = lax.dynamic_slice_in_dim(lists, block * group.width, group.width, 1)
        asks = is_wanted.any(1) & (features[:, 0] != NO_FEATURE)
        in_block = jax.tree.map(lambda place: jnp.where(place == NOT_KEPT, place, place + block * n_places), kin)
        return between_bins(work, batch, group, features, asks, state[0], in_block, state[1])

    n_places = 2 * work.plan.n_kept
    n_blocks = -(-(lists != NO_FEATURE).sum(1, dtype=jnp.int32).max() // group.width)
    return lax.fori_loop(jnp.int32(0), n_blocks, ask_block, (table, store))


def _choose(
    work: Work, batch: Batch, table: Array, is_wanted: Array, root_weight: Array, turn: Array | None = None
) -> Best:
    """Zoom in where that is due, and take the best offer."""
    facts = work.facts
    is_coarse = jnp.zeros_like(is_wanted)
    if work.rows.bins.steps is not None:
        offers = unpack(table)
        has_steps = is_wanted & (facts.step_place != NO_STEPS)
        is_zoomed = has_steps & (offers.last >= 0) & (offers.last - offers.first < ZOOMED_BINS)
        table = zoom(work, batch, is_zoomed, table)
        is_coarse = has_steps & ~is_zoomed
    offers = unpack(table)
    gain = jnp.where(is_wanted, offers.gain, -jnp.inf)
    tolerance = batch.tolerance[:, None]
    is_taken: Any = True
    if work.plan.rule.choice is Choice.GAIN:
        feature = first_best(gain, tolerance, turn)
    elif work.plan.rule.choice is Choice.GAIN_RATIO:
        feature = best_ratio(gain, offers.information, tolerance, turn)
    else:
        unit = batch.context.unit[:, None]
        weight = batch.context.weight[:, None]
        roles = C45Roles.of(facts.method == ORDERED, facts.method > ORDERED, facts.missing, root_weight)
        feature, is_taken = c45_best(gain * unit, offers.information * unit, offers.n_allowed, weight, roles)
    chosen = jnp.arange(len(table)), feature
    is_taken &= take(is_wanted, *chosen)
    return Best(
        feature.astype(jnp.int32),
        jnp.where(is_taken[:, None], take(table, *chosen), no_offers()),
        take(is_coarse, *chosen),
    )
