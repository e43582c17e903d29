"""A batch of one level's nodes: what they have from their parents, their totals and their splits."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.xla.arrays import take
from jaxtree.kernels.xla.entries import Ranges, Work
from jaxtree.kernels.xla.measure import Measures, measure
from jaxtree.kernels.xla.nodes import Categories, Legacy, Nodes, Tests, list_categories, parent_of, write
from jaxtree.kernels.xla.offers import Batch
from jaxtree.kernels.xla.partition import Moves
from jaxtree.kernels.xla.plan import KEPT_ROWS, NO_METHOD
from jaxtree.kernels.xla.search import Stores, search
from jaxtree.kernels.xla.tiles import NOT_KEPT, Jobs, Kin
from jaxtree.split import policy, scores
from jaxtree.split.candidates import MULTIWAY, NONE_MISSING
from jaxtree.split.offers import Offers
from jaxtree.split.policy import Choice
from jaxtree.split.scales import ORPHAN, Scale
from jaxtree.split.scores import Bounds


class Growth(NamedTuple):
    """What all the devices know of a growing tree."""

    nodes: Nodes
    categories: Categories | None
    stores: Stores
    n_done: Array  # int32: the nodes that have been measured and searched
    n_nodes: Array  # with their children
    n_categories: Array
    n_kept: Array  # of this level's nodes, in the store
    root_weight: Array


class Level(NamedTuple):
    depth: Array
    stop: Array  # one past its last node
    moves: Moves
    is_admitted: Array | None  # bool [nodes], for growth best first
    seed: Array  # this and the next are the sample's
    scale: Scale


class _Heritage(NamedTuple):
    """[nodes]. What the plan has no use for is None."""

    ranges: Ranges
    scale: Any  # the parent's
    key: Any
    floor: Any
    ceiling: Any
    interactions: Any
    kept: Any  # the parent's place in the store
    is_admitted: Any


def grow_batch(work: Work, level: Level, growth: Growth, all_ranges: Ranges) -> tuple[Growth, Ranges]:
    """Measure and search the next nodes of a level, and number their children. Their ranges are recorded too."""
    plan, first = work.plan, growth.n_done
    node = first + jnp.arange(plan.n_batch, dtype=jnp.int32)
    heritage = _inherit(work, level, growth.nodes, all_ranges, node)
    ranges = heritage.ranges
    measures = measure(work, ranges, heritage.scale, level.scale, level.depth)
    totals = measures.totals._replace(floor=heritage.floor, ceiling=heritage.ceiling)
    root_weight = jnp.where(level.depth == 0, measures.context.weight[0], growth.root_weight)

    is_open = (node < level.stop) & measures.may_split & heritage.is_admitted
    kin, n_kept = _kin(work, level, growth, measures, heritage.kept, is_open) if plan.n_kept else (None, growth.n_kept)
    is_permitted = is_open[:, None] & (work.facts.method != NO_METHOD)
    if heritage.interactions is not None:
        is_permitted &= (heritage.interactions[:, None] & work.facts.interactions).any(-1)
    batch = _batch(work, ranges, measures, heritage, root_weight)
    feature, offer, stores = search(work, batch, is_permitted, root_weight, kin, growth.stores)

    gain, is_split = _judge(work, batch, measures.span, offer, root_weight)
    tests = _tests(work, growth, feature, offer, is_split)
    categories = growth.categories and list_categories(work, batch.jobs, tests, offer.ordering, growth.categories)
    is_bounded = heritage.floor is not None
    legacy = Legacy(
        key=heritage.key,
        interactions=jax.tree.map(lambda own: own & take(work.facts.interactions, feature), heritage.interactions),
        left_value=offer.left_value if is_bounded else None,
        right_value=offer.right_value if is_bounded else None,
        kept=kin and kin.own,
        rank=jnp.where(is_split, policy.rank(gain), -1.0) if plan.n_leaves else None,
    )
    grown = Growth(
        nodes=write(growth.nodes, Nodes(totals, tests, legacy), first),
        categories=categories,
        stores=stores,
        n_done=jnp.minimum(first + plan.n_batch, level.stop),
        n_nodes=tests.first_child[-1] + tests.n_branches[-1],
        n_categories=tests.first_category[-1] + tests.n_categories[-1],
        n_kept=n_kept,
        root_weight=root_weight,
    )
    return grown, write(all_ranges, ranges, first)


def _inherit(work: Work, level: Level, nodes: Nodes, all_ranges: Ranges, node: Array) -> _Heritage:
    parent = parent_of(nodes.tests, node)
    (totals, tests, legacy), is_admitted = jax.tree.map(lambda field: take(field, parent), (nodes, level.is_admitted))
    is_root = level.depth == 0
    branch = jnp.where(is_root, 0, node - tests.first_child)

    def or_roots(inherited: Any, own: Any) -> Any:
        return None if inherited is None else jnp.where(is_root, own, inherited)

    scale = key = floor = ceiling = None
    if totals.centre is not None:
        scale = Scale(*map(or_roots, (totals.weight_scale, totals.centre, totals.target_scale), ORPHAN))
    if legacy.key is not None:
        key = policy.child_key(or_roots(legacy.key, level.seed), branch.astype(jnp.uint64))
    if totals.floor is not None:
        direction = take(work.facts.direction, tests.feature)
        values = legacy.left_value, legacy.right_value
        floor, ceiling = policy.child_bounds(direction, branch, *values, totals.floor, totals.ceiling)
    start, size = level.moves.follow(Ranges(*(take(field, parent) for field in all_ranges)), branch)
    return _Heritage(
        ranges=Ranges(start, jnp.where(node < level.stop, size, 0)),
        scale=scale,
        key=key,
        floor=or_roots(floor, -jnp.inf),
        ceiling=or_roots(ceiling, jnp.inf),
        interactions=or_roots(legacy.interactions, True),
        kept=or_roots(legacy.kept, NOT_KEPT),
        is_admitted=True if is_admitted is None else is_root | is_admitted,
    )


def _kin(
    work: Work, level: Level, growth: Growth, measures: Measures, parent: Array, is_open: Array
) -> tuple[Kin, Array]:
    """Which histograms to keep and which to subtract, and how many the level has then kept."""
    rows = measures.totals.rows
    capacity = work.plan.n_kept
    place = jnp.arange(len(rows))
    sibling = place ^ 1
    is_large = is_open & (rows >= KEPT_ROWS)
    # Sums subtract only where both children are in their parent's scale.
    shares_scale = measures.is_inherited & measures.is_inherited[sibling]
    is_derived = is_large & shares_scale & (rows + place % 2 > rows[sibling])

    # No more nodes than there are places can have their share of the root's rows. Levels take two halves in turn.
    root_rows = jnp.where(level.depth == 0, rows[0], growth.nodes.totals.rows[0])
    is_kept = is_large & (rows > root_rows // capacity) & (level.depth + 1 < work.facts.limits.max_depth)
    counts = growth.n_kept + lax.cumsum(is_kept.astype(jnp.int32))
    own = jnp.where(is_kept, level.depth % 2 * capacity + counts - 1, NOT_KEPT)
    return Kin(own, jnp.where(is_derived, parent, NOT_KEPT)), counts[-1]


def _batch(work: Work, ranges: Ranges, measures: Measures, heritage: _Heritage, root_weight: Array) -> Batch:
    totals, limits = measures.totals, work.facts.limits
    context = measures.context._replace(
        least_rows=jnp.full(len(totals.rows), limits.min_rows_leaf),
        least_weight=jnp.full(len(totals.rows), policy.least_weight(limits, root_weight)),
    )
    return Batch(
        jobs=Jobs(ranges, work.on_earlier_devices(ranges.size), totals.rows, totals.sums, measures.scale),
        context=context,
        tolerance=scores.tolerance(work.plan.rule, totals.sums, context._replace(values=work.facts.values)),
        chance=measures.chance,
        bounds=None if heritage.floor is None else Bounds(heritage.floor, heritage.ceiling, measures.span, None),
        key=heritage.key,
    )


def _judge(work: Work, batch: Batch, span: Array, offer: Offers, root_weight: Array) -> tuple[Array, Array]:
    """Each offer's gain in true units, and whether the policy accepts it."""
    unit = batch.context.unit
    # Through a barrier, or XLA could square the span first, and overflow.
    gain, tolerance = (lax.optimization_barrier(value * unit * span) * span for value in (offer.gain, batch.tolerance))
    divisor = offer.information * unit if work.plan.rule.choice is Choice.GAIN_RATIO else batch.context.weight
    return gain, (offer.gain > -jnp.inf) & policy.gains_enough(work.facts.limits, gain, tolerance, divisor, root_weight)


def _tests(work: Work, growth: Growth, feature: Array, offer: Offers, is_split: Array) -> Tests:
    has_own_branch = (offer.side != NONE_MISSING) & (work.plan.rule.choice is not Choice.C45)
    n_branches = jnp.where(take(work.facts.method, feature) == MULTIWAY, offer.n_categories + has_own_branch, 2)
    fields = jnp.stack([n_branches, feature, offer.side, offer.position, offer.above, offer.n_categories]) * is_split
    n_branches, *_, n_categories = fields
    first_child = growth.n_nodes + lax.cumsum(n_branches) - n_branches
    first_category = growth.n_categories + lax.cumsum(n_categories) - n_categories
    return Tests._make([*fields, first_child, first_category])
