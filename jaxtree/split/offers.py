"""From a feature's histogram to the best split that it offers a node: list the candidates, score them, and pick one."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxtree.split import sides
from jaxtree.split.candidates import MISSING_ALONE, MISSING_LEFT, MISSING_RIGHT, MULTIWAY, NONE_MISSING, ORDERED, charge
from jaxtree.split.choice import scanned_best
from jaxtree.split.objectives import Objective
from jaxtree.split.policy import Choice
from jaxtree.split.runs import take
from jaxtree.split.scores import Bounds, Context, Rule, Scores, score
from jaxtree.split.sides import Cells, Sides


class Search(NamedTuple):
    """How some features are searched. Programs are compiled for it."""

    method: int = ORDERED
    may_miss: bool = True
    is_charged: bool = False  # some may have a rate of charge


class Charges(NamedTuple):
    rate: Array  # [nodes, features]
    chance: Array  # [nodes, 1]


class Candidates(NamedTuple):
    """[orderings, twins, slots, features]. A side's twin has the missing values on the left.

    A multiway split stands in the first slot of its run, and the split of the missing values alone in the last of all,
    or with a rate of charge, in the last of the cuts by code.
    """

    gain: Array  # -inf where there is no split
    position: Array
    side: Array
    information: Array | None
    left_value: Array | None
    right_value: Array | None


class Offers(NamedTuple):
    """[nodes, features]: each one's best split. What a rule has no use for is 0."""

    gain: Any  # the feature's highest, or -inf if it has no split
    information: Any
    left_value: Any
    right_value: Any
    n_allowed: Any  # this and the rest are int32. C4.5 counts the allowed cuts, or the branches that are large enough.
    ordering: Any
    position: Any
    above: Any
    side: Any
    n_categories: Any
    first: Any  # of the occupied bins
    last: Any


def score_candidates(
    rule: Rule,
    search: Search,
    cells: Cells,
    context: Context,
    bounds: Bounds | None = None,
    charges: Charges | None = None,
) -> tuple[Candidates, Array]:
    """The candidates, and `Offers.n_allowed`. The fields of the last three arguments are [nodes, 1 or features]."""
    objective = rule.objective
    runs = cells.runs
    is_multiway = search.method == MULTIWAY
    is_c45 = rule.choice is Choice.C45
    places_missing = search.may_miss and not is_c45
    if places_missing and is_multiway:
        cells = cells.ending_in(cells.missing_sums)
    if charges is None:
        listed = sides.list_sides(objective, search.method, cells)
        charged = None
    else:
        listed, charged = _charged_sides(objective, search.method, cells, charges)
    has_rate = False if charges is None else runs.spread(charges.rate > 0)
    (left, is_valid, position), side = _place_missing(listed, cells, places_missing and not is_multiway, has_rate)

    context = runs.spread(context._replace(multiway=None, values=None))._replace(
        multiway=is_multiway, values=context.values
    )
    scores = score(rule, left, runs.spread(cells.known if is_c45 else cells.total), context, runs.spread(bounds))
    is_allowed = is_valid & scores.is_allowed
    if is_multiway:
        # Every branch adds to the gain in C4.5, which asks only that two of them be large enough.
        gain = jnp.where(is_allowed | is_c45, scores.gain, -jnp.inf)
        scores = _whole_split(cells, scores._replace(gain=gain), is_valid)
    else:
        scores = scores._replace(gain=jnp.where(is_allowed, scores.gain, -jnp.inf))
    gain = scores.gain
    if charged is not None:
        charged = jnp.where(side == MISSING_ALONE, 0, charged[:, None])
        gain = jnp.where((charged == 0) | (gain > charged), gain - charged, -jnp.inf)
    found = Candidates(gain, position, side, scores.information, scores.left_value, scores.right_value)
    n_allowed = runs.sum(is_allowed[0, 0].astype(jnp.int32)) if is_c45 else jnp.int32(0)
    return jax.tree.map(lambda array: jnp.broadcast_to(array, gain.shape), found), n_allowed


