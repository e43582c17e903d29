"""The flat list of a node's candidates: made ready, and filled from a feature's running sums."""

import numpy as np

from jaxtree.kernels.numba.cuts import LAST_POSITION, pack, position_of
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import Open, Tile, Workspace
from jaxtree.kernels.numba.structs import item
from jaxtree.portable import as_float
from jaxtree.split.candidates import MISSING_ALONE, MISSING_LEFT, MISSING_RIGHT
from jaxtree.split.gains import TIE_TOLERANCE
from jaxtree.split.policy import C45_EPSILON, Choice, c45_least_weight, least_weight, random_position

C45 = int(Choice.C45)


@helper
def prepare(work: Workspace, node: Open) -> None:
    """An empty tile, with the node's channels, totals and limits."""
    tile, rules = work.tile, work.rules
    sums = pointer(work.tree.sums, node.number * rules.n_channels)
    count = 0
    for channel in range(rules.n_channels):
        tile.channels[count] = channel
        tile.live_of[channel] = count
        tile.totals[count] = sums[channel]
        count += (sums[channel] != 0) | (not rules.renumbers)
    tile.n_channels = count
    tile.n_live = count - rules.counts_rows
    tile.size = tile.n_listings = tile.is_one_sided = 0
    tile.record = -np.inf
    # Where no weight can differ from 1, a side's mass is its number of rows.
    least_mass = 1 if rules.counts_rows or rules.count_bits else rules.limits.min_rows_leaf
    tile.least_mass = max(least_weight(rules.limits, work.tree.root_weight[0]) / node.unit, least_mass)


@helper
def limit_as_c45(work: Workspace, node: Open, is_multiway: bool) -> None:
    """Once the tile's totals are those of the rows whose value is known."""
    known = mass_of(work, work.tile.totals, 1) * node.unit
    work.tile.least_mass = max(c45_least_weight(work.rules.limits, known, is_multiway) / node.unit, 1)


@helper
def tolerance_of(work: Workspace, node: Open) -> float:
    """In fixed point, once something has been scored."""
    return C45_EPSILON * node.weight / node.unit if work.rules.choice == C45 else TIE_TOLERANCE * abs(work.tile.cost)


@helper
def mass_of(work: Workspace, sums: Pointer, stride: int) -> float:
    """Of sums that have the tile's channels, `stride` apart."""
    mass = sums[0] >> work.rules.count_bits
    for channel in range(1, work.tile.n_live if work.rules.n_classes else 1):
        mass += sums[channel * stride]
    return as_float(mass)


@helper
def left_of(tile: Tile, channel: int) -> Pointer:
    return pointer(tile.left, channel * tile.capacity)


@helper
def add_listing(tile: Tile, offer: int, end: int, charge: float) -> None:
    """Take in the candidates from the tile's end up to `end`."""
    if end > tile.size:
        listing = item(tile.listings, tile.n_listings)
        listing.offer = offer
        listing.begin = tile.size
        listing.end = tile.size = end
        listing.charge = charge
        tile.n_listings += 1


@helper
def with_missing_twins(tile: Tile, count: int, known: Pointer, stride: int) -> int:
    """For `count` sides at the tile's end, with the missing values on the right, add twins that have them on the left.

    `known` holds the sums of the other rows. Returns where the twins end.
    """
    begin = tile.size
    for channel in range(tile.n_channels):
        left = pointer(left_of(tile, channel), begin)
        missing = tile.totals[channel] - known[channel * stride]
        for at in range(count):
            left[count + at] = left[at] + missing
    cuts = pointer(tile.cuts, begin)
    for at in range(count):
        cuts[count + at] = cuts[at] | MISSING_LEFT
        cuts[at] |= MISSING_RIGHT
    return begin + 2 * count


@helper
def write_missing_alone(tile: Tile, at: int, family: int, known: Pointer, stride: int) -> int:
    for channel in range(tile.n_channels):
        left_of(tile, channel)[at] = known[channel * stride]
    tile.cuts[at] = pack(family, LAST_POSITION, MISSING_ALONE)
    return at + 1


@helper
def list_ordered(work: Workspace, node: Open, offer: int, family: int, n_known: int, has_missing: bool) -> None:
    """The ORDERED candidates, from the running sums of `n_known` bins at the tile's end."""
    tile = work.tile
    end = tile.size + n_known - 1
    if has_missing:
        known = work.scratch.masses
        for channel in range(tile.n_channels):
            known[channel] = left_of(tile, channel)[end]
        if work.rules.choice == C45:
            for channel in range(tile.n_channels):
                tile.totals[channel] = known[channel]
            for at in range(tile.size, end):
                tile.cuts[at] |= MISSING_RIGHT
        else:
            end = write_missing_alone(tile, with_missing_twins(tile, n_known - 1, known, 1), family, known, 1)
    add_listing(tile, offer, end, 0.0)


@helper
def keep_random_cut(tile: Tile, key: int, feature: int, n_known: int) -> int:
    """Of the running sums at the tile's end, keep the one at the node's random position and the last."""
    first, last = tile.size, tile.size + n_known - 1
    limit = random_position(key, np.uint64(feature), position_of(tile.cuts[first]), position_of(tile.cuts[last]))
    drawn = first
    while position_of(tile.cuts[drawn + 1]) <= limit:
        drawn += 1
    for channel in range(tile.n_channels):
        left = left_of(tile, channel)
        left[first] = left[drawn]
        left[first + 1] = left[last]
    tile.cuts[first] = tile.cuts[drawn]
    return 2
