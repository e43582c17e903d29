"""The leaves of the rows that a round left out, on a device. It gives those of the tree that grow/assemble.py makes.

Such a row may have what no sampled row of a node had: a value between the two sides, a category, or a missing value.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxtree.data.bins import Bins
from jaxtree.data.edges import between
from jaxtree.data.matrices import NO_STEPS
from jaxtree.data.steps import LAST_STEP, STEP_BITS
from jaxtree.kernels.xla.arrays import padded, take
from jaxtree.kernels.xla.entries import Work
from jaxtree.kernels.xla.growth import DeviceTree
from jaxtree.kernels.xla.nodes import Tests
from jaxtree.kernels.xla.partition import code_of
from jaxtree.kernels.xla.plan import Facts
from jaxtree.kernels.xla.strategy import size_class
from jaxtree.split.candidates import MISSING_LEFT, NONE_MISSING
from jaxtree.split.runs import bisect

LEAST_EDGES = 1 << 14  # so that small tables share a program
TINY_EDGE = 2.0**-960  # a midpoint of smaller values may be subnormal, which XLA flushes to zero


class Edges(NamedTuple):
    """As in `Bins`, with padding."""

    upper: Any
    start: Any
    lossless: Any

    @classmethod
    def of(cls, bins: Bins, n_features: int) -> "Edges":
        upper = padded(bins.upper, size_class(len(bins.upper), LEAST_EDGES))
        return cls(upper, padded(bins.start[:-1], n_features), padded(bins.lossless, n_features))


def can_route(bins: Bins) -> bool:
    return not ((bins.upper != 0) & (np.abs(bins.upper) < TINY_EDGE)).any()


def leaf_of_rows(work: Work, edges: Edges, tree: DeviceTree, hessian: Array) -> Array:
    """For each of the work's entries, from its node. `hessian` is the total of each node."""
    tests = tree.tests._replace(position=_cuts(work.facts, edges, tree.tests))
    heavier = take(hessian, tests.first_child + 1) > take(hessian, tests.first_child)
    missing_branch = jnp.where(tests.side == NONE_MISSING, heavier, tests.side != MISSING_LEFT)

    def descend(node: Array) -> Array:
        own = jax.tree.map(lambda field: take(field, node), tests)
        found, code = code_of(work, own)
        branch = code > own.position
        if tree.categories is not None:
            branch = jnp.where(own.n_categories > 0, _category_branch(tree, own, found, take(heavier, node)), branch)
        branch = jnp.where(found == take(work.facts.missing, own.feature), take(missing_branch, node), branch)
        return jnp.where(own.n_branches > 0, own.first_child + branch, node)

    return lax.while_loop(lambda node: take(tests.n_branches, node).any(), descend, work.entries.node)


def _category_branch(tree: DeviceTree, tests: Tests, found: Array, unseen: Array) -> Array:
    assert tree.categories is not None
    category, branch = tree.categories
    listed = bisect(lambda at: take(category, at) >= found, tests.first_category, tests.n_categories)
    is_seen = (listed < tests.first_category + tests.n_categories) & (take(category, listed) == found)
    return jnp.where(is_seen, take(branch, listed) > 0, unseen)


def _cuts(facts: Facts, edges: Edges, tests: Tests) -> Array:
    """[nodes]: the last bin or code that is not above the threshold of grow/thresholds.py."""
    shift = STEP_BITS * (take(facts.step_place, tests.feature) != NO_STEPS)
    low = tests.position >> shift
    high = tests.above >> shift
    start = take(edges.start, tests.feature)
    middle = between(take(edges.upper, start + low), take(edges.upper, start + high))
    is_ordered = (tests.n_branches > 0) & (tests.n_categories == 0)
    beyond = bisect(lambda at: take(edges.upper, start + at) > middle, low, jnp.where(is_ordered, high - low, 0))
    last_bin = jnp.where(take(edges.lossless, tests.feature), beyond - 1, (low + high - 1) // 2)
    last_bin = jnp.where(high == take(facts.missing, tests.feature), high - 1, last_bin)
    last_code = jnp.where(shift > 0, (last_bin << STEP_BITS) | LAST_STEP, last_bin)
    return jnp.where(low == high, (tests.position + tests.above) // 2, last_code).astype(jnp.int32)
