"""A whole tree as pure JAX functions, whose loops all have dynamic trip counts. Call them under `jax.enable_x64`.

    for each level                      partition.py: route the entries, so that each node's lie together
        for each batch of its nodes     level.py, measure.py: their totals, and whether they may split
            for each block of features  search.py, offers.py
                for each tile of nodes  tiles.py: histograms, and then each feature's best split
                    for each chunk      entries.py

So no shape depends on the depth, and the host need not be asked anything. On a mesh each device has its own rows and
entries, and adds its sums to the others'.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.kernels.interface import NO_LEAF
from jaxtree.kernels.xla import best_first
from jaxtree.kernels.xla.arrays import put
from jaxtree.kernels.xla.entries import DeviceRows, Entries, Ranges, Work
from jaxtree.kernels.xla.level import Growth, Level, grow_batch
from jaxtree.kernels.xla.measure import NO_TOTALS
from jaxtree.kernels.xla.nodes import Categories, Legacy, Nodes, Tests
from jaxtree.kernels.xla.partition import partition
from jaxtree.kernels.xla.plan import NARROW_SLOTS, Capacity, Facts, Plan
from jaxtree.split.objectives import Mean, Means, Newton, Totals
from jaxtree.split.policy import UNLIMITED
from jaxtree.split.scales import UNSCALED, Scale


class Own(NamedTuple):
    """What each device holds for itself."""

    entries: Entries
    ranges: Ranges  # as they were in each node's own level


class State(NamedTuple):
    own: Own
    growth: Growth
    depth: Array  # of the next level
    n_entries: Array  # that the fullest device has needed, if they are spread
    is_admitted: Array | None

    @property
    def needed(self) -> Capacity:
        return Capacity(self.growth.n_nodes, self.growth.n_categories, self.n_entries)


class DeviceTree(NamedTuple):
    """Only the first `n_nodes` items of each array by node count."""

    n_nodes: Array
    totals: Totals  # as in `Nodes`
    tests: Tests
    categories: Categories | None


def grow(
    plan: Plan,
    facts: Facts,
    rows: DeviceRows,
    is_sampled: Array,
    weight: Any = None,
    seed: Any = 0,
    scale: Scale = UNSCALED,
) -> tuple[DeviceTree, Array]:
    """A tree and each row's leaf, for a caller's own program. The plan's capacity must be enough."""
    facts, rows = jax.tree.map(jnp.asarray, (facts, rows))
    state = begin(plan, facts, is_sampled, weight)
    return finish(plan, advance(plan, facts, rows, state, jnp.asarray(seed, jnp.uint64), scale, UNLIMITED))


def begin(plan: Plan, facts: Facts, is_sampled: Array, weight: Array | None) -> State:
    """From a flag and a weight, as `Entries` has them, for each row."""
    spare = (0, plan.capacity.entries - len(is_sampled))
    entries = Entries(
        row=jnp.arange(plan.capacity.entries, dtype=jnp.int32),
        node=jnp.where(jnp.pad(is_sampled, spare), 0, NO_LEAF).astype(jnp.int32),
        weight=None if weight is None else jnp.pad(weight, spare),
    )
    nodes = _no_nodes(plan, facts)
    categories = Categories(*jnp.zeros((2, plan.capacity.categories), jnp.int32)) if plan.has_categories else None
    zero = jnp.int32(0)
    growth = Growth(nodes, categories, _empty_stores(plan, facts), zero, zero + 1, zero, zero, jnp.float64(0))
    n_nodes = len(nodes.tests.feature)
    is_admitted = jnp.zeros(n_nodes, bool) if plan.n_leaves else None
    # The root counts as the first branch of all the entries.
    ranges = Ranges(jnp.zeros(n_nodes, jnp.int32), jnp.full(n_nodes, plan.capacity.entries, jnp.int32))
    return State(Own(entries, ranges), growth, zero, jnp.int64(0), is_admitted)


