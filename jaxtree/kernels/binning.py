"""A whole table to bins, a block at a time.

Bins are drafted from a sample of the rows. A `Binner` is then made for them, is given every block, and hands over the
result. A lossless column may turn out to hold *unseen* values, which the sample lacked. Its bins are then redrafted,
and a new binner is given every block again.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxtree.data.bins import Bins, draft_bins, join, sampled_rows
from jaxtree.data.matrices import DenseBins, PackedBins
from jaxtree.data.schema import Column
from jaxtree.data.tables import Matrix, Stream, Table
from jaxtree.runtime.processes import ALONE, Processes
from jaxtree.runtime.threads import Workers


class Plan(NamedTuple):
    """What a binner is made for."""

    bins: Bins
    n_rows: int  # of this process
    workers: Workers


class Findings(NamedTuple):
    """Masks on the host, of one block."""

    has_missing: np.ndarray  # [features]
    unseen_columns: np.ndarray  # [features]: those that hold an unseen value
    unseen_rows: np.ndarray  # [rows]: likewise


class Binner(Protocol):
    """Holds the bins of one table while they are filled. It refuses, when it is made, a table that cannot fit."""

    def blocks(self, part: Table) -> list[slice]:
        """The blocks in which to read the table, or one part of a stream."""

    def fill(self, block: Any, rows: slice) -> Findings:
        """Bin what `Table.read` gave, as these rows of the whole. Any number of threads may call this at once.

        In a column with steps each value gets `step_of`, and a missing one 0. An unseen value may get any bin.
        """

    def finished(self) -> PackedBins | DenseBins:
        """Called once, after the last block."""


MakeBinner = Callable[[Plan], Binner]


class Binned(NamedTuple):
    held: PackedBins | DenseBins
    has_missing: np.ndarray
    bins: Bins


def bin_table(
    table: Table | Stream,
    columns: Sequence[Column],
    limit: int | None,
    divided: bool,
    make_binner: MakeBinner,
    workers: Workers,
    processes: Processes = ALONE,
) -> Binned:
    drafts = draft_bins(_sample(table, limit, processes), columns, limit, workers)
    while True:
        bins = join(drafts, divided)
        binner = make_binner(Plan(bins, len(table), workers))
        has_missing, unseen = _fill(table, binner, workers)
        if not (of_all := _of_all(unseen, processes)):
            return Binned(binner.finished(), has_missing, bins)
        del binner
        for feature, values in of_all.items():
            drafts[feature] = drafts[feature].including(values, limit)


def _sample(table: Table | Stream, limit: int | None, processes: Processes) -> Table:
    if isinstance(table, Stream):
        return table.sample
    rows = sampled_rows(len(table), limit, processes)
    return table.select(rows) if processes.count == 1 else Matrix(processes.join(table.read(rows)))


def _of_all(unseen: dict[int, list[np.ndarray]], processes: Processes) -> dict[int, np.ndarray]:
    found = processes.gather({feature: np.unique(np.concatenate(parts)) for feature, parts in unseen.items()})
    features = {feature for theirs in found for feature in theirs}
    return {feature: np.concatenate([theirs[feature] for theirs in found if feature in theirs]) for feature in features}


def _fill(table: Table | Stream, binner: Binner, workers: Workers) -> tuple[np.ndarray, dict[int, list[np.ndarray]]]:
    """Returns the columns with missing values, and values of each feature that has unseen ones, those among them."""

    def fill(part: Table, start: int, rows: slice) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        block = part.read(rows)
        found = binner.fill(block, slice(start + rows.start, start + rows.stop))
        suspects = np.flatnonzero(found.unseen_rows)
        return found.has_missing, {int(at): block[suspects, at] for at in np.flatnonzero(found.unseen_columns)}

    has_missing = np.zeros(table.shape[1], bool)
    unseen = defaultdict(list)
    start = 0
    for part in table.parts() if isinstance(table, Stream) else [table]:
        for missing, found in workers.map(partial(fill, part, start), binner.blocks(part)):
            has_missing |= missing
            for feature, values in found.items():
                unseen[feature].append(values)
        start += len(part)
    return has_missing, unseen
