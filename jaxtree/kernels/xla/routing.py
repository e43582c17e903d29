"""Entries to their children, by the splits that were chosen on the device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxtree.kernels.frames import Frames
from jaxtree.kernels.xla.arrays import find, take
from jaxtree.kernels.xla.entries import NO_NODE, Entries, Features
from jaxtree.kernels.xla.nominal import LevelTable
from jaxtree.kernels.xla.shards import OWN, SHARED, combined, program
from jaxtree.kernels.xla.strategy import Strategy
from jaxtree.kernels.xla.survey import Tally, add_up, least
from jaxtree.split.candidates import ORDERED, unpack
from jaxtree.split.choice import Choice, branching
from jaxtree.split.scores import Rule
from jaxtree.tree import SPREAD


class Routes(NamedTuple):
    """int32 [nodes]"""

    place: Any  # as in Bins
    position: Any  # -1 for a nominal split
    missing: Any
    missing_branch: Any
    n_branches: Any  # 0 for a leaf
    first_child: Any


class Children(NamedTuple):
    """[children]"""

    parent: Array
    frames: Frames | None  # the parent's


@program(SHARED, SHARED, SHARED, SHARED, light=True)
def branch_out(
    setting: tuple[Rule, int], choice: Choice, table: LevelTable | None, features: Features, frames: Frames | None
) -> tuple[Routes, Children]:
    """Every node that has a split takes it. The setting holds the padded number of children."""
    (rule, n_children), (feature, position, _, side) = setting, unpack(choice.cut)
    place, missing, method, _ = (take(field, feature) for field in features)
    n_branches, missing_branch = branching(rule, method, side, table and table.per_node(len(side)))
    n_branches = jnp.where(choice.gain > -jnp.inf, n_branches, 0)
    ends = lax.cumsum(n_branches)
    fields = place, jnp.where(method == ORDERED, position, -1), missing, missing_branch, n_branches, ends - n_branches
    parent = find(ends, jnp.arange(n_children))
    children = Children(parent, jax.tree.map(lambda field: take(field, parent), frames))
    return Routes(*(field.astype(jnp.int32) for field in fields)), children


@program(OWN, OWN, OWN, OWN, SHARED, SHARED, gives=(OWN, OWN, SHARED))
def assign(
    strategy: Strategy, narrow: Array | None, wide: Array | None, node: Array, row: Array, routes: Routes, table: Any
) -> tuple[Array, Array, Array]:
    """Each entry's child and branch, and each node's lowest bin above its position.

    An entry to spread has the branch SPREAD, and is in the first child for now.
    """
    place, position, missing, missing_branch, n_branches, first_child = (take(field, node) for field in routes)
    sources = (narrow, place), (wide, ~place)
    read = [take(matrix, row, column).astype(jnp.int32) for matrix, column in sources if matrix is not None]
    found = jnp.where(place >= 0, read[0], read[-1])
    branch = (found > position).astype(jnp.int32)
    if table is not None:
        branch = jnp.where(position < 0, table.branch_of(node, found), branch)
    branch = jnp.where(n_branches > 0, jnp.where(found == missing, missing_branch, branch), 0)
    above = least(strategy, len(routes.place), node, jnp.where(found > position, found, missing))
    return jnp.where(n_branches > 0, first_child + branch.clip(0), NO_NODE), branch, above


@program(OWN, OWN, OWN, SHARED, SHARED, gives=(OWN, OWN, SHARED))
def spread(
    setting: tuple[Tally, int], entries: Entries, branch: Array, order: Array, n_branches: Array, children: Children
) -> tuple[Entries, Array, Array]:
    """Replace each entry to spread by one for each branch, at the branch's share of the known weight.

    Returns new entries that lie parent by parent, their branches, and the capacity that the fullest device needs.
    They are cut short if that is more than the setting gives.
    """
    tally, capacity = setting
    assert children.frames
    known = entries._replace(node=jnp.where(branch == SPREAD, NO_NODE, entries.node))
    mass = add_up(tally, known, children.frames)[:, : tally.channels.n_classes].sum(1)
    share = mass / take(jax.ops.segment_sum(mass, children.parent, len(n_branches)), children.parent).clip(1)

    copies = jnp.where(branch == SPREAD, take(n_branches, take(children.parent, entries.node)), entries.node != NO_NODE)
    copies, places = take(copies, order).astype(jnp.int64), jnp.arange(capacity)
    ends = lax.cumsum(copies)
    source = find(ends, places)
    copy, is_real = (places - take(ends - copies, source)).astype(jnp.int32), places < ends[-1]
    (child, row, target, weight), branch = jax.tree.map(lambda x: take(x, take(order, source)), (entries, branch))
    weight = weight * jnp.where(branch == SPREAD, take(share, child + copy), 1)
    entries = Entries(jnp.where(is_real, child + copy, NO_NODE), row, target, weight)
    return entries, jnp.where(is_real, branch.clip(0) + copy, 0), combined(ends[-1], lax.pmax)
