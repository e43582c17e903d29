"""Each node's extremes, scale and totals, and whether it may split."""

import numpy as np

from jaxtree.kernels.numba import several
from jaxtree.kernels.numba.entries import Cargo, addend, amounts_of, cargo_of, carries
from jaxtree.kernels.numba.histograms import AHEAD
from jaxtree.kernels.numba.intrinsics import Pointer, int64, pointer, prefetch
from jaxtree.kernels.numba.jit import helper
from jaxtree.kernels.numba.ordering import extremes_of
from jaxtree.kernels.numba.state import AMOUNTS, COLUMNS, LABEL, TARGET, WEIGHT, Open, Workspace
from jaxtree.kernels.numba.structs import copy, item, step
from jaxtree.kernels.numba.team import claim_near, enter, entries_of, leave, share_entries
from jaxtree.portable import as_float, as_int
from jaxtree.split.objectives import WORD_ROWS, from_word, moments, newton_square, unit_of
from jaxtree.split.policy import may_split
from jaxtree.split.scales import choose_scale, remainder, to_fixed_point, weight_square, whole_mass

FEW_CLASSES = 8


@step
def measure(work: Workspace, node: Open, has_sums: int) -> int:
    """The node comes with its parent's scale. Returns whether it may split."""
    rules, tree = work.rules, work.tree
    sums = pointer(tree.sums, node.number * rules.n_channels)
    node.inherits = True
    if carries(work, WEIGHT | TARGET | COLUMNS):
        _find_scale(work, node)
    if not has_sums:
        for channel in range(rules.n_channels):
            sums[channel] = 0
        node.totals.squares = node.totals.fine_mass = node.totals.fine_moment = node.weight_squares = 0
        share_entries(work, work.steps.add_up, node, 0)
        if rules.counts_rows:
            sums[rules.n_channels - 1] = node.rows

    kept = item(tree.nodes, node.number)
    kept.start = node.start
    kept.rows = node.rows
    kept.n_branches = 0
    if tree.keeps_totals:
        copy(node.totals, item(tree.totals, node.number))
    node.is_measured = True
    node.unit = unit_of(node.totals, carries(work, WEIGHT | AMOUNTS))
    is_mixed, errors = _weigh(work, node, sums)
    return is_mixed and may_split(rules.limits, node.depth, node.rows, node.weight, errors)


@helper
def _find_scale(work: Workspace, node: Open) -> None:
    totals = node.totals
    totals.lowest = np.inf if carries(work, TARGET) else 0.0
    totals.highest = -totals.lowest
    node.heaviest = 0.0 if carries(work, WEIGHT) else 1.0
    share_entries(work, work.steps.find_extremes, node, 0)
    scale, node.inherits = choose_scale(totals.lowest, totals.highest, node.heaviest, node.rows, totals, 0)
    totals.weight_scale, totals.centre, totals.target_scale = scale


@helper
def _weigh(work: Workspace, node: Open, sums: Pointer) -> tuple[bool, float]:
    """Set the node's weight. Returns whether it is not pure, and the weight outside its heaviest class."""
    if carries(work, AMOUNTS):
        node.weight = (sums[0] >> work.rules.count_bits) * node.unit
        return True, 0.0
    if carries(work, TARGET):
        node.weight = moments(node.totals, sums[0], sums[1], node.unit)[0] * node.unit
        return node.totals.lowest < node.totals.highest, 0.0
    if carries(work, COLUMNS):
        node.weight = sums[0] * node.unit
        return several.is_mixed(work, node), 0.0
    total = heaviest = 0
    for label in range(work.rules.n_classes):
        total += sums[label]
        heaviest = max(heaviest, sums[label])
    node.weight = total * node.unit
    return heaviest < total, node.weight * (1 - as_float(heaviest) / total)


@step
def find_extremes(work: Workspace, owner: Workspace, node: Open, _: int) -> int:
    piece = claim_near(work, owner)
    while piece >= 0:
        low, high = entries_of(node, piece)
        lowest, highest = extremes_of(work.entries.target, low, high) if carries(work, TARGET) else (0.0, 0.0)
        if carries(work, COLUMNS):
            highest = several.largest_magnitude(work, low, high)
        heaviest = extremes_of(work.entries.weight, low, high)[1] if carries(work, WEIGHT) else 1.0
        enter(owner)
        node.totals.lowest = min(node.totals.lowest, lowest)
        node.totals.highest = max(node.totals.highest, highest)
        node.heaviest = max(node.heaviest, heaviest)
        leave(owner)
        piece = claim_near(work, owner)
    return 0


