"""From the tile's candidates to each feature's offer, and from the offers to the node's choice."""

import math

import numpy as np

from jaxtree.kernels.numba.columns import missing_bin
from jaxtree.kernels.numba.intrinsics import pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.ordering import extremes_of
from jaxtree.kernels.numba.state import Offer, Open, Tile, Workspace
from jaxtree.kernels.numba.structs import call, item, step
from jaxtree.kernels.numba.tiles import C45, left_of, limit_as_c45, mass_of, tolerance_of
from jaxtree.split.candidates import ORDERED
from jaxtree.split.gains import information
from jaxtree.split.policy import C45_AVERAGE_MARGIN, C45_EPSILON, C45_MANY_VALUED


@helper
def score_all(work: Workspace, node: Open) -> None:
    """Every gain of the tile, with -inf where a side is too small."""
    tile = work.tile
    call(work.steps.score, work, node, tile.size)
    if work.rules.counts_rows and work.rules.limits.min_rows_leaf > 1:
        least = work.rules.limits.min_rows_leaf
        total = tile.totals[tile.n_live]
        rows = left_of(tile, tile.n_live)
        gains = tile.gains
        for at in range(tile.size):
            is_enough = (rows[at] >= least) & ((total - rows[at] >= least) | tile.is_one_sided)
            gains[at] = gains[at] if is_enough else -np.inf


@helper
def first_reaching(tile: Tile, begin: int, end: int, floor: float) -> int:
    """The place of the lowest cut whose gain is at least `floor`."""
    gains, cuts = tile.gains, tile.cuts
    winner = -1
    for at in range(begin, end):
        if gains[at] >= floor and (winner < 0 or cuts[at] < cuts[winner]):
            winner = at
    return max(winner, begin)  # a user's criterion can make the floor NaN


@helper
def _score_listings(work: Workspace, owner: Workspace, node: Open) -> None:
    tile = work.tile
    score_all(work, node)
    if not work.rules.is_charged and not work.steps.forbid_disorder:
        return
    for index in range(tile.n_listings):
        listing = item(tile.listings, index)
        if work.steps.forbid_disorder:
            feature = owner.search.features[listing.offer]
            call(work.steps.forbid_disorder, work, node, feature, listing.begin, listing.end)
        charge, gains = listing.charge, tile.gains
        if charge > 0:
            for at in range(listing.begin, listing.end):
                gains[at] = gains[at] - charge if gains[at] > charge else -np.inf


@helper
def _feature_listings(tile: Tile, first: int) -> tuple[int, int, int, int]:
    """The offer of the listings from `first` on that are one feature's, their candidates, and the next listing."""
    offer = item(tile.listings, first).offer
    stop = first + 1
    while stop < tile.n_listings and item(tile.listings, stop).offer == offer:
        stop += 1
    return offer, item(tile.listings, first).begin, item(tile.listings, stop - 1).end, stop


@helper
def _make_offer(work: Workspace, owner: Workspace, node: Open, place: int, gain: float, winner: int) -> Offer:
    tile, n_channels = work.tile, work.rules.n_channels
    offer = item(owner.search.offers, place)
    offer.gain = gain
    offer.tolerance = tolerance_of(work, node)
    offer.cut = tile.cuts[winner]
    sides = pointer(owner.search.sides, 2 * place * n_channels)
    for channel in range(tile.n_channels):
        sides[channel] = left_of(tile, channel)[winner]
        sides[n_channels + channel] = tile.totals[channel] - sides[channel]
    return offer


@helper
def _sum_of_gains(tile: Tile) -> float:
    total = 0.0
    for at in range(tile.size):
        total += tile.gains[at]
    return total


@step
def judge_by_gain(work: Workspace, owner: Workspace, node: Open) -> int:
    """Only a feature that beats all before it, and comes within the tolerance of the tile's best, can be chosen."""
    tile = work.tile
    _score_listings(work, owner, node)
    if tile.is_one_sided:
        gain = _sum_of_gains(tile)
        tile.record = max(tile.record, _make_offer(work, owner, node, tile.listings.offer, gain, 0).gain)
    else:
        highest = extremes_of(tile.gains, 0, tile.size)[1]
        tolerance = tolerance_of(work, node)
        at = listing = 0
        while tile.record < highest:
            while tile.gains[at] < highest - tolerance:
                at += 1
            place, begin, end, listing = _feature_listings(tile, listing)
            if at < end:
                gain = extremes_of(tile.gains, at, end)[1]
                _make_offer(work, owner, node, place, gain, first_reaching(tile, begin, end, gain - tolerance))
                tile.record = max(tile.record, gain)
                at = end
    tile.size = tile.n_listings = tile.is_one_sided = 0
    return 0


