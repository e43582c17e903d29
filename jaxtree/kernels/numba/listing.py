"""The candidates of split/candidates.py as one flat list of left sums, for occupied bins only.

A *job* is a run of one node's features. Its candidates fill whole blocks of a tile, which the scorer takes as groups.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.kernels.numba.cells import MIXED, Scratch, clear_cells, list_channels, read_cells
from jaxtree.kernels.numba.jit import Pointer, helper, kernel, lowest_bit, pointer
from jaxtree.kernels.numba.nominal import gather_levels, is_exhaustive, is_rare, sort_levels
from jaxtree.kernels.numba.tiles import LANES, Tile
from jaxtree.kernels.numba.workspace import Matrix
from jaxtree.split import candidates
from jaxtree.split.candidates import (
    MISSING_ALONE,
    MISSING_LEFT,
    MISSING_RIGHT,
    MULTIWAY,
    ONEHOT,
    ORDERED,
    ORDERINGS,
    POSITION_SHIFT,
    SUBSET,
)

pack, unpack = helper(candidates.pack), helper(candidates.unpack)


class Setup(NamedTuple):
    method: np.ndarray
    guarded: np.ndarray
    n_channels: int
    rows_channel: int  # 0 if there is none
    is_regression: bool
    renumbers: bool  # a node is scored on the classes that it has
    skips_runs: bool
    c45: bool


class Nodes(NamedTuple):
    start: np.ndarray
    stop: np.ndarray
    slot: np.ndarray
    sums: np.ndarray


class Jobs(NamedTuple):
    node: np.ndarray
    first: np.ndarray  # the job's features are `features[first:last]`
    last: np.ndarray
    features: np.ndarray
    begin: np.ndarray  # filled in: the job's candidates in the tile
    end: np.ndarray


class Writer(NamedTuple):
    """Copies one feature's cells, or sums of them, to the tile. Live channel `k` goes to the tile's channel `k`, but a
    count of rows to its last."""

    sums: Pointer
    n_channels: int
    channels: Pointer
    n_live: int
    left: Pointer
    cuts: Pointer
    block_size: int
    last_lane: int


@helper
def spot(writer: Writer, at: int) -> int:
    return (at >> 4) * writer.block_size + (at & LANES - 1)


@helper
def lane(writer: Writer, live: int) -> int:
    return live * LANES if live < writer.n_live - 1 else writer.last_lane


@helper
def write_prefixes(
    writer: Writer,
    order: Pointer,
    count: int,
    kinds: Pointer,
    skips: bool,
    cut: int,
    at: int,
    step: int,
    spots: Pointer,
) -> int:
    cuts = writer.cuts
    for cell in range(count - 1):
        spots[cell], cuts[at] = spot(writer, at), cut | order[cell] << POSITION_SHIFT
        # A skipped prefix is written all the same, and then written over.
        at += step * (1 - (skips & (kinds[cell] == kinds[cell + 1]) & (kinds[cell] != MIXED)))
    for live in range(0, writer.n_live, 2):
        first, second = pointer(writer.sums, writer.channels[live]), pointer(writer.sums, writer.channels[live + 1])
        first_out, second_out = pointer(writer.left, lane(writer, live)), pointer(writer.left, lane(writer, live + 1))
        first_sum = second_sum = 0
        for cell in range(count - 1):
            source, target = order[cell] * writer.n_channels, spots[cell]
            first_sum += first[source]
            second_sum += second[source]
            first_out[target], second_out[target] = first_sum, second_sum
    return at


@helper
def write_cell(writer: Writer, at: int, cut: int, found: int, base: int) -> None:
    """One bin's sums, plus those of the candidate `base` unless that is -1."""
    writer.cuts[at] = cut
    target, other = spot(writer, at), spot(writer, max(base, 0))
    for live in range(writer.n_live):
        out = pointer(writer.left, lane(writer, live))
        out[target] = writer.sums[found * writer.n_channels + writer.channels[live]] + out[other] * (base >= 0)


@helper
def write_gaps(writer: Writer, begin: int, end: int, feature: int, missing: int) -> int:
    """Follow each candidate with its twin that has the missing values on the left, and end with them alone.

    That last one is written the other way round, which scores the same.
    """
    for at in range(begin, end, 2):
        write_cell(writer, at + 1, writer.cuts[at] - MISSING_RIGHT + MISSING_LEFT, missing, at)
    write_cell(writer, end, pack(feature, missing - 1, 0, MISSING_ALONE), missing, -1)
    return end + 1