def best_offers(
    objective: Objective, search: Search, cells: Cells, found: Candidates, tolerance: Array, scans: bool = False
) -> Offers:
    """Each feature's first candidate within the [nodes, 1] `tolerance` of its highest, unless C4.5 `scans` them."""
    runs = cells.runs
    n_orderings, n_twins, n_slots, n_features = found.gain.shape
    if scans:
        gain, winner = scanned_best(runs, found.gain[0, 0], tolerance)
    else:
        gain = runs.max(found.gain.max((0, 1)))
        turn = jnp.arange(n_orderings * n_slots * n_twins, dtype=jnp.int32).reshape(n_orderings, n_slots, n_twins, 1)
        is_tied = found.gain >= runs.spread(gain - tolerance)
        winner = runs.min(jnp.where(is_tied, turn.swapaxes(1, 2), turn.size).min((0, 1)))
    ordering, slot, twin = jnp.unravel_index(winner, (n_orderings, n_slots, n_twins))
    best = jax.tree.map(lambda array: take(array, ordering, twin, slot, jnp.arange(n_features)), found)
    ordering = take(jnp.asarray(sides.orderings(objective, search.method, search.is_charged)), ordering)

    first, last = extent(objective, cells)
    is_above = sides.occupied(objective, cells) & (cells.bins > runs.spread(best.position))
    above = runs.min(jnp.where(is_above, cells.bins, runs.spread(cells.missing)))
    n_categories = 0 if search.method == ORDERED else sides.count(objective, cells) * (ordering != sides.BY_CODE)
    return Offers(
        gain=gain,
        information=0 if best.information is None else best.information,
        left_value=0 if best.left_value is None else best.left_value,
        right_value=0 if best.right_value is None else best.right_value,
        n_allowed=0,
        ordering=ordering,
        position=best.position,
        above=above,
        side=best.side,
        n_categories=n_categories,
        first=first,
        last=last,
    )


def extent(objective: Objective, cells: Cells) -> tuple[Array, Array]:
    """[nodes, features]: the first and last occupied bins. If there are none, the last is -1."""
    is_occupied = sides.occupied(objective, cells)
    first = cells.runs.min(jnp.where(is_occupied, cells.bins, np.iinfo(np.int32).max))
    return first, cells.runs.max(jnp.where(is_occupied, cells.bins, -1))


def _charged_sides(objective: Objective, method: int, cells: Cells, charges: Charges) -> tuple[Sides, Array]:
    """The three kinds of sides of a column with many categories, and what each pays."""
    runs = cells.runs
    pooled, is_rare = sides.pool_rare(objective, cells)
    has_rate = charges.rate > 0
    is_pooled = has_rate & (runs.sum(is_rare.astype(jnp.int32)) > 1)

    def subsets(sums: Array, bins: Array, is_tried: Array) -> tuple[Sides, Array]:
        groups = cells._replace(sums=sums, bins=bins)
        listed = sides.list_sides(objective, method, groups)
        paid = runs.spread(charge(charges.rate, sides.count(objective, groups), charges.chance))
        return listed._replace(is_valid=listed.is_valid & runs.spread(is_tried)), paid + 0 * listed.position

    both = (cells.sums, pooled.sums), (cells.bins, pooled.bins), (jnp.ones_like(is_pooled), is_pooled)
    paying = jax.vmap(subsets)(*map(jnp.stack, both))
    cuts = sides.list_sides(objective, ORDERED, cells)
    free = cuts._replace(is_valid=cuts.is_valid & runs.spread(has_rate)), jnp.zeros(cuts.position.shape)
    return jax.tree.map(lambda one, others: jnp.concatenate([one, *others]), free, paying)


def _place_missing(listed: Sides, cells: Cells, has_twins: bool, has_rate: Any) -> tuple[Sides, Array]:
    """The sides with an axis of twins, and where each has the missing values."""
    runs = cells.runs
    has_missing = cells.missing_sums.any(-1)
    side = jnp.where(runs.spread(has_missing), MISSING_RIGHT, NONE_MISSING).astype(jnp.int32)
    left, is_valid, position = (array[:, None] for array in listed)
    if not has_twins:
        return Sides(left, is_valid, position), side
    is_twin = jnp.arange(2)[:, None, None] > 0
    final = jnp.where(has_rate, 0, len(left) - 1)
    is_final = (jnp.arange(len(left))[:, None, None, None] == final) & runs.is_last[:, None]
    is_alone = is_final & ~is_twin & runs.spread(has_missing & cells.known.any(-1))
    left = left + is_twin[..., None] * runs.spread(cells.missing_sums)
    placed = Sides(
        jnp.where(is_alone[..., None], runs.spread(cells.known), left),
        (is_valid & (~is_twin | runs.spread(has_missing))) | is_alone,
        jnp.where(is_alone, runs.spread(cells.missing) - 1, position),
    )
    return placed, jnp.where(is_alone, MISSING_ALONE, jnp.where(is_twin, MISSING_LEFT, side))


def _whole_split(cells: Cells, scores: Scores, is_branch: Array) -> Scores:
    """From the scores of the branches of each multiway split."""
    runs = cells.runs

    def add_up(values: Array) -> Array:
        return runs.spread(runs.sum(jnp.where(is_branch, values, 0)[0, 0]))[None, None]

    is_split = (runs.offset == 0)[:, None] & (add_up(jnp.int32(1)) > 0)
    gain, information = jax.tree.map(add_up, (scores.gain, scores.information))
    return scores._replace(gain=jnp.where(is_split, gain, -jnp.inf), information=information)