@step
def add_up(work: Workspace, owner: Workspace, node: Open, _: int) -> int:
    rules = work.rules
    cargo = cargo_of(work, node)
    own = work.tile.totals
    sums = pointer(work.tree.sums, node.number * rules.n_channels)
    piece = claim_near(work, owner)
    while piece >= 0:
        low, high = entries_of(node, piece)
        squares = fine_mass = fine_moment = weight_squares = 0
        if carries(work, LABEL):
            _add_classes(work, cargo, low, high, own)
        elif carries(work, COLUMNS):
            squares = several.add_up(work, cargo, low, high, own)
        elif carries(work, TARGET):
            own[0], own[1], squares, fine_mass, fine_moment = _add_targets(work, cargo, low, high)
        elif cargo.moment_shift:
            own[0], own[1], squares = _add_words(work, cargo, low, high)
        else:
            own[0], own[1], squares = _add_pairs(work, cargo, low, high)
        if carries(work, WEIGHT) and rules.is_charged:
            heaviest = node.heaviest
            for entry in range(low, high):
                weight_squares += weight_square(cargo.weight[entry], heaviest)
        enter(owner)
        for channel in range(rules.n_channels - rules.counts_rows):
            sums[channel] += own[channel]
        node.totals.squares += squares
        node.totals.fine_mass += fine_mass
        node.totals.fine_moment += fine_moment
        node.weight_squares += weight_squares
        leave(owner)
        piece = claim_near(work, owner)
    return 0


@helper
def _add_classes(work: Workspace, cargo: Cargo, low: int, high: int, sums: Pointer) -> None:
    n_classes = work.rules.n_classes
    if n_classes <= FEW_CLASSES and high - low > 8 * n_classes:
        # A pass a class, in vectors. Additions to a few counters in memory would each wait for the last.
        for label in range(n_classes):
            total = 0
            for entry in range(low, high):
                amounts = addend(work, cargo, entry, 1)
                total += amounts.mass & -int64(amounts.channel == label)
            sums[label] = total
        return
    for label in range(n_classes):
        sums[label] = 0
    for entry in range(low, high):
        amounts = addend(work, cargo, entry, 1)
        sums[amounts.channel] += amounts.mass


@helper
def _add_targets(work: Workspace, cargo: Cargo, low: int, high: int) -> tuple[int, int, int, int, int]:
    masses = moments = squares = fine_mass = fine_moment = 0
    for entry in range(low, high):
        weight = cargo.weight[entry] if carries(work, WEIGHT) else 1.0
        mass, moment, square = to_fixed_point(weight, cargo.target[entry], cargo)
        masses += whole_mass(mass) if carries(work, WEIGHT) else 1
        fine_mass += remainder(mass, whole_mass(mass)) if carries(work, WEIGHT) else 0
        moments += as_int(moment)
        fine_moment += remainder(moment, as_int(moment))
        squares += as_int(square)
    return masses, moments, squares, fine_mass, fine_moment


@helper
def _add_pairs(work: Workspace, cargo: Cargo, low: int, high: int) -> tuple[int, int, int]:
    masses = moments = squares = 0
    square_scale, is_charged = work.rules.square_scale, work.rules.is_charged
    for entry in range(low, high):
        pair = _amounts_in_turn(cargo, entry, high)
        masses += pair[0]
        moments += pair[1]
        if is_charged:
            squares += newton_square(pair[1], square_scale)
    return masses, moments, squares


@helper
def _add_words(work: Workspace, cargo: Cargo, low: int, high: int) -> tuple[int, int, int]:
    masses = moments = squares = 0
    square_scale, is_charged = work.rules.square_scale, work.rules.is_charged
    for first in range(low, high, WORD_ROWS):
        total = 0
        for entry in range(first, min(first + WORD_ROWS, high)):
            word = _amounts_in_turn(cargo, entry, high)[0]
            total += word
            if is_charged:
                squares += newton_square(word >> cargo.moment_shift, square_scale)
        mass, moment = from_word(total, cargo.count_bits, cargo.moment_shift)
        masses += mass
        moments += moment
    return masses, moments, squares


@helper
def _amounts_in_turn(cargo: Cargo, entry: int, stop: int) -> Pointer:
    """Asking ahead also keeps the compiler from vectors, whose gathers are slower than plain loads."""
    prefetch(amounts_of(cargo, cargo.row[min(entry + AHEAD, stop - 1)]))
    return amounts_of(cargo, cargo.row[entry])