@helper
def write_nominal(
    writer: Writer, setup: Setup, scratch: Scratch, feature: int, count: int, missing: int, leading: Pointer,
    cut: int, at: int, step: int, room: int,
) -> int:  # fmt: skip
    """Returns where the list now ends, or -1 if it would pass `room`."""
    occupied, order, method = pointer(scratch.occupied, 0), pointer(scratch.order, 0), setup.method[feature]
    if method != SUBSET:
        for cell in range(count):
            write_cell(writer, at + cell * step, cut | occupied[cell] << POSITION_SHIFT, occupied[cell], -1)
        return at + count * step
    shape = writer.n_channels, setup.rows_channel, writer.channels, writer.n_live
    n_weights = 1 if setup.is_regression else writer.n_live - (setup.rows_channel > 0)
    count = gather_levels(writer.sums, occupied, count, setup.guarded[feature], missing + 1, *shape, n_weights, order)
    exhaustive = is_exhaustive(count, leading)
    if at + step * (1 << count - 1 if exhaustive else count * (1 if leading[1] < 0 else ORDERINGS)) >= room:
        return -1
    if exhaustive:
        for mask in range(1, 1 << count - 1):
            rest = mask & mask - 1
            base = at + (rest - 1) * step if rest else -1
            write_cell(writer, at + (mask - 1) * step, cut | mask << POSITION_SHIFT, order[lowest_bit(mask)], base)
        return at + ((1 << count - 1) - 1) * step
    for ordering in range(ORDERINGS):
        if leading[ordering] >= 0:
            sort_levels(
                writer.sums,
                order,
                count,
                leading[ordering],
                writer.n_channels,
                writer.channels,
                n_weights,
                pointer(scratch.keys, 0),
            )
            named, kinds = cut | pack(0, 0, ordering, 0), pointer(scratch.kinds, 0)
            at = write_prefixes(writer, order, count, kinds, False, named, at, step, pointer(scratch.spots, 0))
    return at


@helper
def write_feature(
    writer: Writer, setup: Setup, scratch: Scratch, feature: int, count: int, missing: int, tallied: bool,
    leading: Any, at: int, room: int,
) -> int:  # fmt: skip
    """Returns where the list now ends, or -1 if it would pass `room`."""
    occupied, method = pointer(scratch.occupied, 0), setup.method[feature]
    has_gap = occupied[count - 1] == missing
    cut, twins = pack(feature, 0, 0, MISSING_RIGHT * has_gap), has_gap and not setup.c45 and method != MULTIWAY
    count -= has_gap and (twins or setup.c45)
    step, end = 1 + twins, at
    if at + step * count >= room:
        return -1
    if count > 1 and method == ORDERED:
        skips = setup.skips_runs and tallied and not has_gap
        end = write_prefixes(
            writer, occupied, count, pointer(scratch.kinds, 0), skips, cut, at, step, pointer(scratch.spots, 0)
        )
    elif leading is not None and count > 1:
        end = write_nominal(writer, setup, scratch, feature, count, missing, leading, cut, at, step, room)
    return write_gaps(writer, at, end, feature, missing) if twins and count and end >= 0 else end


@helper
def describe_blocks(
    writer: Writer, tile: Tile, begin: int, end: int, totals: Pointer, context: Pointer, multiway: bool
) -> None:
    """Give a job's blocks their node's totals and context, and clear the channels that it does not use."""
    width, n_fields = tile.total.shape[1], tile.context.shape[1]
    for block in range(begin >> 4, (end + LANES - 1) >> 4):
        total, facts = pointer(tile.total, block * width), pointer(tile.context, block * n_fields)
        for unused in range(writer.n_live - 1, width):
            if unused * LANES != writer.last_lane:
                total[unused] = 0
                for at in range(LANES):
                    writer.left[block * writer.block_size + unused * LANES + at] = 0
        for live in range(writer.n_live):
            total[lane(writer, live) >> 4] = totals[live]
        for field in range(n_fields):
            facts[field] = context[field]
        facts[n_fields - 1] = multiway


