"""A whole table to bins, a block at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxtree.data.bins import Bins, draft_bins, join, sampled_rows
from jaxtree.data.schema import Column
from jaxtree.data.tables import Matrix, Stream, Table
from jaxtree.runtime.memory import aligned
from jaxtree.runtime.processes import ALONE, Processes
from jaxtree.runtime.threads import Workers

# Given a block and its narrow and wide bins to fill, a binner returns three masks: the columns with missing values,
# and the columns and the rows with a *stranger*, a value that its lossless column has no bin for.
Binner = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
# The mask is of the features that must be filled. The others are right already.
MakeBinner = Callable[[Bins, np.ndarray], Binner]


class Binned(NamedTuple):
    narrow: np.ndarray
    wide: np.ndarray
    has_missing: np.ndarray
    bins: Bins


def bin_table(
    table: Table | Stream,
    columns: Sequence[Column],
    limit: int | None,
    make_binner: MakeBinner,
    workers: Workers,
    matrix: Callable[..., Any] = aligned,
    processes: Processes = ALONE,
) -> Binned:
    """Bins are drafted from a sample. If a lossless column turns out to have more values, the table is read again."""
    drafts = draft_bins(_sample(table, limit, processes), columns, limit, workers)
    binned, wanted = _blank(table, join(drafts), matrix), np.ones(len(drafts), bool)
    while strangers := _of_all(_fill(table, binned, make_binner(binned.bins, wanted), workers), processes):
        for feature, values in strangers.items():
            drafts[feature] = drafts[feature].including(values, limit)
        bins = join(drafts)
        if np.array_equal(bins.place, binned.bins.place):
            binned, wanted = binned._replace(bins=bins), np.isin(np.arange(len(drafts)), list(strangers))
        else:
            binned = _blank(table, bins, matrix)
    return binned


def _sample(table: Table | Stream, limit: int | None, processes: Processes) -> Table:
    if isinstance(table, Stream):
        return table.sample
    rows = sampled_rows(len(table), limit, processes)
    return table.select(rows) if processes.count == 1 else Matrix(processes.join(table.read(rows)))


def _of_all(strangers: dict[int, list[np.ndarray]], processes: Processes) -> dict[int, np.ndarray]:
    found = processes.gather({feature: np.unique(np.concatenate(parts)) for feature, parts in strangers.items()})
    features = {feature for theirs in found for feature in theirs}
    return {feature: np.concatenate([theirs[feature] for theirs in found if feature in theirs]) for feature in features}


def _blank(table: Table | Stream, bins: Bins, matrix: Callable[..., Any]) -> Binned:
    narrow, wide = matrix((len(table), len(bins.narrow)), np.uint8), matrix((len(table), len(bins.wide)), np.uint32)
    return Binned(narrow, wide, np.zeros(table.shape[1], bool), bins)


def _fill(table: Table | Stream, binned: Binned, binner: Binner, workers: Workers) -> dict[int, list[np.ndarray]]:
    """Returns values of each feature that has strangers, these among them."""

    def fill(part: Table, start: int, rows: slice) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        block, into = part.read(rows), slice(start + rows.start, start + rows.stop)
        has_missing, strange_columns, strange_rows = binner(block, binned.narrow[into], binned.wide[into])
        suspects = np.flatnonzero(strange_rows)
        return has_missing, {int(feature): block[suspects, feature] for feature in np.flatnonzero(strange_columns)}

    strangers, start = defaultdict(list), 0
    for part in table.parts() if isinstance(table, Stream) else [table]:
        for gaps, found in workers.map(partial(fill, part, start), part.blocks()):
            binned.has_missing[gaps] = True
            for feature, values in found.items():
                strangers[feature].append(values)
        start += len(part)
    return strangers
