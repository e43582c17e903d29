"""A whole table to bins, a block at a time.

Bins are drafted from a sample of the rows. A `Binner` is then made for them, is given every block, and hands over the
result. A lossless column may turn out to hold *unseen* values, which the sample lacked. Its bins are then redrafted,
and a new binner is given every block again, unless the first one can mend what it holds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from jaxtree.data.bins import Bins, sampled_rows
from jaxtree.data.matrices import DenseBins, PackedBins, worth_sparse
from jaxtree.data.schema import Schema
from jaxtree.data.tables import Matrix, SparseMatrix, Stream, Table
from jaxtree.kernels.numba.binning.drafting import Drafter
from jaxtree.runtime.processes import ALONE, Processes
from jaxtree.runtime.threads import Workers


class BinningPlan(NamedTuple):
    """What a binner is made for."""

    bins: Bins
    n_rows: int  # of this process
    workers: Workers
    is_sparse: np.ndarray | None = None  # bool [features]: those that `PackedBins` should store so
    common: np.ndarray = np.empty(0)  # float64 [features]: the value that most rows have in such a column


class Listing(NamedTuple):
    """What a binner found in some rows. The values include every unseen one, and may repeat."""

    has_missing: np.ndarray  # bool [features]
    features: np.ndarray  # int32 [values]
    values: np.ndarray

    @classmethod
    def joined(cls, parts: "list[Listing]") -> "Listing":
        if len(parts) == 1:
            return parts[0]
        has_missing, features, values = zip(*parts, strict=True)
        listed = [part for part in values if len(part)] or values  # which keeps their type
        return cls(np.any(has_missing, axis=0), np.concatenate(features), np.concatenate(listed))


class Findings(NamedTuple):
    """Of one block, from a binner that only marks the unseen values. The masks are on the host."""

    has_missing: np.ndarray  # [features]
    unseen_columns: np.ndarray  # [features]: those that hold an unseen value
    unseen_rows: np.ndarray  # [rows]: likewise

    def listing(self, block: Any) -> Listing:
        rows = np.flatnonzero(self.unseen_rows)
        features = np.flatnonzero(self.unseen_columns).astype(np.int32)
        values = [np.unique(block[rows, feature]) for feature in features.tolist()]
        return Listing(self.has_missing, features.repeat(list(map(len, values))), np.concatenate([[], *values]))


class Binner(Protocol):
    """Holds the bins of one table while they are filled. It refuses, when it is made, a table that cannot fit."""

    def blocks(self, part: Table) -> list[slice]:
        """The blocks in which to read the table, or one part of a stream."""

    def fill(self, block: Any, rows: slice) -> Findings | Listing:
        """Bin what `Table.read` gave, as these rows of the whole. Any number of threads may call this at once.

        In a column with steps each value gets `step_of`, and a missing one 0. An unseen value may get any bin.
        Only the CPU's binner is given a `SparseMatrix`, and its blocks are what `stored` gave.
        """

    def finished(self) -> PackedBins | DenseBins:
        """Called once, after the last block."""


@runtime_checkable
class Mending(Protocol):
    def mend(self, bins: Bins) -> bool:
        """Change over to bins that include the unseen values, or say that this cannot be done."""


MakeBinner = Callable[[BinningPlan], Binner]


class Binned(NamedTuple):
    held: PackedBins | DenseBins
    has_missing: np.ndarray
    bins: Bins


def bin_table(
    table: Table | Stream,
    schema: Schema,
    limit: int | None,
    divided: bool,
    make_binner: MakeBinner,
    workers: Workers,
    processes: Processes = ALONE,
) -> Binned:
    drafter = Drafter(schema, limit, workers)
    draft = drafter.draft(_sample(table, limit, processes))
    stored_share = 1 - draft.common_share
    if isinstance(table, SparseMatrix):  # it can leave out nothing but zeros
        stored_share[draft.common != 0] = 1
    is_sparse = worth_sparse(stored_share)
    bins = Bins(draft.upper, draft.start, draft.lossless, divided)
    while True:
        binner = make_binner(BinningPlan(bins, len(table), workers, is_sparse, draft.common))
        found = fill(table, binner, workers)
        _, features, values = Listing.joined(processes.gather(found))
        if len(features):
            draft = drafter.including(draft, features, values)
            bins = Bins(draft.upper, draft.start, draft.lossless, divided)
        if not len(features) or all(processes.gather(isinstance(binner, Mending) and binner.mend(bins))):
            return Binned(binner.finished(), found.has_missing, bins)
        del binner  # before the next takes its memory


def fill(table: Table | Stream, binner: Binner, workers: Workers) -> Listing:
    """Give the binner every block."""

    def fill_block(part: Table, start: int, rows: slice) -> Listing:
        block = part.stored(rows) if isinstance(part, SparseMatrix) else part.read(rows)
        found = binner.fill(block, slice(start + rows.start, start + rows.stop))
        return found if isinstance(found, Listing) else found.listing(block)

    found: list[Listing] = []
    start = 0
    for part in table.parts() if isinstance(table, Stream) else [table]:
        found += workers.map(partial(fill_block, part, start), binner.blocks(part))
        start += len(part)
    return Listing.joined(found or [Listing(np.zeros(table.shape[1], bool), np.empty(0, np.int32), np.empty(0))])


def _sample(table: Table | Stream, limit: int | None, processes: Processes) -> Table:
    if isinstance(table, Stream):
        return table.sample
    rows = sampled_rows(len(table), limit, processes)
    if processes.count == 1:
        return table.select(rows)
    if all(processes.gather(isinstance(table, SparseMatrix))):
        assert isinstance(table, SparseMatrix)
        return SparseMatrix(sparse.vstack(processes.gather(table.select(rows).matrix), "csr"))
    return Matrix(processes.join(table.read(rows)))