def advance(
    plan: Plan, facts: Facts, rows: DeviceRows, state: State, seed: Array, scale: Scale, stop_depth: Any
) -> State:
    """Grow the levels before `stop_depth`, unless the tree ends first or outgrows the plan's capacity."""

    def goes_on(state: State) -> Array:
        fits = jnp.stack([need <= most for need, most in zip(state.needed, plan.capacity, strict=True)]).all()
        return fits & (state.growth.n_done < state.growth.n_nodes) & (state.depth < stop_depth)

    def next_level(state: State) -> State:
        growth = state.growth._replace(n_kept=jnp.int32(0))
        work = Work(plan, facts, rows, state.own.entries)
        entries, moves = partition(work, growth.nodes, growth.categories, growth.n_done)
        n_entries = state.n_entries if moves.copied is None else work.combined(moves.copied[-1], lax.pmax)
        is_admitted = None
        if plan.n_leaves:
            is_admitted = best_first.admitted(growth.nodes, facts.limits.max_leaves, plan.n_leaves)
        level = Level(state.depth, growth.n_nodes, moves, is_admitted, seed, scale)
        next_batch = partial(grow_batch, work._replace(entries=entries), level)
        growth, ranges = lax.while_loop(
            lambda done: done[0].n_done < level.stop, lambda done: next_batch(*done), (growth, state.own.ranges)
        )
        return State(Own(entries, ranges), growth, state.depth + 1, n_entries, is_admitted)

    return lax.while_loop(goes_on, next_level, state)


def finish(plan: Plan, state: State) -> tuple[DeviceTree, Array]:
    """The tree, and each row's leaf or NO_LEAF. Spread entries have no one leaf."""
    entries = state.own.entries
    nodes = state.growth.nodes
    n_nodes = state.growth.n_nodes
    leaf = entries.node
    if state.is_admitted is not None:
        nodes, n_nodes, leaf = best_first.cut(nodes, n_nodes, state.is_admitted, leaf)
    leaf_of_row = jnp.full_like(leaf, NO_LEAF)
    if not plan.spreads:
        leaf_of_row = put(leaf_of_row, entries.row, leaf)
    return DeviceTree(n_nodes, nodes.totals, nodes.tests, state.growth.categories), leaf_of_row


def _no_nodes(plan: Plan, facts: Facts) -> Nodes:
    """With a batch to spare, so that the last may be written whole."""
    objective = plan.objective
    size = plan.capacity.nodes + plan.n_batch

    def empty(is_needed: Any, dtype: Any, *shape: int) -> Any:
        return jnp.zeros((size, *shape), dtype) if is_needed else None

    is_mean = isinstance(objective, Mean)
    is_bounded = facts.direction is not None
    totals = NO_TOTALS._replace(
        rows=empty(True, jnp.int64),
        sums=empty(True, plan.sum_type, objective.n_channels),
        squares=empty(
            isinstance(objective, Mean | Means) or (isinstance(objective, Newton) and plan.is_charged), jnp.int64
        ),
        **dict.fromkeys(["fine_mass", "fine_moment"], empty(is_mean, jnp.int64)),
        **dict.fromkeys(["lowest", "highest", *Scale._fields], empty(objective.is_scaled, float)),
        **dict.fromkeys(["floor", "ceiling"], empty(is_bounded, float)),
    )
    tests = Tests(*[empty(True, jnp.int32)] * len(Tests._fields))
    legacy = Legacy(
        key=empty(plan.draws_features or plan.random_cuts, jnp.uint64),
        interactions=jax.tree.map(lambda groups: empty(True, bool, groups.shape[1]), facts.interactions),
        left_value=empty(is_bounded, float),
        right_value=empty(is_bounded, float),
        kept=empty(plan.n_kept, jnp.int32),
        rank=jnp.full(size, -1.0) if plan.n_leaves else None,
    )
    return Nodes(totals, tests._replace(first_child=jnp.full(size, np.iinfo(np.int32).max, jnp.int32)), legacy)


def _empty_stores(plan: Plan, facts: Facts) -> tuple[Array | None, ...]:
    return tuple(
        jnp.zeros(
            (len(members) // group.width * 2 * plan.n_kept * NARROW_SLOTS, group.width, plan.objective.n_channels),
            plan.sum_type,
        )
        if plan.n_kept and not group.is_wide
        else None
        for group, members in zip(plan.groups, facts.members, strict=True)
    )