@step
def judge_by_ratio(work: Workspace, owner: Workspace, node: Open) -> int:
    """Every feature makes an offer, with its split information."""
    tile = work.tile
    is_c45 = work.rules.choice == C45
    if is_c45:
        limit_as_c45(work, node, tile.is_one_sided != 0)
    least_mass = tile.least_mass
    if is_c45 and tile.is_one_sided:  # which asks only that two of the branches be large enough
        tile.least_mass = 1
    _score_listings(work, owner, node)
    whole = node.weight / node.unit
    known = mass_of(work, tile.totals, 1)
    listing = 0
    while listing < tile.n_listings:
        place, begin, end, listing = _feature_listings(tile, listing)
        gain, winner = _best_of(work, node, begin, end)
        offer = _make_offer(work, owner, node, place, gain, winner)
        offer.information = 0
        offer.n_allowed = 0
        for at in range(begin, end):
            if tile.is_one_sided or at == winner:
                mass = mass_of(work, pointer(tile.left, at), tile.capacity)
                offer.information += information(whole, mass, known)
                offer.information += 0 if tile.is_one_sided else information(whole, known - mass, known)
            offer.n_allowed += mass >= least_mass if tile.is_one_sided else tile.gains[at] > -np.inf
    tile.size = tile.n_listings = tile.is_one_sided = 0
    return 0


@helper
def _best_of(work: Workspace, node: Open, begin: int, end: int) -> tuple[float, int]:
    """C4.5 scans the candidates from a gain of 0, and moves to one only if it is higher by more than the tolerance."""
    tile = work.tile
    tolerance = tolerance_of(work, node)
    if tile.is_one_sided:
        return _sum_of_gains(tile), begin
    if work.rules.choice != C45:
        gain = extremes_of(tile.gains, begin, end)[1]
        return gain, first_reaching(tile, begin, end, gain - tolerance)
    gain = 0.0
    winner = begin
    for at in range(begin, end):
        if tile.gains[at] - gain > tolerance:
            gain = tile.gains[at]
            winner = at
    return gain if gain else -np.inf, winner


@step
def choose_by_gain(work: Workspace, node: Open) -> int:
    """The first offer within the tolerance of the highest, which takes that gain. -1 if there is none."""
    offers, count = work.search.offers, work.search.n_features
    highest = -np.inf
    for place in range(count):
        highest = max(highest, item(offers, place).gain)
    for place in range(count):
        offer = item(offers, place)
        if offer.gain > -np.inf and offer.gain >= highest - offer.tolerance:
            offer.gain = highest
            return place
    return -1


@step
def choose_by_ratio(work: Workspace, node: Open) -> int:
    offers, count = work.search.offers, work.search.n_features
    highest = -np.inf
    for place in range(count):
        offer = item(offers, place)
        if offer.gain > -np.inf and offer.gain > offer.tolerance:
            highest = max(highest, offer.gain / offer.information)
    for place in range(count):
        offer = item(offers, place)
        is_useful = offer.gain > -np.inf and offer.gain > offer.tolerance
        if is_useful and offer.gain / offer.information >= highest - offer.tolerance / offer.information:
            return place
    return -1


@step
def choose_as_c45(work: Workspace, node: Open) -> int:
    """The highest gain ratio among the features of at least average gain."""
    search = work.search
    has_ordinary = False
    for feature in range(work.table.n_features):
        has_ordinary |= _is_ordinary(work, feature)
    total, count = 0.0, 0
    for place in range(search.n_features):
        gain = _c45_gain(work, node, place)
        if gain > -np.inf and (_is_ordinary(work, search.features[place]) or not has_ordinary):
            total += gain
            count += 1
    if not count:
        return -1
    best, winner = 0.0, -1
    for place in range(search.n_features):
        gain = _c45_gain(work, node, place)
        bits = item(search.offers, place).information * node.unit
        if gain >= total / count - C45_AVERAGE_MARGIN and bits >= C45_EPSILON:
            ratio = gain * node.weight / bits
            if ratio - best > C45_EPSILON:
                best, winner = ratio, place
    return winner


@helper
def _is_ordinary(work: Workspace, feature: int) -> bool:
    n_categories = -1 if work.rules.method[feature] == ORDERED else missing_bin(work.table, feature)
    return n_categories < C45_MANY_VALUED * work.tree.root_weight[0] - C45_EPSILON


@helper
def _c45_gain(work: Workspace, node: Open, place: int) -> float:
    """For a unit of weight, or -inf. A numeric feature pays for the number of cuts that it chose from."""
    offer = item(work.search.offers, place)
    if offer.gain == -np.inf:
        return -np.inf
    gain = offer.gain * node.unit if offer.gain * node.unit >= C45_EPSILON else 0.0
    if work.rules.method[work.search.features[place]] != ORDERED:
        return gain / node.weight if offer.n_allowed >= 2 else -np.inf
    gain = (gain - math.log2(max(offer.n_allowed, 1))) / node.weight
    return gain if gain >= C45_EPSILON else -np.inf