@kernel
def list_candidates(
    first_job: int, last_job: int, jobs: Jobs, nodes: Nodes, leading: Any, context: np.ndarray, setup: Setup,
    matrix: Matrix, store: np.ndarray, scratch: Scratch, tile: Tile, row: np.ndarray, label: Any, mass: Any, moment: Any,
) -> tuple[int, int]:  # fmt: skip
    """List jobs until the tile is full. Returns the first job left, and the blocks used."""
    entries = pointer(row, 0), pointer(label, 0), pointer(mass, 0), pointer(moment, 0)
    channels, totals, occupied = pointer(scratch.channels, 0), pointer(scratch.totals, 0), pointer(scratch.occupied, 0)
    n_channels, width, room, at = setup.n_channels, tile.total.shape[1], len(tile.cuts), 0
    for job in range(first_job, last_job):
        node, begin = jobs.node[job], at
        n_live = list_channels(pointer(nodes.sums, node * n_channels), n_channels, setup.renumbers, channels)
        for live in range(n_live):
            totals[live] = nodes.sums[node, channels[live]]
        last_lane = ((width if setup.rows_channel else n_live) - 1) * LANES
        target = n_channels, channels, n_live, pointer(tile.left, 0), pointer(tile.cuts, 0), width * LANES, last_lane
        source = nodes.start[node], nodes.stop[node], nodes.slot[node], n_live, n_channels, setup.rows_channel
        feature = 0
        for index in range(jobs.first[job], jobs.last[job]):
            feature = jobs.features[index]
            missing = matrix.missing[feature]
            sums, count, tallied = read_cells(feature, *source, matrix, store, scratch, *entries)
            ranked = pointer(leading, node * ORDERINGS)
            at = write_feature(
                Writer(sums, *target), setup, scratch, feature, count, missing, tallied, ranked, at, room
            )
            if setup.c45:  # whose jobs have one feature
                for live in range(n_live):
                    totals[live] -= sums[missing * n_channels + channels[live]]
            if tallied:
                occupied[count] = missing + 1
                clear_cells(sums, occupied, count + setup.guarded[feature], channels, n_live, n_channels)
            if at < 0:
                return job, begin >> 4
        jobs.begin[job], jobs.end[job] = begin, at
        facts, writer = pointer(context, node * context.shape[1]), Writer(pointer(scratch.sums, 0), *target)
        describe_blocks(writer, tile, begin, at, totals, facts, setup.method[feature] == MULTIWAY)
        at = at + LANES - 1 & -LANES
    return last_job, at >> 4


@kernel
def list_levels(
    first: int, stop: int, cuts: np.ndarray, nodes: Nodes, leading: np.ndarray, setup: Setup, matrix: Matrix,
    store: np.ndarray, scratch: Scratch, row: np.ndarray, label: Any, mass: Any, moment: Any,
    per_node: np.ndarray, level: np.ndarray, branch: np.ndarray,
) -> int:  # fmt: skip
    """List each node's levels, and the branch that its cut gives them. Returns how many in all."""
    entries = pointer(row, 0), pointer(label, 0), pointer(mass, 0), pointer(moment, 0)
    channels, occupied, order = pointer(scratch.channels, 0), pointer(scratch.occupied, 0), pointer(scratch.order, 0)
    n_channels, rows_channel, is_left, at = setup.n_channels, setup.rows_channel, pointer(scratch.spots, 0), 0
    for node in range(first, stop):
        feature, position, ordering, side = unpack(cuts[node])
        method, guarded, missing = setup.method[feature], setup.guarded[feature], matrix.missing[feature]
        n_live = list_channels(pointer(nodes.sums, node * n_channels), n_channels, setup.renumbers, channels)
        n_weights = 1 if setup.is_regression else n_live - (rows_channel > 0)
        source = nodes.start[node], nodes.stop[node], nodes.slot[node], n_live, n_channels, rows_channel
        sums, filled, tallied = read_cells(feature, *source, matrix, store, scratch, *entries)
        count = filled - (occupied[filled - 1] == missing)
        if method == SUBSET and side != MISSING_ALONE:
            ranked, shape = pointer(leading, node * ORDERINGS), (n_channels, rows_channel, channels, n_live, n_weights)
            merged = gather_levels(sums, occupied, count, guarded, missing + 1, *shape, order)
            exhaustive, on_left = is_exhaustive(merged, ranked), True
            if not exhaustive:
                sort_levels(
                    sums, order, merged, ranked[ordering], n_channels, channels, n_weights, pointer(scratch.keys, 0)
                )
            for cell in range(merged):
                is_left[order[cell]] = position >> cell & 1 if exhaustive else on_left
                on_left &= order[cell] != position
        for cell in range(count):
            level[at + cell] = found = occupied[cell]
            if method == MULTIWAY:
                branch[at + cell] = cell
            elif side == MISSING_ALONE or method == ONEHOT:
                branch[at + cell] = side != MISSING_ALONE and found != position
            else:
                rare = guarded and is_rare(sums, found, n_channels, rows_channel, channels, n_weights)
                branch[at + cell] = 1 - is_left[missing + 1 if rare else found]
        per_node[node] = count
        at += count
        if tallied:
            occupied[filled] = missing + 1
            clear_cells(sums, occupied, filled + guarded, channels, n_live, n_channels)
    return at
