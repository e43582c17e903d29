"""A node's best split: which features to try, their candidates, and the policy's verdict."""

import numpy as np

from jaxtree.data.matrices import NARROW, SPARSE, WIDE
from jaxtree.kernels.numba.columns import missing_bin
from jaxtree.kernels.numba.cuts import BY_BIN, BY_CODE, family_of, position_of, side_of
from jaxtree.kernels.numba.intrinsics import MARKS, Pointer, atomic_add, lowest_bit, nonzero_bits, pointer
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.state import GROUP, NodeSearch, Offer, Open, Workspace
from jaxtree.kernels.numba.structs import call, item, step
from jaxtree.kernels.numba.team import OUT_OF_CATEGORIES, OUT_OF_NODES, claim, fail, share
from jaxtree.kernels.numba.tiles import C45, keep_random_cut, list_ordered, prepare
from jaxtree.split.candidates import MULTIWAY, ORDERED, ZOOMED_BINS
from jaxtree.split.gains import TIE_TOLERANCE
from jaxtree.split.policy import Choice, draw, gains_enough

GAIN, GAIN_RATIO = int(Choice.GAIN), int(Choice.GAIN_RATIO)
SHARED_WORK = 1 << 15  # bins to read or values to tally; fewer are done before a guest would have them in cache
SORTING_COST = 16  # of a category, against reading a bin
TINY_ROWS = 16  # such a node often has a perfect split, and is judged as it goes so as to stop there
NODE_BLOCK = 64  # numbers that a thread takes at once
KNOWN_CONSTANTS = 64


@step
def search(work: Workspace, node: Open) -> int:
    """Returns whether the node has a split that the policy accepts. Its children then have numbers and sums."""
    tallies_sparse = work.steps.tally_sparse != 0 and not node.histogram
    if tallies_sparse:
        call(work.steps.tally_sparse, work, node, 1)
    n_features = work.table.n_features
    count = min(work.rules.limits.max_features, n_features)
    winner = -1
    stop = 0
    while winner < 0 and stop < n_features:
        first = stop
        stop = min(first + count, n_features)
        _select(work, node, first, stop, tallies_sparse)
        winner = _best_feature(work, node)
    if count < n_features:
        _unshuffle(work.search, stop)
    is_accepted = winner >= 0 and _accept(work, node, winner)
    if tallies_sparse:
        call(work.steps.tally_sparse, work, node, -1)
    return is_accepted


@helper
def _select(work: Workspace, node: Open, first: int, stop: int, has_touches: bool) -> None:
    """List those of the node's features from `first` to `stop` that may split it."""
    search, n_features = work.search, work.table.n_features
    search.n_features = 0
    if stop - first < n_features:
        order, swaps = search.shuffled, search.swaps
        for place in range(first, stop):
            swaps[place] = other = draw(node.key, np.uint64(place), n_features)
            order[place], order[other] = order[other], order[place]
            _admit(work, node, order[place])
    elif has_touches:
        for base in range(0, n_features, MARKS):
            bits = nonzero_bits(pointer(work.scratch.touched, base))
            while bits:
                _admit(work, node, base + lowest_bit(bits))
                bits &= bits - 1
    else:
        for feature in range(n_features):
            _admit(work, node, feature)


@helper
def _unshuffle(search: NodeSearch, n_drawn: int) -> None:
    """Only the places that were touched, so that features not drawn cost nothing."""
    for place in range(n_drawn):
        search.shuffled[place] = place
        search.shuffled[search.swaps[place]] = search.swaps[place]


@helper
def _admit(work: Workspace, node: Open, feature: int) -> None:
    rules, search = work.rules, work.search
    shared_groups = 1 if not rules.group_words else 0
    for word in range(rules.group_words):
        allowed = work.tree.groups[node.number * rules.group_words + word]
        shared_groups |= allowed & rules.groups[feature * rules.group_words + word]
    is_constant = (feature < KNOWN_CONSTANTS) & ((node.constant >> (feature % KNOWN_CONSTANTS)) & 1)
    offer = item(search.offers, search.n_features)
    offer.gain = -np.inf
    offer.is_constant = False
    search.features[search.n_features] = feature
    search.n_features += (shared_groups != 0) & (not is_constant)


@helper
def _best_feature(work: Workspace, node: Open) -> int:
    """Its place among those selected, or -1."""
    search = work.search
    search.run = min(GROUP, max(node.rows - 1, 1)) if work.table.n_narrow or work.steps.read_sparse else 1
    effort = search.n_features * (
        work.team.histogram_size // (8 * work.table.n_features) if node.histogram else node.rows
    )
    if node.histogram and work.rules.is_charged:
        search.run = 1  # one feature of many categories can outweigh all the others
        effort *= SORTING_COST
    n_pieces = (search.n_features + search.run - 1) // search.run
    share(work, work.steps.search_features, node, 0, n_pieces, effort >= SHARED_WORK)
    for place in range(search.n_features):
        if item(search.offers, place).is_constant and search.features[place] < KNOWN_CONSTANTS:
            node.constant |= 1 << search.features[place]
    return call(work.steps.choose, work, node)


@step
def search_features(work: Workspace, owner: Workspace, node: Open, _: int) -> int:
    tile, search = work.tile, owner.search
    prepare(work, node)
    may_stop = node.rows <= TINY_ROWS and work.rules.is_bounded and not owner.board.is_shared
    piece = claim(owner.board)
    while piece >= 0:
        first = piece * search.run
        stop = min(first + search.run, search.n_features)
        _tally(work, node, pointer(search.features, first), stop - first)
        lane = 0
        for place in range(first, stop):
            _list_feature(work, owner, node, place, lane)
            lane += work.table.storage[search.features[place]] == NARROW
            if tile.size >= tile.full_size:
                call(work.steps.judge, work, owner, node)
        if may_stop and tile.size:
            call(work.steps.judge, work, owner, node)
            if tile.record >= tile.cost * (1 - TIE_TOLERANCE / 4):
                break
        piece = claim(owner.board)
    if tile.size:
        call(work.steps.judge, work, owner, node)
    return 0


