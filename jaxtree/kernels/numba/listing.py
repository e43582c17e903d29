"""The candidates of split/candidates.py as one flat list of left sums, for occupied bins only.

A *job* is a run of one node's features. Its candidates fill whole blocks of a tile, which the scorer takes as groups.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxtree.kernels.family import NO_SLOT
from jaxtree.kernels.numba.cells import (
    GROUP,
    Scratch,
    Source,
    clear_cells,
    clear_group,
    find_varying,
    is_varying,
    list_channels,
    read_cells,
    tally_group,
)
from jaxtree.kernels.numba.intrinsics import Pointer, pointer
from jaxtree.kernels.numba.jit import helper, kernel
from jaxtree.kernels.numba.nominal import Cells, branch_levels, write_nominal
from jaxtree.kernels.numba.tiles import LANES, N_FIELDS, Tile
from jaxtree.kernels.numba.workspace import Matrix
from jaxtree.kernels.numba.writer import (
    Writer,
    describe_blocks,
    pack,
    write_gaps,
    write_prefixes,
    write_range,
    writer_for,
)
from jaxtree.split.candidates import FEATURE_SHIFT, MISSING_RIGHT, MULTIWAY, ORDERED, ORDERINGS


class Setup(NamedTuple):
    method: np.ndarray
    guarded: np.ndarray
    n_channels: int
    rows_channel: int  # 0 if there is none
    compared_rows: int  # a node of up to so many is first checked for constant columns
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


@helper
def source_of(nodes: Nodes, node: int, setup: Setup, row: np.ndarray, channels: Pointer) -> Source:
    n_live = list_channels(pointer(nodes.sums, node * setup.n_channels), setup.n_channels, setup.renumbers, channels)
    entries = pointer(row, 0), nodes.start[node], nodes.stop[node], len(row) - 1
    return Source(*entries, setup.n_channels, setup.rows_channel, channels, n_live)


@helper
def nominal_cells(
    sums: Pointer, count: int, feature: int, missing: int, setup: Setup, n_live: int, leading: Any
) -> Cells:
    n_weights = 1 if setup.is_regression else n_live - (setup.rows_channel > 0)
    return Cells(sums, count, setup.method[feature], setup.guarded[feature], missing + 1, n_weights, leading)


@helper
def next_group(features: Pointer, first: int, last: int, place: Pointer, checked: bool, scratch: Scratch) -> int:
    """List the next narrow columns that may vary in `scratch.group`, and return how many."""
    size, group, varies = 0, pointer(scratch.group, 0), pointer(scratch.varies, 0)
    while first < last and size < GROUP:
        group[size] = column = place[features[first]]
        size += column >= 0 and (not checked or is_varying(varies, column))
        first += 1
    return size


@helper
def write_feature(
    writer: Writer, sums: Pointer, filled: int, tallied: bool, feature: int, missing: int,
    setup: Setup, source: Source, scratch: Scratch, leading: Any, at: int,
) -> int:  # fmt: skip
    """Returns where the list now ends, or -1 if the tile has no room. Either way, tallied sums are cleared."""
    occupied, method = pointer(scratch.occupied, 0), setup.method[feature]
    has_gap = occupied[filled - 1] == missing
    cut, twins = pack(feature, 0, 0, MISSING_RIGHT * has_gap), has_gap and not setup.c45 and method != MULTIWAY
    count, step, end, cleared = filled - (has_gap and (twins or setup.c45)), 1 + twins, at, 0
    if at + step * count >= writer.room:
        end = -1
    elif method == ORDERED:
        if count:
            skips = setup.skips_runs & tallied & (source.n_live == 2) & (not has_gap)
            if tallied or twins or setup.c45:
                end, cleared = write_prefixes(writer, sums, occupied, count, cut, at, step, skips, tallied), count
            else:
                end = write_range(writer, sums, occupied[0], count, cut, at)
    elif leading is not None and count > 1:
        cells = nominal_cells(sums, count, feature, missing, setup, source.n_live, leading)
        end = write_nominal(writer, cells, source, scratch, cut, at, step)
    if twins and count and end >= 0:
        end = write_gaps(writer, sums, at, end, feature, missing)
    if has_gap and setup.c45:  # whose jobs have one feature
        for live in range(source.n_live):
            scratch.totals[live] -= sums[missing * source.n_channels + source.channels[live]]
    if tallied:
        occupied[filled] = missing + 1
        clear_cells(sums, occupied, cleared, filled + setup.guarded[feature], source)
    return end


@kernel
def list_candidates(
    first_job: int, last_job: int, jobs: Jobs, nodes: Nodes, leading: Any, context: np.ndarray, setup: Setup,
    matrix: Matrix, store: np.ndarray, scratch: Scratch, tile: Tile,
    row: np.ndarray, label: Any, mass: Any, moment: Any,
) -> tuple[int, int]:  # fmt: skip
    """List jobs until the tile is full. Returns the first job left, and the blocks used."""
    addends = pointer(label, 0), pointer(mass, 0), pointer(moment, 0)
    features, places, varies = pointer(jobs.features, 0), pointer(matrix.place, 0), pointer(scratch.varies, 0)
    tallies = pointer(scratch.sums, 0), pointer(scratch.marks, 0)
    at, node, checked = 0, -1, False
    for job in range(first_job, last_job):
        source = source_of(nodes, jobs.node[job], setup, row, pointer(scratch.channels, 0))
        stored = nodes.slot[jobs.node[job]] != NO_SLOT
        if jobs.node[job] != node:
            node, is_small = jobs.node[job], source.high - source.low <= setup.compared_rows
            checked = is_small and not stored and find_varying(matrix.narrow, source, varies)
        for live in range(source.n_live):
            scratch.totals[live] = nodes.sums[node, source.channels[live]]
        writer, histogram = writer_for(tile, source), pointer(store, nodes.slot[node] * store.shape[1])
        begin, last, lane, size = at, jobs.last[job], 0, 0
        for index in range(jobs.first[job], last):
            feature = features[index]
            if places[feature] >= 0 and not stored:
                if checked and not is_varying(varies, places[feature]):
                    continue
                lane += 1
                if lane >= size:
                    lane, size = 0, next_group(features, index, last, places, checked, scratch)
                    tally_group(matrix.narrow, pointer(scratch.group, 0), size, source, *tallies, *addends)
            loosely = setup.method[feature] == ORDERED and not setup.c45  # which counts its candidates
            sums, filled = read_cells(feature, lane, histogram, stored, loosely, matrix, source, scratch, *addends)
            cells = sums, filled, places[feature] < 0 or not stored, feature, matrix.missing[feature]
            at = write_feature(writer, *cells, setup, source, scratch, pointer(leading, node * ORDERINGS), at)
            if at < 0:
                clear_group(*tallies, setup.n_channels)
                return job, begin >> 4
        jobs.begin[job], jobs.end[job] = begin, at
        multiway = setup.method[features[last - 1]] == MULTIWAY
        totals, facts = pointer(scratch.totals, 0), pointer(context, node * N_FIELDS)
        describe_blocks(writer, tile, begin, at, totals, facts, multiway)
        at = at + LANES - 1 & -LANES
    return last_job, at >> 4


@kernel
def list_levels(
    first: int, stop: int, cuts: np.ndarray, nodes: Nodes, leading: np.ndarray, setup: Setup, matrix: Matrix,
    store: np.ndarray, scratch: Scratch, row: np.ndarray, label: Any, mass: Any, moment: Any,
    per_node: np.ndarray, level: np.ndarray, branch: np.ndarray,
) -> int:  # fmt: skip
    """List each node's levels, and the branch that its cut gives them. Returns how many in all."""
    addends = pointer(label, 0), pointer(mass, 0), pointer(moment, 0)
    tallies, occupied, at = (pointer(scratch.sums, 0), pointer(scratch.marks, 0)), pointer(scratch.occupied, 0), 0
    for node in range(first, stop):
        feature, stored = cuts[node] >> FEATURE_SHIFT, nodes.slot[node] != NO_SLOT
        place, missing = matrix.place[feature], matrix.missing[feature]
        source = source_of(nodes, node, setup, row, pointer(scratch.channels, 0))
        if place >= 0 and not stored:
            scratch.group[0] = place
            tally_group(matrix.narrow, pointer(scratch.group, 0), 1, source, *tallies, *addends)
        histogram = pointer(store, nodes.slot[node] * store.shape[1])
        sums, filled = read_cells(feature, 0, histogram, stored, False, matrix, source, scratch, *addends)
        per_node[node] = count = filled - (occupied[filled - 1] == missing)
        cells = nominal_cells(sums, count, feature, missing, setup, source.n_live, pointer(leading, node * ORDERINGS))
        branch_levels(cells, source, scratch, cuts[node], pointer(level, at), pointer(branch, at))
        at += count
        if place < 0 or not stored:
            occupied[filled] = missing + 1
            clear_cells(sums, occupied, 0, filled + cells.guarded, source)
    return at
