"""A tree as it grows on a device. Nodes are numbered breadth first."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.xla.arrays import put, take
from jaxtree.kernels.xla.entries import Carry, Work
from jaxtree.kernels.xla.offers import bins_request
from jaxtree.kernels.xla.plan import NO_FEATURE, Group
from jaxtree.kernels.xla.tiles import Jobs, sweep
from jaxtree.split import sides
from jaxtree.split.candidates import MISSING_ALONE, ORDERED
from jaxtree.split.objectives import Totals
from jaxtree.split.offers import Search
from jaxtree.split.sides import Cells


class Tests(NamedTuple):
    """int32 [nodes]. The first six are as in `Splits`."""

    n_branches: Any
    feature: Any
    side: Any
    position: Any
    above: Any
    n_categories: Any
    first_child: Any  # of a leaf, the child that the next split has first
    first_category: Any


class Legacy(NamedTuple):
    """[nodes]: what children have from their parents. What the plan has no use for is None."""

    key: Any
    interactions: Any  # bool [nodes, groups]: those that have every feature on the way to the children
    left_value: Any
    right_value: Any
    kept: Any  # the place of its histograms in the store
    rank: Any  # of its split, for growth best first; negative if it has none


class Nodes(NamedTuple):
    totals: Totals  # lifted, and with None for what the objective has no use for
    tests: Tests
    legacy: Legacy


class Categories(NamedTuple):
    """int32: those of each nominal split in turn, ascending."""

    category: Any
    branch: Any


def parent_of(tests: Tests, node: Array) -> Array:
    """Of the root, itself."""
    return (jnp.searchsorted(tests.first_child, node, side="right").astype(jnp.int32) - 1).clip(0)


def write(nodes: Carry, batch: Carry, first: Array) -> Carry:
    """A batch's items into arrays by node."""

    def update(field: Array, values: Array) -> Array:
        return lax.dynamic_update_slice_in_dim(field, values.astype(field.dtype), first, 0)

    return jax.tree.map(update, nodes, batch)


def list_categories(work: Work, jobs: Jobs, tests: Tests, ordering: Array, categories: Categories) -> Categories:
    """Add those of a batch's nominal splits, from the histograms of their features."""
    objective = work.plan.objective
    for method in sorted({group.search.method for group in work.plan.groups} - {ORDERED}):

        def record(categories: Categories, node: Array, cells: Cells, method: int = method) -> Categories:
            runs = cells.runs
            own, own_ordering = jax.tree.map(lambda field: take(field, node)[:, None], (tests, ordering))
            branch = sides.branches(objective, method, cells, own_ordering, own.position)
            branch = jnp.where(runs.spread(own.side) == MISSING_ALONE, 0, branch)
            places = runs.spread(own.first_category) + sides.rank(objective, cells)
            places = jnp.where(sides.occupied(objective, cells), places, -1)
            return Categories(put(categories.category, places, cells.bins), put(categories.branch, places, branch))

        n_slots = max(group.n_slots for group in work.plan.groups if group.search.method == method)
        is_listed = (tests.n_categories > 0) & (take(work.facts.method, tests.feature) == method)
        features = jnp.where(is_listed, tests.feature, NO_FEATURE)[:, None]
        request = bins_request(work, Group(Search(ORDERED), None, n_slots, 1), features, is_listed)
        categories, _ = sweep(work, jobs, request, record, categories)
    return categories