@helper
def _tally(work: Workspace, node: Open, features: Pointer, count: int) -> None:
    if node.histogram:
        return
    size = 0
    for at in range(count):
        work.scratch.group[size] = work.table.place[features[at]]
        size += work.table.storage[features[at]] == NARROW
    if size:
        call(work.steps.tally_group, work, node, size)


@helper
def _read(work: Workspace, owner: Workspace, node: Open, feature: int, lane: int) -> tuple[int, bool]:
    """Running sums at the tile's end. Returns how many are of known values, and whether one of the missing follows."""
    storage = work.table.storage[feature]
    if storage == WIDE:
        count = call(work.steps.read_wide, work, node, feature)
    elif storage == SPARSE:
        count = call(work.steps.read_sparse, work, owner, node, feature)
    else:
        # C4.5 counts its candidates, and a random cut could land on an empty bin.
        loosely = work.rules.method[feature] == ORDERED and work.rules.choice != C45 and not work.rules.random_cuts
        count = call(work.steps.read_narrow, work, node, feature, lane, loosely)
    tile = work.tile
    has_missing = count > 0 and position_of(tile.cuts[tile.size + count - 1]) == missing_bin(work.table, feature)
    return count - has_missing, has_missing


@helper
def _list_feature(work: Workspace, owner: Workspace, node: Open, place: int, lane: int) -> None:
    tile, rules = work.tile, work.rules
    feature = owner.search.features[place]
    n_known, has_missing = _read(work, owner, node, feature, lane)
    family = BY_BIN
    if work.table.has_steps[feature] and n_known:
        lowest = position_of(tile.cuts[tile.size])
        if position_of(tile.cuts[tile.size + n_known - 1]) - lowest < ZOOMED_BINS:
            n_known = call(work.steps.zoom, work, node, feature, lowest) - has_missing
            family = BY_CODE
    if n_known + has_missing < 2:
        item(owner.search.offers, place).is_constant = True
        return
    if rules.method[feature] == ORDERED:
        if rules.random_cuts and n_known > 2:
            n_known = keep_random_cut(tile, node.key, feature, n_known)
        list_ordered(work, node, place, family, n_known, has_missing)
    else:
        call(work.steps.list_categories, work, owner, node, place, n_known, has_missing)
    if rules.choice == C45:  # where each feature has totals of its own
        call(work.steps.judge, work, owner, node)
        prepare(work, node)


@helper
def _accept(work: Workspace, node: Open, place: int) -> bool:
    rules = work.rules
    offer = item(work.search.offers, place)
    span = 1 / node.totals.target_scale if rules.in_spans else 1.0
    node.gain = offer.gain * node.unit * span * span
    tolerance = offer.tolerance * node.unit * span * span
    divisor = offer.information * node.unit if rules.choice == GAIN_RATIO else node.weight
    if not gains_enough(rules.limits, node.gain, tolerance, divisor, work.tree.root_weight[0]):
        return False
    kept = item(work.tree.nodes, node.number)
    kept.feature = feature = work.search.features[place]
    kept.side = side_of(offer.cut)
    kept.position = position_of(offer.cut)
    kept.n_categories = 0
    node.is_code = family_of(offer.cut) == BY_CODE
    node.n_branches = 2
    prepare(work, node)
    if family_of(offer.cut) > BY_CODE and not _name_categories(work, node, place, offer):
        return False
    kept.first_child = _take_numbers(work, node.n_branches)
    if kept.first_child >= 0 and rules.method[feature] != MULTIWAY:
        _hand_down_sums(work, place, kept.first_child)
    return kept.first_child >= 0


@helper
def _name_categories(work: Workspace, node: Open, place: int, offer: Offer) -> bool:
    """The feature is read again, since only its cut was kept."""
    _tally(work, node, pointer(work.search.features, place), 1)
    n_known, has_missing = _read(work, work, node, work.search.features[place], 0)
    kept = item(work.tree.nodes, node.number)
    kept.n_categories = n_known
    kept.first_category = atomic_add(work.tree.n_categories, n_known)
    if kept.first_category + n_known > work.tree.category_capacity:
        fail(work.team, OUT_OF_CATEGORIES)
        return False
    if work.rules.method[kept.feature] == MULTIWAY:
        node.n_branches = n_known + (has_missing and work.rules.choice != C45)
    call(work.steps.name_categories, work, node, offer.cut)
    return True


@helper
def _take_numbers(work: Workspace, count: int) -> int:
    if work.next_node + count > work.last_node:
        block = max(count, NODE_BLOCK)
        work.next_node = atomic_add(work.tree.n_nodes, block)
        work.last_node = work.next_node + block
    if work.last_node > work.tree.node_capacity:
        fail(work.team, OUT_OF_NODES)
        return -1
    work.next_node += count
    return work.next_node - count


@helper
def _hand_down_sums(work: Workspace, place: int, first_child: int) -> None:
    tile, n_channels = work.tile, work.rules.n_channels
    for branch in range(2):
        sums = pointer(work.tree.sums, (first_child + branch) * n_channels)
        found = pointer(work.search.sides, (2 * place + branch) * n_channels)
        for channel in range(n_channels):
            sums[channel] = 0
        for channel in range(tile.n_channels):
            sums[tile.channels[channel]] = found[channel]
